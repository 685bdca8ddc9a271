// How a table of text is laid out, and what is wanted from each column.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace pgl {

struct TableForm {
  std::string separator;
  // A letter for each column: i an id, t a text that may be empty, n a finite number, w a weight
  // (0 or more), a the weight in a {...} of attributes (-1 if it has none), - ignored.
  // The role f is a finite number, or an empty cell that gives NaN.
  std::string roles;
  bool ragged;          // there are two roles, and a row gives a pair for each cell after its first
  std::string comment;  // the characters that begin a comment line
  bool marked_ids;      // such a line is a row if it fits, and no space follows the character
  char decimal;
  std::vector<std::string> header;  // a row that repeats it is skipped
  int64_t longest_id;
};

}  // namespace pgl

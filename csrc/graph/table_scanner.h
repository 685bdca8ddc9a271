// Reads a table of text, block by block, into coded columns and a matrix of numbers.
#pragma once

#include <functional>
#include <optional>

#include "graph/id_pool.h"
#include "graph/row_splitter.h"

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

class TableScanner {
 public:
  using Cells = std::vector<std::string>;
  // Is given the number, text and cells of a row that does not fit. It throws, or returns cells
  // that fit (with points as decimal marks), or nothing to skip the row.
  using Mend = std::function<std::optional<Cells>(int64_t, std::string_view,
                                                  const std::vector<std::string_view>&)>;

  TableScanner(TableForm form, int64_t first_line, Mend mend);

  // Returns the bytes that it used. The rest must lead the next block.
  int64_t feed(std::string_view block, bool last);

  IdPool ids, texts;
  IdPool heads{1};         // the first cells of ragged rows that had no other
  Growing<float> numbers;  // row by row
  int64_t line;            // the number of the next line
  int64_t marked_rows = 0, comments = 0;

 private:
  bool take(const std::vector<std::string_view>& cells, char decimal);
  bool take_ragged(const std::vector<std::string_view>& cells);
  bool fits(std::string_view cell, char role) const;

  TableForm form_;
  Mend mend_;
  RowSplitter splitter_;
  bool end_remarks_;  // a row may end in a # comment, which the mender cuts off
  std::vector<float> row_numbers_;
};

}  // namespace pgl

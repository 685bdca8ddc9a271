// Reads a table of text, block by block, into coded columns and a matrix of numbers.
#pragma once

#include <functional>
#include <optional>

#include "graph/id_pool.h"
#include "graph/plain_rows.h"
#include "graph/row_splitter.h"
#include "graph/table_form.h"

namespace pgl {

class TableScanner {
 public:
  using Cells = std::vector<std::string>;
  // Is given the number, text and cells of a row that does not fit. It throws, or returns cells
  // that fit (with points as decimal marks), or nothing to skip the row.
  using Mend = std::function<std::optional<Cells>(int64_t, std::string_view,
                                                  const std::vector<std::string_view>&)>;

  TableScanner(TableForm form, int64_t first_line, int threads, Mend mend);

  // Returns the bytes that it used. The rest must lead the next block.
  int64_t feed(std::string_view block, bool last);

  IdPool ids, texts;
  IdPool heads{1};         // the first cells of ragged rows that had no other
  Growing<float> numbers;  // row by row
  int64_t line;            // the number of the next line
  int64_t marked_rows = 0, comments = 0;

 private:
  bool take(const std::vector<std::string_view>& cells, char decimal);
  const char* take(const PlainRows::Run& run);
  bool take_ragged(const std::vector<std::string_view>& cells);
  bool fits(std::string_view cell, char role) const;

  TableForm form_;
  Mend mend_;
  RowSplitter splitter_;
  PlainRows plain_;
  bool end_remarks_;  // a row may end in a # comment, which the mender cuts off
  std::vector<float> row_numbers_;
};

}  // namespace pgl

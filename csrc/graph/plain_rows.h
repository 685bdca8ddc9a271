// Reads the commonest rows on all threads: small integer ids, perhaps a weight, and nothing that
// needs a decision, such as a quote, a blank or a comment. TableScanner reads all other rows.
#pragma once

#include <array>
#include <string_view>
#include <vector>

#include "graph/table_form.h"

namespace pgl {

class PlainRows {
 public:
  // Plain rows that follow each other.
  struct alignas(64) Run {
    const char *begin, *end;
    int64_t rows;
    int weights_a_row;
    std::vector<std::vector<int32_t>> ids;  // by id column
    std::vector<float> weights;             // row by row
  };

  PlainRows(const TableForm& form, int threads);

  // Cuts the block at line breaks, and reads from each cut up to the first row that is not plain.
  // The runs are in order, and valid until the next call.
  const std::vector<Run>& read(std::string_view block);

 private:
  void read_run(Run& run) const;

  std::string roles_;  // empty if this form has no plain rows
  char decimal_;
  int threads_;
  std::array<bool, 256> separates_{}, in_word_{}, begins_comment_{};
  std::vector<Run> runs_;
};

}  // namespace pgl

// Scores that only some items have.
#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

namespace pgl {

// In CSR form. A row's items ascend.
struct SparseRows {
  std::vector<int64_t> offsets{0};
  std::vector<int32_t> items;
  std::vector<float> values;

  int64_t size() const { return static_cast<int64_t>(offsets.size()) - 1; }

  // The place of the row's first entry that is not below `item`, or else of the row's end.
  int64_t find(int64_t row, int32_t item) const {
    const auto first = items.begin();
    return std::lower_bound(first + offsets[row], first + offsets[row + 1], item) - first;
  }
};

}  // namespace pgl

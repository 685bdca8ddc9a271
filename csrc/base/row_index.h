// Numbers the distinct rows of a batch in order of first appearance. Its cost and its memory
// follow the batch, never the table.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <vector>

namespace pgl {

class RowIndex {
 public:
  // Forgets all rows, and makes room for up to `most` distinct ones.
  void reset(int64_t most) {
    int bits = 4;
    // Small tables stay in the first cache, so there it pays to make collisions rare.
    while ((int64_t{1} << bits) < most * (most <= 256 ? 8 : 2)) ++bits;
    shift_ = 64 - bits;
    slots_.resize(size_t{1} << bits);
    std::memset(slots_.data(), -1, slots_.size() * sizeof(int32_t));
    rows_.clear();
  }

  int32_t slot_of(int32_t row) {
    const size_t mask = slots_.size() - 1;
    size_t at = (static_cast<uint64_t>(row) * 0x9e3779b97f4a7c15ULL) >> shift_;
    for (; slots_[at] >= 0; at = (at + 1) & mask) {
      if (rows_[slots_[at]] == row) return slots_[at];
    }
    rows_.push_back(row);
    return slots_[at] = static_cast<int32_t>(rows_.size() - 1);
  }

  const std::vector<int32_t>& rows() const { return rows_; }
  int64_t size() const { return static_cast<int64_t>(rows_.size()); }

 private:
  std::vector<int32_t> slots_, rows_;
  int shift_ = 0;
};

}  // namespace pgl

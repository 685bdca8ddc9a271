// The best targets of each source, kept up to date while scores stream past.
#pragma once

#include <algorithm>
#include <cstdint>
#include <limits>
#include <memory>
#include <string>
#include <vector>

#include "ranking/sparse_rows.h"

namespace pgl {

// Targets must be offered in ascending order. A tie then goes to the lower target.
class TopLists {
 public:
  // List i never takes excluded[offsets[i]] ... excluded[offsets[i + 1] - 1], which ascend.
  TopLists(int64_t top, std::vector<int64_t> offsets, std::vector<int32_t> excluded);

  int64_t size() const { return static_cast<int64_t>(bars_.size()); }
  int64_t top() const { return top_; }

  // For each list, a score that a target must beat. It rises now and then.
  const float* bars() const { return bars_.data(); }

  // Threads may call this at once for different lists.
  void offer(int64_t list, int32_t target, float score) {
    if (score > bars_[list]) insert(list, target, score);
  }

  // Fills [size, top], best first. A short list is padded with the target -1.
  void write(int32_t* targets, float* scores) const;

 private:
  struct Entry {
    float score;
    int32_t target;
    bool operator<(const Entry& other) const {  // ranks before
      return score > other.score || (score == other.score && target < other.target);
    }
  };

  void insert(int64_t list, int32_t target, float score);

  int64_t top_;
  std::vector<int64_t> offsets_;
  std::vector<int32_t> excluded_;
  std::vector<int64_t> passed_;  // by list, the place of its first excluded target still to come
  // [size, 2 top], in no order. A list that fills up keeps its better half, which is cheaper than
  // keeping a heap in order.
  std::vector<Entry> entries_;
  std::vector<int64_t> counts_;
  std::vector<float> bars_;
};

// Targets' vectors, laid out for one vector path. A panel holds `width` targets by column, and then
// their biases. Padding scores -infinity.
struct Panels {
  Panels(const float* targets, const float* bias, int64_t count, int64_t columns,
         std::string simd_path, int threads);

  int64_t count, columns;
  std::string simd_path;
  std::unique_ptr<float[]> memory;
  float* values;  // the first cache line of `memory`
};

// The score of list i for the target `first + j` is sources[i] . targets[j] + bias[j], plus the
// entry of `extra` in row i and column `first + j`.
struct Products {
  const float* sources;  // [lists, columns]
  const Panels& targets;
  int32_t first;
  const SparseRows* extra;  // or null
};

// Every product is summed in the same order, so equal vectors tie wherever they stand. No matrix
// of scores is stored: each is compared with its list's bar while it is still in the first cache.
void offer_products(TopLists& lists, const Products& job, int threads);

}  // namespace pgl

// The best targets of each source, kept up to date while scores stream past.
#pragma once

#include <algorithm>
#include <cstdint>
#include <limits>
#include <string>
#include <vector>

namespace pgl {

// Targets must be offered in ascending order. A tie then goes to the lower target.
class TopLists {
 public:
  // List i never takes excluded[offsets[i]] ... excluded[offsets[i + 1] - 1], which ascend.
  TopLists(int64_t top, std::vector<int64_t> offsets, std::vector<int32_t> excluded);

  int64_t size() const { return static_cast<int64_t>(bars_.size()); }
  int64_t top() const { return top_; }

  // For each list, the score that a target must beat.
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
  std::vector<Entry> heaps_;  // [size, top], each with its worst entry first
  std::vector<float> bars_;
};

// The score of list i for the target `first + j` is sources[i] . targets[j] + bias[j].
struct Products {
  const float* sources;  // [lists, columns]
  const float* targets;  // [count, columns]
  const float* bias;     // [count]
  int64_t count, columns;
  int32_t first;
};

// Every product is summed in the same order, so equal vectors tie wherever they stand. No matrix
// of scores is stored: each is compared with its list's bar while it is still in a register.
void offer_products(TopLists& lists, const Products& job, const std::string& simd_path,
                    int threads);

// `scores` is [count, lists]: a row for each target from `first` on.
void offer_scores(TopLists& lists, const float* scores, int64_t count, int32_t first);

}  // namespace pgl

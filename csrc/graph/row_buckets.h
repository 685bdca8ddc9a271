// Cuts the rows of a graph into runs, called buckets, that have about equally many arcs.
#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

namespace pgl {

struct EdgeList {
  const int32_t* sources;
  const int32_t* targets;
  const float* weights;  // or null
  int64_t count;
  bool directed;
};

// How many bits tell `count` values apart.
inline int bits_for(int64_t count) { return count > 1 ? 64 - __builtin_clzll(count - 1) : 0; }

// The rows are first cut into equal ranges. A range that a sample of the edges shows to be crowded
// is cut again. A bucket begins at a multiple of its length, which is a power of two.
class RowBuckets {
 public:
  // Finds a row's bucket. A loop copies it, so that its own writes cannot change it.
  struct Finder {
    struct Range {
      int32_t shift;  // its buckets have 2^shift rows
      int32_t offset;
    };

    const Range& range(uint32_t row) const { return ranges[row >> range_bits]; }
    static uint32_t bucket(uint32_t row, Range range) {
      return (row >> range.shift) + range.offset;
    }
    uint32_t operator()(uint32_t row) const { return bucket(row, range(row)); }

    const Range* ranges;
    int range_bits;
  };

  // A bucket has at most 2^most_bits rows, and should have about `arcs` arcs or fewer.
  RowBuckets(const EdgeList& edges, int64_t nodes, int most_bits, int64_t arcs) {
    constexpr int64_t kSamplesABucket = 32;
    const int64_t all_arcs = edges.count * (edges.directed ? 1 : 2);
    range_bits_ = std::clamp(bits_for(nodes) - bits_for(all_arcs / arcs), 0, most_bits);
    std::vector<int64_t> estimates((nodes >> range_bits_) + 1);
    const int64_t stride = arcs / kSamplesABucket | 1;
    const auto sample = [&](uint32_t row) {
      if (row < nodes) estimates[row >> range_bits_] += stride;
    };
    for (int64_t edge = 0; edge < edges.count; edge += stride) {
      sample(edges.sources[edge]);
      if (!edges.directed) sample(edges.targets[edge]);
    }
    for (int64_t row = 0; row < nodes;) {
      const int halvings = bits_for(estimates[row >> range_bits_] / arcs);
      const int shift = std::max(range_bits_ - halvings, 0);
      ranges_.push_back({shift, static_cast<int32_t>(first_rows_.size() - (row >> shift))});
      const int64_t end = std::min(row + (int64_t{1} << range_bits_), nodes);
      for (; row < end; row += int64_t{1} << shift) first_rows_.push_back(row);
    }
    first_rows_.push_back(nodes);
  }

  int64_t size() const { return first_rows_.size() - 1; }
  int64_t first_row(int64_t bucket) const { return first_rows_[bucket]; }
  int most_bits() const { return range_bits_; }
  Finder finder() const { return {ranges_.data(), range_bits_}; }

 private:
  int range_bits_;
  std::vector<Finder::Range> ranges_;
  std::vector<int64_t> first_rows_;
};

}  // namespace pgl

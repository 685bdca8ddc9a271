// Builds sorted, repeat-free adjacency from a list of edges, one run of rows at a time.
#pragma once

#include <cstdint>
#include <vector>

#include "base/csr_view.h"
#include "graph/row_buckets.h"

namespace pgl {

// Each thread deals a part of the edges into buckets of rows, within the arrays of the result. A
// bucket is then sorted in one core's cache. Repeats in one direction add their weights, and an
// undirected edge that is listed both ways takes the heavier direction.
class CsrBuilder {
 public:
  // Checks the edges and counts their arcs. A run should take no more than `run_bytes`.
  CsrBuilder(const EdgeList& edges, int64_t nodes, int64_t run_bytes, int threads);

  int64_t buckets() const { return buckets_.size(); }
  int64_t first_row(int64_t bucket) const { return buckets_.first_row(bucket); }
  // The arcs of these buckets, before repeats are merged, and the memory that building them takes.
  int64_t arcs(int64_t begin, int64_t end) const { return starts_[end] - starts_[begin]; }
  int64_t bytes(int64_t begin, int64_t end) const;
  // The end of the longest run of buckets from `begin` on that fits, but at least one bucket.
  int64_t run_end(int64_t begin) const;

  struct Built {
    int64_t arcs, loops;
  };
  // Builds a run of buckets, in one pass over all edges. `neighbors` and `weights` have room for
  // arcs(begin, end). `offsets` is the whole graph's, and must be set up to the run's first row.
  Built build(int64_t begin, int64_t end, int64_t* offsets, int32_t* neighbors,
              float* weights) const;

 private:
  struct Run;

  void count_arcs();
  bool has_wide_keys() const { return buckets_.most_bits() + column_bits_ > 32; }
  template <bool kWide, bool kWeighted>
  Built build(const Run& run, int64_t* offsets) const;
  template <bool kWide, bool kWeighted>
  void deal(const Run& run, int64_t part) const;

  EdgeList edges_;
  int64_t nodes_, run_bytes_;
  int threads_;
  // An arc's key is its row within its bucket, then its column. The column is its neighbour, and
  // on a weighted graph one more bit, which says that the edge was listed the other way.
  int column_bits_;
  RowBuckets buckets_;
  int64_t part_edges_;
  std::vector<std::vector<int64_t>> places_;  // by part of the edges and bucket: its first arc
  std::vector<int64_t> starts_;               // by bucket
};

int64_t count_loops(const CsrView& graph);

}  // namespace pgl

// One hop of neighbour sampling, and the steps that turn its result into a block.
#pragma once

#include <cstdint>

#include "base/csr_view.h"

namespace pgl {

struct HopJob {
  const int32_t* lists;  // [count]: which of the graph's lists to draw from
  const int32_t* items;  // [count]: what keys each draw, the node's row in the whole graph
  int64_t count;
  uint64_t key;
  const int64_t* offsets;  // [count + 1]: how many to draw, at most the list's length
  int32_t* sources;        // [offsets[count]]
  float* weights;          // [offsets[count]], or null
};

// Draws uniformly and without replacement. A list that is wanted whole keeps its order.
void sample_hop(const CsrView& graph, const HopJob& job, int threads);

struct Arcs {
  int64_t* offsets;  // [count + 1]
  int32_t* sources;
  float* weights;  // or null
  int64_t count;
};

// Removes, in place, each arc into rows[i] whose ends are a pair (a[p], b[p]) in either order.
void drop_pairs(const Arcs& arcs, const int32_t* rows, const int32_t* a, const int32_t* b,
                int64_t pairs);

// out[i] is place start + i of a keyed permutation of [0, size). It needs no memory for the rest.
void shuffled(int64_t size, int64_t start, int64_t count, uint64_t key, int64_t* out);

}  // namespace pgl

// Builds sorted, repeat-free adjacency from a list of edges, one run of rows at a time.
#pragma once

#include <cstdint>

#include "base/csr_view.h"

namespace pgl {

struct EdgeList {
  const int32_t* sources;
  const int32_t* targets;
  const float* weights;  // or null
  int64_t count;
  bool directed;
};

// Fills starts[nodes + 1] with the offsets that the rows would have if no edge were repeated.
void count_arcs(const EdgeList& edges, int64_t nodes, int threads, int64_t* starts);

// Builds the rows from `begin` to `end`, in one pass over all edges. Fills degrees[end - begin],
// and neighbors and weights, which have room for starts[end] - starts[begin] arcs. Returns the
// number of arcs kept. Repeats in one direction add their weights; an undirected edge that is
// listed both ways takes the heavier direction.
int64_t build_rows(const EdgeList& edges, const int64_t* starts, int64_t begin, int64_t end,
                   int threads, int64_t* degrees, int32_t* neighbors, float* weights);

int64_t count_loops(const CsrView& graph);

}  // namespace pgl

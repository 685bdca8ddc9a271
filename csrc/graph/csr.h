// Builds sorted, repeat-free adjacency from a list of edges.
#pragma once

#include <cstdint>

#include "base/csr_view.h"

namespace pgl {

struct EdgeList {
  const int32_t* sources;
  const int32_t* targets;
  const float* weights;  // or null
  int64_t count;
};

// Fills offsets[nodes + 1], neighbors and weights (each with room for edges.count arcs, or twice
// that if undirected), and returns the number of arcs kept. Repeats in one direction add their
// weights; an undirected edge that is listed both ways takes the heavier direction.
int64_t build_csr(const EdgeList& edges, int64_t nodes, bool directed, int threads,
                  int64_t* offsets, int32_t* neighbors, float* weights);

int64_t count_loops(const CsrView& graph);

}  // namespace pgl

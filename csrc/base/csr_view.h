// A graph's adjacency, borrowed from its arrays.
#pragma once

#include <cstdint>
#include <stdexcept>

namespace pgl {

struct CsrView {
  const int64_t* offsets;    // [nodes + 1]
  const int32_t* neighbors;  // [arcs], ascending within a node
  const float* weights;      // [arcs], or null
  int64_t nodes, arcs;

  int64_t degree(int64_t node) const { return offsets[node + 1] - offsets[node]; }

  // One pass, after which kernels may follow every offset and neighbour unchecked.
  void check() const {
    bool ordered = nodes >= 0 && offsets[0] == 0 && offsets[nodes] == arcs;
    for (int64_t node = 0; node < nodes; ++node) ordered &= offsets[node] <= offsets[node + 1];
    if (!ordered) throw std::invalid_argument("offsets must rise from 0 to the number of arcs");
    bool inside = true;
    for (int64_t arc = 0; arc < arcs; ++arc)
      inside &= neighbors[arc] >= 0 && neighbors[arc] < nodes;
    if (!inside) throw std::out_of_range("a neighbour is not a row of the graph");
  }
};

}  // namespace pgl

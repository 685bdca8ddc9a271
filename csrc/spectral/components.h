// Tells the nodes of tiny components, at a cost that does not depend on the graph's size.
#pragma once

#include <algorithm>
#include <stdexcept>
#include <vector>

#include "base/csr_view.h"

namespace pgl {

// Whether `start` reaches at most `most` nodes, itself included. `found` is only room.
// It checks what it reads, since a check of the whole graph would cost far more than the search.
inline bool reaches_few(const CsrView& graph, int32_t start, size_t most,
                        std::vector<int32_t>& found) {
  found.assign(1, start);
  for (size_t next = 0; next < found.size(); ++next) {
    const int32_t node = found[next];
    const int64_t first = graph.offsets[node], end = graph.offsets[node + 1];
    if (first < 0 || end > graph.arcs) throw std::out_of_range("offsets lie outside the arcs");
    for (int64_t arc = first; arc < end; ++arc) {
      const int32_t other = graph.neighbors[arc];
      if (other < 0 || other >= graph.nodes) throw std::out_of_range("a neighbour is no node");
      if (std::count(found.begin(), found.end(), other)) continue;
      if (found.size() == most) return false;
      found.push_back(other);
    }
  }
  return true;
}

}  // namespace pgl

#include "sampling/typed_walks.h"

#include <algorithm>

#include "sampling/walk_groups.h"

namespace pgl {

TypedWalker::TypedWalker(const CsrView& graph, std::vector<int64_t> bounds, int threads)
    : graph_(graph), bounds_(std::move(bounds)) {
  if (bounds_.empty() || bounds_.front() != 0 || bounds_.back() != graph.nodes ||
      !std::is_sorted(bounds_.begin(), bounds_.end())) {
    throw std::invalid_argument("bounds must rise from 0 to the number of nodes");
  }
  if (graph.weights) alias_.resize(graph.arcs);
  parallel_for(graph.nodes, 1024, threads, [&](int64_t begin, int64_t end, int) {
    AliasBuilder builder;
    for (int64_t node = begin; node < end; ++node) {
      if (!std::is_sorted(graph.neighbors + graph.offsets[node],
                          graph.neighbors + graph.offsets[node + 1])) {
        throw std::invalid_argument("each node's neighbours must ascend");
      }
      for (int type = 0; graph.weights && type < types(); ++type) {
        const auto [first, count] = arcs_to(node, type);
        builder.build(graph.weights + first, count, alias_.data() + first);
      }
    }
  });
}

std::pair<int64_t, int64_t> TypedWalker::arcs_to(int64_t node, int type) const {
  const int32_t* end = graph_.neighbors + graph_.offsets[node + 1];
  const int32_t* first =
      std::lower_bound(graph_.neighbors + graph_.offsets[node], end, bounds_[type]);
  return {first - graph_.neighbors, std::lower_bound(first, end, bounds_[type + 1]) - first};
}

void TypedWalker::walk(const WalkJob& job, const std::vector<int>& cycle, int threads) const {
  if (cycle.empty()) throw std::invalid_argument("a cycle needs a type");
  for (const int type : cycle) {
    if (type < 0 || type >= types())
      throw std::out_of_range("a cycle names a type that the graph lacks");
  }
  walk_in_groups(graph_, job, threads, [&](const int32_t* walk, int position, Random& random) {
    const auto [first, count] = arcs_to(walk[position - 1], cycle[position % cycle.size()]);
    const int64_t arc = draw_arc(entries_or_null(alias_), first, count, random);
    return arc < 0 ? -1 : graph_.neighbors[arc];
  });
}

}  // namespace pgl

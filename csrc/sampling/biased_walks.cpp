#include "sampling/biased_walks.h"

#include <numeric>

#include "sampling/walk_groups.h"

namespace pgl {

BiasedWalker::BiasedWalker(const CsrView& graph, double p, double q, int threads)
    : graph_(graph), proposals_(graph, threads), back_(1 / p), far_(1 / q) {
  if (!(p >= 1e-9 && p <= 1e9 && q >= 1e-9 && q <= 1e9)) {
    throw std::invalid_argument("p and q must be between 1e-9 and 1e9");
  }
  if (!graph.weights) return;
  totals_.resize(graph.nodes);
  for (int64_t node = 0; node < graph.nodes; ++node) {
    totals_[node] = std::accumulate(graph.weights + graph.offsets[node],
                                    graph.weights + graph.offsets[node + 1], 0.0);
  }
}

void BiasedWalker::walk(const WalkJob& job, int threads) const {
  const SecondOrderStep step{proposals_.step(), graph_.weights, totals_.data(), back_, far_};
  walk_in_groups(graph_, job, threads, [&](const int32_t* walk, int position, Random& random) {
    return position > 1 ? step.next(walk[position - 2], walk[position - 1], random)
                        : step.graph.next(walk[0], random);
  });
}

}  // namespace pgl

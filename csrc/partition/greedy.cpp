#include "partition/greedy.h"

#include <algorithm>

namespace pgl {

const std::vector<int32_t>& Neighborhoods::around(const int32_t* roots, int64_t count, int64_t hops,
                                                  int64_t most_arcs) {
  for (const int32_t node : found_) seen_[node] = 0;
  found_.clear();
  const auto visit = [&](int32_t node) {
    if (seen_[node]) return;
    seen_[node] = 1;
    found_.push_back(node);
  };
  const auto degree = [&](int32_t node) { return graph_.offsets[node + 1] - graph_.offsets[node]; };
  std::for_each(roots, roots + count, visit);
  int64_t next = 0;
  for (int64_t hop = 0; hop < hops && next < static_cast<int64_t>(found_.size()); ++hop) {
    const int64_t end = found_.size();
    int64_t arcs = 0;
    for (int64_t i = next; i < end; ++i) arcs += degree(found_[i]);
    // Each node gets the same allowance, so hubs are thinned first.
    const int64_t allowance =
        hop && arcs > most_arcs ? std::max<int64_t>(1, most_arcs / (end - next)) : arcs;
    for (; next < end; ++next) {
      const int32_t node = found_[next];
      const int64_t stride = degree(node) > allowance ? (degree(node) - 1) / allowance + 1 : 1;
      const int64_t first = graph_.offsets[node] + (stride > 1 ? found_[0] % stride : 0);
      for (int64_t arc = first; arc < graph_.offsets[node + 1]; arc += stride) {
        visit(graph_.neighbors[arc]);
      }
    }
  }
  return found_;
}

GreedyParts::GreedyParts(const CsrView& graph, int64_t count, int32_t parts, int64_t hops)
    : graph_(graph),
      parts_(parts),
      hops_(hops),
      fair_share_(static_cast<double>(count) / parts),
      neighborhoods_(graph),
      slot_of_(graph.nodes, 0),
      near_(int64_t{parts} + 1),
      trained_(parts, 0),
      stored_(parts, 0),
      depth_(int64_t{parts} * graph.nodes, 0) {}

int32_t GreedyParts::assign(int32_t node) {
  std::fill(near_.begin(), near_.end(), 0);
  for (const int32_t other : neighborhoods_.around(&node, 1, hops_, kArcsPerHop)) {
    ++near_[slot_of_[other]];
  }
  const int32_t part = best_part();
  slot_of_[node] = part + 1;
  ++trained_[part];
  store(node, part);
  return part;
}

int32_t GreedyParts::best_part() const {
  int32_t best = 0;
  double best_score = 0;
  for (int32_t part = 0; part < parts_; ++part) {
    const double score =
        (1 + near_[part + 1]) * (fair_share_ - trained_[part]) / (stored_[part] + 1);
    if (part == 0 || score > best_score ||
        (score == best_score && trained_[part] < trained_[best])) {
      best = part;
      best_score = score;
    }
  }
  return best;
}

// A node's arcs are followed only when the part comes to store more hops around it, which happens
// at most `hops` times in all.
void GreedyParts::store(int32_t root, int32_t part) {
  uint8_t* const depth = depth_.data() + int64_t{part} * graph_.nodes;
  const auto deepen = [&](int32_t node, int64_t wanted) {
    if (depth[node] >= wanted) return;
    stored_[part] += !depth[node];
    depth[node] = static_cast<uint8_t>(wanted);
    if (wanted > 1) queue_.push_back(node);
  };
  queue_.clear();
  deepen(root, hops_ + 1);
  for (size_t next = 0; next < queue_.size(); ++next) {
    const int32_t node = queue_[next];
    for (int64_t arc = graph_.offsets[node]; arc < graph_.offsets[node + 1]; ++arc) {
      deepen(graph_.neighbors[arc], depth[node] - 1);
    }
  }
}

}  // namespace pgl

#include "partition/greedy.h"

#include <algorithm>

namespace pgl {

const std::vector<int32_t>& Neighborhoods::around(const int32_t* roots, int64_t count,
                                                  int64_t hops) {
  for (const int32_t node : found_) seen_[node] = 0;
  found_.clear();
  const auto visit = [&](int32_t node) {
    if (seen_[node]) return;
    seen_[node] = 1;
    found_.push_back(node);
  };
  std::for_each(roots, roots + count, visit);
  size_t next = 0;
  for (int64_t hop = 0; hop < hops && next < found_.size(); ++hop) {
    for (const size_t end = found_.size(); next < end; ++next) {
      const int32_t node = found_[next];
      std::for_each(graph_.neighbors + graph_.offsets[node],
                    graph_.neighbors + graph_.offsets[node + 1], visit);
    }
  }
  return found_;
}

void assign_greedily(const CsrView& graph, const int32_t* train, int64_t count, int32_t parts,
                     int64_t hops, int32_t* owners) {
  Neighborhoods neighborhoods(graph);
  // Slot 0 of `near` counts the nodes that no part trains on, so that the tally needs no branch.
  std::vector<int32_t> slot_of(graph.nodes, 0);
  std::vector<int64_t> near(int64_t{parts} + 1), trained(parts, 0), stored(parts, 0);
  const int64_t words = (graph.nodes + 63) / 64;
  std::vector<uint64_t> holds(words * parts, 0);
  const double fair_share = static_cast<double>(count) / parts;

  for (int64_t i = 0; i < count; ++i) {
    const std::vector<int32_t>& reached = neighborhoods.around(train + i, 1, hops);
    std::fill(near.begin(), near.end(), 0);
    for (const int32_t node : reached) ++near[slot_of[node]];

    int32_t best = 0;
    double best_score = 0;
    for (int32_t part = 0; part < parts; ++part) {
      const double score = (1 + near[part + 1]) * (fair_share - trained[part]) / (stored[part] + 1);
      if (part == 0 || score > best_score ||
          (score == best_score && trained[part] < trained[best])) {
        best = part;
        best_score = score;
      }
    }

    owners[i] = best;
    slot_of[train[i]] = best + 1;
    ++trained[best];
    uint64_t* bits = holds.data() + words * best;
    for (const int32_t node : reached) {
      stored[best] += !(bits[node / 64] >> (node % 64) & 1);
      bits[node / 64] |= uint64_t{1} << (node % 64);
    }
  }
}

}  // namespace pgl

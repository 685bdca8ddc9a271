// PaGraph's partitioner, and the k-hop neighbourhoods that it works on.
#pragma once

#include <cstdint>
#include <vector>

#include "base/csr_view.h"

namespace pgl {

// Breadth-first searches that cost what they reach, not what the graph holds.
class Neighborhoods {
 public:
  explicit Neighborhoods(const CsrView& graph) : graph_(graph), seen_(graph.nodes, 0) {}

  // The distinct `roots`, then every other node within `hops` arcs. Valid until the next call.
  // A hop after the first follows about `most_arcs` arcs at most, or one from each node.
  const std::vector<int32_t>& around(const int32_t* roots, int64_t count, int64_t hops,
                                     int64_t most_arcs = INT64_MAX);

 private:
  CsrView graph_;
  std::vector<uint8_t> seen_;
  std::vector<int32_t> found_;
};

// A hop of GreedyParts' search that would follow more arcs than this follows a sample of them.
// Otherwise each of a hub's neighbours would visit all the others.
constexpr int64_t kArcsPerHop = 1024;
constexpr int64_t kMostHops = 254;

// Takes `count` distinct training nodes in turn. With N(v) the other nodes within `hops` arcs, v
// goes to the part i with the highest
//   (1 + |N(v) & Train_i|) * (|Train| / parts - |Train_i|) / (|Stored_i| + 1).
// Ties go to the part with fewer training nodes, then to the first. v and N(v) join Stored_i.
// Stored_i is exact. N(v) & Train_i is counted on a search that is thinned by kArcsPerHop.
class GreedyParts {
 public:
  GreedyParts(const CsrView& graph, int64_t count, int32_t parts, int64_t hops);

  // The part of the next training node.
  int32_t assign(int32_t node);

 private:
  int32_t best_part() const;
  void store(int32_t root, int32_t part);

  CsrView graph_;
  int32_t parts_;
  int64_t hops_;
  double fair_share_;
  Neighborhoods neighborhoods_;
  // By node, 1 + its part. Slot 0 of near_ counts the other nodes, so the tally needs no branch.
  std::vector<int32_t> slot_of_;
  std::vector<int64_t> near_, trained_, stored_;
  // [parts, nodes]: 0 if the part does not store the node, or 1 + the hops that it stores around
  // it.
  std::vector<uint8_t> depth_;
  std::vector<int32_t> queue_;
};

}  // namespace pgl

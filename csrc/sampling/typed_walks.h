// Walks that follow a metapath: each step goes to a neighbour of the next type, by weight.
#pragma once

#include <cstdint>
#include <utility>
#include <vector>

#include "sampling/walks.h"

namespace pgl {

class TypedWalker {
 public:
  // Type t has the rows from bounds[t] to bounds[t + 1], so its arcs are one run of each node's.
  TypedWalker(const CsrView& graph, std::vector<int64_t> bounds, int threads);
  // Position i of a walk has the type cycle[i % cycle.size()].
  void walk(const WalkJob& job, const std::vector<int>& cycle, int threads) const;

  const std::vector<AliasEntry>& alias() const { return alias_; }

 private:
  // The first arc from `node` to `type`, and their number.
  std::pair<int64_t, int64_t> arcs_to(int64_t node, int type) const;
  int types() const { return static_cast<int>(bounds_.size()) - 1; }

  CsrView graph_;
  std::vector<int64_t> bounds_;
  std::vector<AliasEntry> alias_;  // on a weighted graph, one table for each run
};

}  // namespace pgl

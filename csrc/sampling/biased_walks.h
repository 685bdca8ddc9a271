// node2vec's second-order walks, exact and without transition tables.
//
// A walk that came from t weighs the arc to x by 1 / p if x is t ("back"), by 1 if t has an arc to
// x ("near"), and by 1 / q otherwise ("far").
#pragma once

#include <cstdint>
#include <vector>

#include "sampling/walks.h"

namespace pgl {

class BiasedWalker {
 public:
  BiasedWalker(const CsrView& graph, double p, double q, int threads);
  void walk(const WalkJob& job, int threads) const;

 private:
  // Each returns the next node, or -1 at a sink.
  int32_t step(int32_t from, int32_t at, Random& random) const;
  int32_t step_by_sums(int32_t from, int32_t at, Random& random) const;
  // A far neighbour by weight, or -1 if they have none.
  int32_t draw_far(int32_t from, int32_t at, Random& random) const;

  // Calls visit(arc) for each arc of `at` that leads to a near node, until it returns true.
  template <class Visit>
  void each_near(int32_t from, int32_t at, Visit visit) const;
  int64_t find_arc(int32_t source, int32_t target) const;  // -1 if there is none
  double weight(int64_t arc) const {
    return arc < 0 ? 0 : graph_.weights ? graph_.weights[arc] : 1;
  }
  double total(int32_t node) const { return graph_.weights ? totals_[node] : graph_.degree(node); }

  CsrView graph_;
  Walker proposals_;
  double back_, far_;
  std::vector<double> totals_;  // each node's summed weight, on a weighted graph
};

}  // namespace pgl

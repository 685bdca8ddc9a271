// node2vec's second-order walks on the CPU. walk_steps.h has the step.
#pragma once

#include <vector>

#include "sampling/walks.h"

namespace pgl {

class BiasedWalker {
 public:
  BiasedWalker(const CsrView& graph, double p, double q, int threads);
  void walk(const WalkJob& job, int threads) const;

  const std::vector<AliasEntry>& alias() const { return proposals_.alias(); }

 private:
  CsrView graph_;
  Walker proposals_;
  double back_, far_;
  std::vector<double> totals_;  // each node's summed weight, on a weighted graph
};

}  // namespace pgl

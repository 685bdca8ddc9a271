// First-order random walks, uniform or by edge weight.
#pragma once

#include <cstdint>
#include <vector>

#include "base/csr_view.h"
#include "sampling/alias.h"

namespace pgl {

struct WalkJob {
  const int32_t* starts;  // [count]
  const int64_t* items;   // [count]: with `key`, names each walk's random stream
  int64_t count;
  int length;
  uint64_t key;
  int32_t* walks;  // [count, length]; -1 after a walk has ended at a sink
};

class Walker {
 public:
  Walker(const CsrView& graph, int threads);
  void walk(const WalkJob& job, int threads) const;

 private:
  // The arc to follow from `node`, or -1 at a sink.
  int64_t choose_arc(int32_t node, Random& random) const;

  CsrView graph_;
  std::vector<AliasEntry> alias_;  // one entry an arc, on a weighted graph
};

}  // namespace pgl

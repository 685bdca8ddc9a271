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

  FirstOrderStep step() const {
    return {graph_.offsets, graph_.neighbors, entries_or_null(alias_)};
  }
  const std::vector<AliasEntry>& alias() const { return alias_; }

 private:
  CsrView graph_;
  std::vector<AliasEntry> alias_;  // one entry an arc, on a weighted graph
};

}  // namespace pgl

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

// One of `count` arcs from `first` on, or -1 if none has weight. No `alias` means equal weights.
inline int64_t draw_arc(const std::vector<AliasEntry>& alias, int64_t first, int64_t count,
                        Random& random) {
  if (count == 0) return -1;
  if (alias.empty()) return first + static_cast<int64_t>(random.below(count));
  return alias[first].keep < 0 ? -1 : first + draw_alias(alias.data() + first, count, random);
}

class Walker {
 public:
  Walker(const CsrView& graph, int threads);
  void walk(const WalkJob& job, int threads) const;

  // The arc to follow from `node`, or -1 at a sink.
  int64_t choose_arc(int32_t node, Random& random) const {
    const int64_t first = graph_.offsets[node];
    return draw_arc(alias_, first, graph_.offsets[node + 1] - first, random);
  }

 private:
  CsrView graph_;
  std::vector<AliasEntry> alias_;  // one entry an arc, on a weighted graph
};

}  // namespace pgl

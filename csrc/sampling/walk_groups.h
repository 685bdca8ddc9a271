// The loop of walkers whose steps search a node's neighbours.
#pragma once

#include "base/parallel.h"
#include "sampling/walks.h"

namespace pgl {

// next(walk, position, random) gives the node at `position`, or -1 to end the walk. Walks advance
// in groups, so that the cache misses of one step overlap.
template <class Next>
void walk_in_groups(const CsrView& graph, const WalkJob& job, int threads, Next next) {
  constexpr int kWalks = 16;
  parallel_for(job.count, kWalks, threads, [&](int64_t begin, int64_t end, int) {
    const int count = static_cast<int>(end - begin);
    int32_t* walks = job.walks + begin * job.length;
    Random random[kWalks];
    for (int i = 0; i < count; ++i) {
      random[i] = Random(job.key, job.items[begin + i]);
      walks[i * job.length] = job.starts[begin + i];
    }
    for (int position = 1; position < job.length; ++position) {
      for (int i = 0; i < count; ++i) {
        const int32_t at = walks[i * job.length + position - 1];
        if (at >= 0) __builtin_prefetch(graph.neighbors + graph.offsets[at] + graph.degree(at) / 2);
      }
      for (int i = 0; i < count; ++i) {
        int32_t* walk = walks + i * job.length;
        walk[position] = walk[position - 1] < 0 ? -1 : next(walk, position, random[i]);
        if (walk[position] >= 0) __builtin_prefetch(graph.offsets + walk[position]);
      }
    }
  });
}

}  // namespace pgl

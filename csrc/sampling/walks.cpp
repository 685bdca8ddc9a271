#include "sampling/walks.h"

#include "base/parallel.h"

namespace pgl {

// Walks advance in groups, so that the cache misses of one step overlap.
constexpr int kGroup = 32;

Walker::Walker(const CsrView& graph, int threads) : graph_(graph) {
  if (!graph.weights) return;
  alias_.resize(graph.arcs);
  parallel_for(graph.nodes, 1024, threads, [&](int64_t begin, int64_t end, int) {
    AliasBuilder builder;
    for (int64_t node = begin; node < end; ++node) {
      const int64_t first = graph.offsets[node];
      builder.build(graph.weights + first, graph.degree(node), alias_.data() + first);
    }
  });
}

void Walker::walk(const WalkJob& job, int threads) const {
  parallel_for(job.count, kGroup, threads, [&](int64_t begin, int64_t end, int) {
    const int count = static_cast<int>(end - begin);
    int32_t* walks = job.walks + begin * job.length;
    const FirstOrderStep stepper = step();
    Random random[kGroup];
    int32_t at[kGroup];
    int64_t arc[kGroup];
    for (int i = 0; i < count; ++i) {
      random[i] = Random(job.key, job.items[begin + i]);
      at[i] = walks[i * job.length] = job.starts[begin + i];
    }
    for (int step = 1; step < job.length; ++step) {
      for (int i = 0; i < count; ++i) {
        arc[i] = at[i] < 0 ? -1 : stepper.choose_arc(at[i], random[i]);
        if (arc[i] >= 0) __builtin_prefetch(graph_.neighbors + arc[i]);
      }
      for (int i = 0; i < count; ++i) {
        at[i] = walks[i * job.length + step] = arc[i] < 0 ? -1 : graph_.neighbors[arc[i]];
        if (at[i] >= 0) __builtin_prefetch(graph_.offsets + at[i]);
      }
    }
  });
}

}  // namespace pgl

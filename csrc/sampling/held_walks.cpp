#include "sampling/held_walks.h"

#include <algorithm>

#include "base/parallel.h"

namespace pgl {

// Walks advance in groups, so that the cache misses of one try overlap.
constexpr int kGroup = 32;

void walk_held(const FirstOrderStep& graph, const Hand& hand, int most_passes, const WalkJob& job,
               int threads) {
  parallel_for(job.count, 32 * kGroup, threads, [&](int64_t next, int64_t end, int) {
    HeldWalk walks[kGroup];
    int64_t arcs[kGroup];
    int count = 0;
    while (count || next < end) {
      for (; count < kGroup && next < end; ++next) {
        walks[count] = HeldWalk(hand, job.starts[next], most_passes,
                                Random(job.key, job.items[next]), job.walks + next * job.length);
        count += !walks[count].has_ended(job.length);
      }
      for (int i = 0; i < count; ++i) {
        arcs[i] = walks[i].choose_arc(graph);
        if (arcs[i] >= 0) __builtin_prefetch(graph.neighbors + arcs[i]);
      }
      int kept = 0;
      for (int i = 0; i < count; ++i) {
        walks[i].try_arc(graph, hand, arcs[i]);
        __builtin_prefetch(graph.offsets + walks[i].at());
        if (walks[i].has_ended(job.length)) {
          walks[i].pad_to(job.length);
        } else if (kept++ != i) {
          walks[kept - 1] = walks[i];
        }
      }
      count = kept;
    }
  });
}

void draw_held(const HeldDraw& draw, const DrawJob& job) {
  constexpr int kAhead = 4;  // items
  for (int64_t i = 0; i < job.count; ++i) {
    Random random(job.key, job.items[i]);
    Random later(job.key, job.items[std::min(i + kAhead, job.count - 1)]);
    for (int64_t k = 0; k < job.each; ++k) {
      __builtin_prefetch(draw.entry(later));
      job.drawn[i * job.each + k] = draw.row(random);
    }
  }
}

void build_aliases(const float* weights, int64_t runs, int64_t size, int threads,
                   AliasEntry* entries) {
  parallel_for(runs, 1 + 4096 / size, threads, [&](int64_t begin, int64_t end, int) {
    AliasBuilder builder;
    for (int64_t run = begin; run < end; ++run) {
      builder.build(weights + run * size, size, entries + run * size);
    }
  });
}

}  // namespace pgl

#include "graph/csr.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "base/parallel.h"

namespace pgl {
namespace {

// Until a row is merged, it holds 2 * neighbour + (1 if the edge was listed the other way).
using Key = uint32_t;

int64_t merge_plain(Key* keys, int64_t count) {
  for (int64_t i = 0; i < count; ++i) keys[i] >>= 1;
  std::sort(keys, keys + count);
  return std::unique(keys, keys + count) - keys;
}

int64_t merge_weighted(Key* keys, float* weights, int64_t count,
                       std::vector<std::pair<Key, float>>& arcs) {
  arcs.resize(count);
  for (int64_t i = 0; i < count; ++i) arcs[i] = {keys[i], weights[i]};
  std::sort(arcs.begin(), arcs.end());
  int64_t kept = 0;
  for (int64_t i = 0; i < count; ++kept) {
    const Key neighbor = arcs[i].first >> 1;
    double by_direction[2] = {0, 0};
    for (; i < count && arcs[i].first >> 1 == neighbor; ++i) {
      by_direction[arcs[i].first & 1] += arcs[i].second;
    }
    keys[kept] = neighbor;
    weights[kept] = static_cast<float>(std::max(by_direction[0], by_direction[1]));
  }
  return kept;
}

struct Arc {
  int32_t row;
  Key key;
  int64_t edge;
};

// Calls visit(arcs, count) on batches of arcs. Each thread reads all edges and takes the arcs of
// its own range of rows, so no write is shared. Rows come in any order, so the arcs are picked
// without a branch, and the visitor can prefetch for a whole batch.
template <class Visit>
void for_each_batch(const EdgeList& edges, int64_t nodes, bool directed, int threads, Visit visit) {
  constexpr int64_t kBatch = 256;
  parallel_for(nodes, nodes / threads + 1, threads, [&](int64_t begin, int64_t end, int) {
    const auto is_own = [&](int32_t row) {
      return static_cast<uint64_t>(row - begin) < static_cast<uint64_t>(end - begin);
    };
    Arc arcs[2 * kBatch];
    for (int64_t first = 0; first < edges.count; first += kBatch) {
      int count = 0;
      for (int64_t edge = first; edge < std::min(first + kBatch, edges.count); ++edge) {
        const int32_t source = edges.sources[edge], target = edges.targets[edge];
        arcs[count] = {source, static_cast<Key>(target) << 1, edge};
        count += is_own(source);
        arcs[count] = {target, static_cast<Key>(source) << 1 | 1, edge};
        count += !directed & (source != target) & is_own(target);
      }
      visit(arcs, count);
    }
  });
}

}  // namespace

int64_t build_csr(const EdgeList& edges, int64_t nodes, bool directed, int threads,
                  int64_t* offsets, int32_t* neighbors, float* weights) {
  Key* keys = reinterpret_cast<Key*>(neighbors);
  std::fill(offsets, offsets + nodes + 1, 0);
  for_each_batch(edges, nodes, directed, threads, [&](const Arc* arcs, int count) {
    for (int i = 0; i < count; ++i) __builtin_prefetch(offsets + arcs[i].row + 1, 1);
    for (int i = 0; i < count; ++i) ++offsets[arcs[i].row + 1];
  });
  for (int64_t node = 0; node < nodes; ++node) offsets[node + 1] += offsets[node];

  std::vector<int64_t> ends(offsets, offsets + nodes);
  for_each_batch(edges, nodes, directed, threads, [&](const Arc* arcs, int count) {
    for (int i = 0; i < count; ++i) __builtin_prefetch(&ends[arcs[i].row], 1);
    for (int i = 0; i < count; ++i) __builtin_prefetch(keys + ends[arcs[i].row], 1);
    for (int i = 0; i < count; ++i) {
      const int64_t place = ends[arcs[i].row]++;
      keys[place] = arcs[i].key;
      if (weights) weights[place] = edges.weights[arcs[i].edge];
    }
  });

  parallel_for(nodes, 1024, threads, [&](int64_t begin, int64_t end, int) {
    std::vector<std::pair<Key, float>> scratch;
    for (int64_t node = begin; node < end; ++node) {
      const int64_t first = offsets[node], count = ends[node] - first;
      ends[node] = first + (weights ? merge_weighted(keys + first, weights + first, count, scratch)
                                    : merge_plain(keys + first, count));
    }
  });

  int64_t kept = 0;
  for (int64_t node = 0; node < nodes; ++node) {
    const int64_t first = std::exchange(offsets[node], kept);
    if (first != kept) {
      std::copy(keys + first, keys + ends[node], keys + kept);
      if (weights) std::copy(weights + first, weights + ends[node], weights + kept);
    }
    kept += ends[node] - first;
  }
  return offsets[nodes] = kept;
}

int64_t count_loops(const CsrView& graph) {
  int64_t loops = 0;
  for (int64_t node = 0; node < graph.nodes; ++node) {
    loops += std::binary_search(graph.neighbors + graph.offsets[node],
                                graph.neighbors + graph.offsets[node + 1], node);
  }
  return loops;
}

}  // namespace pgl

#include "graph/csr.h"

#include <algorithm>
#include <numeric>
#include <utility>
#include <vector>

#include "base/parallel.h"
#include "base/prefetch.h"

namespace pgl {
namespace {

// Until a row is merged, it holds 2 * neighbour + (1 if the edge was listed the other way).
using Key = uint32_t;

constexpr int kLongestCounted = 80;  // beyond it, a radix sort is faster
constexpr int kLanes = 8;

// A neighbour's place is the number of smaller ones. Counting them takes no branch and goes by
// whole vectors, and repeats fall on one place.
int64_t merge_by_counting(Key* keys, int count) {
  int32_t values[kLongestCounted + kLanes], smaller[kLongestCounted + kLanes];
  int32_t placed[kLongestCounted];
  const int padded = (count + kLanes - 1) / kLanes * kLanes;
  for (int i = 0; i < count; ++i) values[i] = static_cast<int32_t>(keys[i] >> 1), placed[i] = -1;
  std::fill(values + count, values + padded, 0);
  for (int first = 0; first < padded; first += kLanes) {
    typedef int32_t Quad __attribute__((vector_size(16), aligned(4), may_alias));
    const Quad* own = reinterpret_cast<const Quad*>(values + first);
    Quad low = {}, high = {};
    for (int i = 0; i < count; ++i) low -= own[0] > values[i], high -= own[1] > values[i];
    Quad* found = reinterpret_cast<Quad*>(smaller + first);
    found[0] = low, found[1] = high;
  }
  for (int i = 0; i < count; ++i) placed[smaller[i]] = values[i];
  int64_t kept = 0;
  for (int i = 0; i < count; ++i) keys[kept] = placed[i], kept += placed[i] >= 0;
  return kept;
}

// A radix sort, from the lowest byte up to the highest that is in use.
int64_t merge_by_bytes(Key* keys, int64_t count, std::vector<Key>& scratch) {
  Key used = 0;
  for (int64_t i = 0; i < count; ++i) used |= keys[i] >>= 1;
  scratch.resize(std::max<size_t>(scratch.size(), count));
  Key *from = keys, *to = scratch.data();
  for (int shift = 0; shift < 32 && used >> shift; shift += 8, std::swap(from, to)) {
    int64_t places[257] = {};
    for (int64_t i = 0; i < count; ++i) ++places[(from[i] >> shift & 255) + 1];
    std::partial_sum(places, places + 256, places);
    for (int64_t i = 0; i < count; ++i) to[places[from[i] >> shift & 255]++] = from[i];
  }
  if (from != keys) std::copy_n(from, count, keys);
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

// Calls visit(arcs, count) on batches of arcs. Thread i reads all edges and takes the arcs of the
// rows from cuts[i] to cuts[i + 1], so no write is shared. Rows come in any order, so the arcs are
// picked without a branch, and the visitor can prefetch for a whole batch.
template <class Visit>
void for_each_batch(const EdgeList& edges, const std::vector<int64_t>& cuts, Visit visit) {
  constexpr int kBatch = 256, kStride = 64;
  const int threads = static_cast<int>(cuts.size()) - 1;
  parallel_for(threads, 1, threads, [&](int64_t part, int64_t, int) {
    const auto begin = static_cast<uint32_t>(cuts[part]);
    const auto rows = static_cast<uint32_t>(cuts[part + 1] - cuts[part]);
    const auto is_own = [=](int32_t row) { return static_cast<uint32_t>(row) - begin < rows; };
    const auto [sources, targets, weights, total, directed] = edges;
    Arc arcs[kBatch + 2 * kStride];
    int count = 0;
    for (int64_t first = 0; rows && first < total; first += kStride) {
      const int64_t stop = std::min(first + kStride, total);
      for (int64_t edge = first; edge < stop; ++edge) {
        const int32_t source = sources[edge], target = targets[edge];
        arcs[count] = {source, static_cast<Key>(target) << 1, edge};
        count += is_own(source);
        arcs[count] = {target, static_cast<Key>(source) << 1 | 1, edge};
        count += !directed & (source != target) & is_own(target);
      }
      if (count >= kBatch || stop == total) visit(arcs, std::exchange(count, 0));
    }
  });
}

}  // namespace

void count_arcs(const EdgeList& edges, int64_t nodes, int threads, int64_t* starts) {
  std::vector<int64_t> cuts;
  for (int part = 0; part <= threads; ++part) cuts.push_back(nodes * part / threads);
  std::fill(starts, starts + nodes + 1, 0);
  for_each_batch(edges, cuts, [&](const Arc* arcs, int count) {
    for (int i = 0; i < count; ++i) __builtin_prefetch(starts + arcs[i].row + 1, 0, kToSecondLevel);
    for (int i = 0; i < count; ++i) ++starts[arcs[i].row + 1];
  });
  std::partial_sum(starts, starts + nodes + 1, starts);
}

int64_t build_rows(const EdgeList& edges, const int64_t* starts, int64_t begin, int64_t end,
                   int threads, int64_t* degrees, int32_t* neighbors, float* weights) {
  const int64_t rows = end - begin, room = starts[end] - starts[begin];
  const auto start = [&](int64_t row) { return starts[begin + row] - starts[begin]; };
  std::vector<int64_t> cuts;
  for (int part = 0; part < threads; ++part) {
    const int64_t share = starts[begin] + room * part / threads;
    cuts.push_back(std::lower_bound(starts + begin, starts + end, share) - starts);
  }
  cuts.push_back(end);

  Key* keys = reinterpret_cast<Key*>(neighbors);
  int64_t* next = degrees;  // until the rows are merged, each row's next free place
  for (int64_t row = 0; row < rows; ++row) next[row] = start(row);
  for_each_batch(edges, cuts, [&](const Arc* arcs, int count) {
    for (int i = 0; i < count; ++i)
      __builtin_prefetch(next + (arcs[i].row - begin), 0, kToSecondLevel);
    for (int i = 0; i < count; ++i)
      __builtin_prefetch(keys + next[arcs[i].row - begin], 0, kToSecondLevel);
    for (int i = 0; i < count; ++i) {
      const int64_t place = next[arcs[i].row - begin]++;
      keys[place] = arcs[i].key;
      if (weights) weights[place] = edges.weights[arcs[i].edge];
    }
  });

  parallel_for(rows, 1024, threads, [&](int64_t first_row, int64_t end_row, int) {
    std::vector<std::pair<Key, float>> arcs;
    std::vector<Key> scratch;
    for (int64_t row = first_row; row < end_row; ++row) {
      const int64_t first = start(row), count = next[row] - first;
      degrees[row] = weights ? merge_weighted(keys + first, weights + first, count, arcs)
                     : count > kLongestCounted
                         ? merge_by_bytes(keys + first, count, scratch)
                         : merge_by_counting(keys + first, static_cast<int>(count));
    }
  });

  int64_t kept = 0;
  for (int64_t row = 0; row < rows; kept += degrees[row++]) {
    const int64_t first = start(row), stop = first + degrees[row];
    if (first == kept) continue;
    std::copy(keys + first, keys + stop, keys + kept);
    if (weights) std::copy(weights + first, weights + stop, weights + kept);
  }
  return kept;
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

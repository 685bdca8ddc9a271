#include "graph/csr.h"

#include <algorithm>
#include <cstring>
#include <mutex>
#include <string>
#include <type_traits>
#include <utility>

#include "base/parallel.h"
#include "base/prefetch.h"
#include "graph/radix_sort.h"

namespace pgl {
namespace {

constexpr int64_t kBucketArcs = 1 << 16;   // whose sort stays in a core's own cache
constexpr int64_t kMostBuckets = 1 << 11;  // whose next places stay there while arcs are dealt
constexpr int64_t kLeastPartEdges = 1 << 16, kMostParts = 128;
constexpr int kHighBits = 16;  // that a wide key has beyond the 32 in its neighbour's place

template <class Key>
struct Arc {
  Key key;
};

template <class Key>
struct WeightedArc {
  Key key;
  float weight;
};

RowBuckets choose_buckets(const EdgeList& edges, int64_t nodes, int column_bits,
                          int64_t run_bytes) {
  const int64_t arcs = edges.count * (edges.directed ? 1 : 2);
  const int64_t small_share = std::max<int64_t>(run_bytes / 64, 1);  // several fit in a run
  const int64_t bucket_arcs = std::min(std::max(kBucketArcs, arcs / kMostBuckets), small_share);
  // Keys of 32 bits are worth some more buckets.
  const int narrow_bits = std::min(32 - column_bits, kHighBits);
  const bool narrow = nodes >> narrow_bits <= 2 * kMostBuckets;
  return RowBuckets(edges, nodes, narrow ? narrow_bits : kHighBits, bucket_arcs);
}

// Threads that first write to the same huge page would each clear one.
void fault_in(void* memory, int64_t bytes, int threads) {
  constexpr int64_t kPageBytes = 1 << 12, kStripeBytes = 1 << 23;
  parallel_for(memory ? bytes : 0, kStripeBytes, threads, [&](int64_t begin, int64_t end, int) {
    for (; begin < end; begin += kPageBytes) static_cast<char*>(memory)[begin] = 0;
  });
}

// Where a bucket's merged arcs go.
struct Rows {
  int64_t first, count;
  int column_bits;
  int64_t* ends;  // of each row within the bucket. Those of empty rows are left as they are.
  uint32_t* neighbors;
  float* weights;
};

// Each takes the sorted arcs of a bucket.
template <class Key>
CsrBuilder::Built merge(const Arc<Key>* arcs, int64_t count, const Rows rows) {
  const uint64_t mask = (uint64_t{1} << rows.column_bits) - 1;
  int64_t kept = 0, loops = 0;
  uint64_t before = UINT64_MAX;
  for (int64_t i = 0; i < count; ++i) {
    const uint64_t key = arcs[i].key, row = key >> rows.column_bits, neighbor = key & mask;
    if (neighbor == rows.first + row) loops += key != before;
    rows.neighbors[kept] = static_cast<uint32_t>(neighbor);
    kept += key != before;
    rows.ends[row] = kept;
    before = key;
  }
  return {kept, loops};
}

template <class Key>
CsrBuilder::Built merge(WeightedArc<Key>* arcs, int64_t count, const Rows rows) {
  const uint64_t mask = (uint64_t{1} << rows.column_bits) - 1;
  int64_t kept = 0, loops = 0;
  for (int64_t begin = 0, end; begin < count; begin = end) {
    const uint64_t key = arcs[begin].key, row = key >> rows.column_bits;
    for (end = begin + 1; end < count && arcs[end].key >> 1 == key >> 1;) ++end;
    if (end - begin > 2) {  // a sum must not depend on the order of the edges
      std::sort(arcs + begin, arcs + end, [](auto& a, auto& b) { return a.weight < b.weight; });
    }
    double by_direction[2] = {0, 0};
    for (int64_t i = begin; i < end; ++i) by_direction[arcs[i].key & 1] += arcs[i].weight;
    const uint64_t neighbor = (key & mask) >> 1;
    loops += neighbor == rows.first + row;
    rows.neighbors[kept] = static_cast<uint32_t>(neighbor);
    rows.weights[kept] = static_cast<float>(std::max(by_direction[0], by_direction[1]));
    rows.ends[row] = ++kept;
  }
  return {kept, loops};
}

// Calls a step for 0, 1, 2 and so on, each once it is ready. No thread waits for another: the one
// that readies the next step also takes those that became ready meanwhile.
class InOrder {
 public:
  explicit InOrder(int64_t steps) : is_ready_(steps + 1) {}

  template <class Step>
  void ready(int64_t index, Step step) {
    std::unique_lock<std::mutex> lock(mutex_);
    is_ready_[index] = true;
    if (index != next_) return;
    for (; is_ready_[index]; next_ = ++index) {
      lock.unlock();
      step(index);
      lock.lock();
    }
  }

 private:
  std::mutex mutex_;
  std::vector<bool> is_ready_;
  int64_t next_ = 0;
};

}  // namespace

// The arrays of a run of buckets. Until a bucket is merged, they hold its arcs' keys.
struct CsrBuilder::Run {
  int64_t begin, end;
  uint32_t* low;
  uint16_t* high;  // if the keys are wide
  float* weights;
};

CsrBuilder::CsrBuilder(const EdgeList& edges, int64_t nodes, int64_t run_bytes, int threads)
    : edges_(edges),
      nodes_(nodes),
      run_bytes_(run_bytes),
      threads_(threads),
      column_bits_(bits_for(nodes) + (edges.weights != nullptr)),
      buckets_(choose_buckets(edges, nodes, column_bits_, run_bytes)),
      part_edges_(
          std::max(kLeastPartEdges, edges.count / std::min<int64_t>(4 * threads, kMostParts) + 1)),
      places_((edges.count + part_edges_ - 1) / part_edges_) {
  count_arcs();
  int64_t place = 0;
  for (int64_t bucket = 0; bucket < buckets(); ++bucket) {
    starts_.push_back(place);
    for (auto& part : places_) place += std::exchange(part[bucket], place);
  }
  starts_.push_back(place);
}

void CsrBuilder::count_arcs() {
  parallel_for(edges_.count, part_edges_, threads_, [&](int64_t begin, int64_t end, int) {
    // Sources and targets count apart, since a file often has one bucket many times in a row.
    std::vector<int64_t> forth(buckets()), back(buckets());
    const auto bucket_of = buckets_.finder();
    const auto nodes = static_cast<uint32_t>(nodes_);
    const auto [sources, targets, weights, count, directed] = edges_;
    for (int64_t edge = begin; edge < end; ++edge) {
      const uint32_t source = sources[edge], target = targets[edge];
      if (source >= nodes || target >= nodes) {
        throw std::out_of_range("sources and targets must be at least 0 and below " +
                                std::to_string(nodes));
      }
      ++forth[bucket_of(source)];
      if (!directed && source != target) ++back[bucket_of(target)];
    }
    for (size_t bucket = 0; bucket < forth.size(); ++bucket) forth[bucket] += back[bucket];
    places_[begin / part_edges_] = std::move(forth);
  });
}

int64_t CsrBuilder::bytes(int64_t begin, int64_t end) const {
  return arcs(begin, end) * (4 + (edges_.weights ? 4 : 0) + (has_wide_keys() ? 2 : 0));
}

int64_t CsrBuilder::run_end(int64_t begin) const {
  int64_t end = begin + 1;
  while (end < buckets() && bytes(begin, end + 1) <= run_bytes_) ++end;
  return end;
}

// Puts the run's arcs from one part of the edges into their buckets.
template <bool kWide, bool kWeighted>
void CsrBuilder::deal(const Run& run, int64_t part) const {
  constexpr int kAhead = 16, kBatch = 512;
  std::vector<int64_t> places = places_[part];
  for (int64_t& place : places) place -= starts_[run.begin];
  const auto put = [run, next = places.data(), finder = buckets_.finder(), bits = column_bits_,
                    weights = edges_.weights](uint32_t row, uint32_t neighbor, bool is_back,
                                              int64_t edge) {
    const auto range = finder.range(row);
    const int64_t place = next[finder.bucket(row, range)]++;
    const uint64_t own_row = row & ((uint32_t{1} << range.shift) - 1);
    const uint64_t key = own_row << bits | (kWeighted ? neighbor << 1 | is_back : neighbor);
    run.low[place] = static_cast<uint32_t>(key);
    __builtin_prefetch(run.low + place + kAhead, 0, kToSecondLevel);
    if constexpr (kWide) {
      run.high[place] = static_cast<uint16_t>(key >> 32);
      __builtin_prefetch(run.high + place + 2 * kAhead, 0, kToSecondLevel);
    }
    if constexpr (kWeighted) {
      run.weights[place] = weights[edge];
      __builtin_prefetch(run.weights + place + kAhead, 0, kToSecondLevel);
    }
  };

  const auto [sources, targets, weights, count, directed] = edges_;
  const int64_t begin = part * part_edges_, end = std::min(begin + part_edges_, count);
  if (run.end - run.begin == buckets()) {
    for (int64_t edge = begin; edge < end; ++edge) {
      const uint32_t source = sources[edge], target = targets[edge];
      put(source, target, false, edge);
      if (!directed && source != target) put(target, source, true, edge);
    }
    return;
  }
  // Rows come in any order, so the run's own are picked without a branch.
  const auto first = static_cast<uint32_t>(first_row(run.begin));
  const auto rows = static_cast<uint32_t>(first_row(run.end)) - first;
  for (int64_t batch = begin; batch < end; batch += kBatch) {
    int64_t forth[kBatch], back[kBatch];
    int forths = 0, backs = 0;
    for (int64_t edge = batch; edge < std::min(batch + kBatch, end); ++edge) {
      const uint32_t source = sources[edge], target = targets[edge];
      forth[forths] = back[backs] = edge;
      forths += source - first < rows;
      backs += !directed & (source != target) & (target - first < rows);
    }
    for (int i = 0; i < forths; ++i) put(sources[forth[i]], targets[forth[i]], false, forth[i]);
    for (int i = 0; i < backs; ++i) put(targets[back[i]], sources[back[i]], true, back[i]);
  }
}

template <bool kWide, bool kWeighted>
CsrBuilder::Built CsrBuilder::build(const Run& run, int64_t* offsets) const {
  using Key = std::conditional_t<kWide, uint64_t, uint32_t>;
  using Item = std::conditional_t<kWeighted, WeightedArc<Key>, Arc<Key>>;
  parallel_for(places_.size(), 1, threads_,
               [&](int64_t part, int64_t, int) { deal<kWide, kWeighted>(run, part); });

  // A merged bucket is shorter, and moves up to the one before it while later ones are sorted.
  const int64_t count = run.end - run.begin;
  std::vector<Built> merged(count);
  std::vector<int64_t> places(count);
  Built built{0, 0};
  const auto move_up = [&](int64_t i) {
    const int64_t start = arcs(run.begin, run.begin + i), size = 4 * merged[i].arcs;
    if (start != built.arcs) {
      std::memmove(run.low + built.arcs, run.low + start, size);
      if (kWeighted) std::memmove(run.weights + built.arcs, run.weights + start, size);
    }
    places[i] = built.arcs;
    built.arcs += merged[i].arcs;
    built.loops += merged[i].loops;
  };
  InOrder in_order(count);
  const int sorting = places_.size() > 1 ? static_cast<int>(std::min<int64_t>(threads_, count)) : 1;
  std::vector<RadixSorter<Item>> sorters(sorting);
  parallel_for(count, 1, sorting, [&](int64_t i, int64_t, int thread) {
    const int64_t bucket = run.begin + i, first = first_row(bucket);
    const int64_t start = arcs(run.begin, bucket), size = arcs(bucket, bucket + 1);
    const Rows rows{first,           first_row(bucket + 1) - first,
                    column_bits_,    offsets + first + 1,
                    run.low + start, kWeighted ? run.weights + start : nullptr};
    const auto item_at = [run, start](int64_t place) {
      Item item;
      item.key = run.low[start + place];
      if constexpr (kWide) item.key |= Key{run.high[start + place]} << 32;
      if constexpr (kWeighted) item.weight = run.weights[start + place];
      return item;
    };
    std::fill_n(rows.ends, rows.count, 0);
    if (size) {
      const int bits = bits_for(rows.count) + column_bits_;
      merged[i] = merge(sorters[thread].sort(size, bits, item_at), size, rows);
    }
    in_order.ready(i, move_up);
  });

  const int64_t before = offsets[first_row(run.begin)];
  parallel_for(count, 1, sorting, [&](int64_t i, int64_t, int) {
    const int64_t start = before + places[i], last_row = first_row(run.begin + i + 1);
    int64_t end = 0;
    for (int64_t row = first_row(run.begin + i); row < last_row; ++row) {
      end = std::max(end, offsets[row + 1]);
      offsets[row + 1] = start + end;
    }
  });
  return built;
}

CsrBuilder::Built CsrBuilder::build(int64_t begin, int64_t end, int64_t* offsets,
                                    int32_t* neighbors, float* weights) const {
  const int64_t room = arcs(begin, end);
  Growing<uint16_t> high;
  high.extend(has_wide_keys() ? room : 0);
  const Run run{begin, end, reinterpret_cast<uint32_t*>(neighbors), high.data(), weights};
  fault_in(run.low, 4 * room, threads_);
  fault_in(run.high, 2 * high.size(), threads_);
  fault_in(run.weights, 4 * room, threads_);
  if (has_wide_keys())
    return weights ? build<true, true>(run, offsets) : build<true, false>(run, offsets);
  return weights ? build<false, true>(run, offsets) : build<false, false>(run, offsets);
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

#include "neighbors/sample.h"

#include <algorithm>
#include <vector>

#include "base/parallel.h"
#include "base/random.h"

namespace pgl {

namespace {

constexpr int64_t kRowsARun = 128;

// Floyd's algorithm. `taken` is all zero before and after.
void choose(int64_t degree, int64_t wanted, Random random, std::vector<uint8_t>& taken,
            int32_t* places) {
  if (static_cast<int64_t>(taken.size()) < degree) taken.resize(degree);
  for (int64_t k = 0, last = degree - wanted; k < wanted; ++k, ++last) {
    const auto place = static_cast<int64_t>(random.below(last + 1));
    places[k] = static_cast<int32_t>(taken[place] ? last : place);
    taken[places[k]] = 1;
  }
  for (int64_t k = 0; k < wanted; ++k) taken[places[k]] = 0;
}

// Open addressing, for unordered pairs of rows. Nearly every lookup misses, so a filter of bits
// that fits the first caches stands in front.
class PairSet {
 public:
  explicit PairSet(int64_t most) {
    while ((int64_t{1} << bits_) < most * 2) ++bits_;
    slots_.assign(size_t{1} << bits_, kFree);
    filter_.assign(slots_.size() << kFilterBits, false);
  }

  void add(int32_t a, int32_t b) {
    const uint64_t pair = code(a, b);
    slots_[find(pair)] = pair;
    filter_[hash(pair, bits_ + kFilterBits)] = true;
  }

  bool has(int32_t a, int32_t b) const {
    const uint64_t pair = code(a, b);
    return filter_[hash(pair, bits_ + kFilterBits)] && slots_[find(pair)] != kFree;
  }

 private:
  static constexpr uint64_t kFree = ~uint64_t{0};
  static constexpr int kFilterBits = 4;

  static size_t hash(uint64_t pair, int bits) {
    return pair * 0x9e3779b97f4a7c15ULL >> (64 - bits);
  }

  static uint64_t code(int32_t a, int32_t b) {
    return static_cast<uint64_t>(std::min(a, b)) << 32 | static_cast<uint32_t>(std::max(a, b));
  }

  size_t find(uint64_t pair) const {
    size_t at = hash(pair, bits_);
    while (slots_[at] != kFree && slots_[at] != pair) at = (at + 1) & (slots_.size() - 1);
    return at;
  }

  int bits_ = 4;
  std::vector<uint64_t> slots_;
  std::vector<bool> filter_;
};

}  // namespace

void sample_hop(const CsrView& graph, const HopJob& job, int threads) {
  std::vector<std::vector<uint8_t>> taken(threads);
  parallel_for(job.count, kRowsARun, threads, [&](int64_t begin, int64_t end, int thread) {
    // Places first, and then their reads, so that a run's cache misses overlap.
    for (int64_t i = begin; i < end; ++i) {
      const int64_t degree = graph.degree(job.lists[i]);
      const int64_t wanted = job.offsets[i + 1] - job.offsets[i];
      const int32_t* list = graph.neighbors + graph.offsets[job.lists[i]];
      int32_t* places = job.sources + job.offsets[i];
      if (wanted == degree) {
        for (int64_t k = 0; k < wanted; ++k) places[k] = static_cast<int32_t>(k);
        __builtin_prefetch(list);
      } else {
        choose(degree, wanted, Random(job.key, job.items[i]), taken[thread], places);
        for (int64_t k = 0; k < wanted; ++k) __builtin_prefetch(list + places[k]);
      }
    }
    for (int64_t i = begin; i < end; ++i) {
      const int64_t first = graph.offsets[job.lists[i]];
      for (int64_t k = job.offsets[i]; k < job.offsets[i + 1]; ++k) {
        const int64_t arc = first + job.sources[k];
        job.sources[k] = graph.neighbors[arc];
        if (job.weights) job.weights[k] = graph.weights[arc];
      }
    }
  });
}

void drop_pairs(const Arcs& arcs, const int32_t* rows, const int32_t* a, const int32_t* b,
                int64_t pairs) {
  PairSet dropped(pairs);
  for (int64_t p = 0; p < pairs; ++p) dropped.add(a[p], b[p]);
  int64_t kept = 0, arc = 0;
  for (int64_t i = 0; i < arcs.count; ++i) {
    for (; arc < arcs.offsets[i + 1]; ++arc) {
      if (dropped.has(rows[i], arcs.sources[arc])) continue;
      if (arcs.weights) arcs.weights[kept] = arcs.weights[arc];
      arcs.sources[kept++] = arcs.sources[arc];
    }
    arcs.offsets[i + 1] = kept;
  }
}

// A Feistel network permutes the next power of 4, and is applied until the result is in range.
void shuffled(int64_t size, int64_t start, int64_t count, uint64_t key, int64_t* out) {
  constexpr int kRounds = 8;
  int half = 3;  // narrower halves mix poorly
  while ((uint64_t{1} << 2 * half) < static_cast<uint64_t>(size)) ++half;
  const uint64_t mask = (uint64_t{1} << half) - 1;
  uint64_t keys[kRounds];
  Random random(key, 0);
  for (auto& round_key : keys) round_key = random.next();
  for (int64_t i = 0; i < count; ++i) {
    auto value = static_cast<uint64_t>(start + i);
    do {
      uint64_t left = value >> half, right = value & mask;
      for (const uint64_t round_key : keys) {
        uint64_t hash = (right + round_key) * 0xbf58476d1ce4e5b9ULL;
        hash = (hash ^ hash >> 31) * 0x94d049bb133111ebULL;
        left ^= hash >> (64 - half);
        std::swap(left, right);
      }
      value = left << half | right;
    } while (value >= static_cast<uint64_t>(size));
    out[i] = static_cast<int64_t>(value);
  }
}

}  // namespace pgl

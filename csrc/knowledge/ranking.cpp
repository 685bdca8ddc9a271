#include "knowledge/ranking.h"

#include <algorithm>
#include <limits>

#include "base/aligned.h"
#include "base/parallel.h"

#define PGL_SIMD_KERNEL "knowledge/ranking.inc"
#include "base/simd_each.h"

namespace pgl {
namespace {

constexpr int64_t kQueriesATile = 192, kEntitiesATile = 512;
constexpr int64_t kStride = kEntitiesATile + kMaxLanes;
constexpr float kAbsent = -std::numeric_limits<float>::infinity();

using HalvesAbove = decltype(&portable::halves_above);

// One expression for answers and rivals, so that equal terms give equal sums.
[[gnu::noinline]] float total_score(float product, float shift, float bonus) {
  return product + shift + bonus;
}

// Goes through an ascending list of entities, as the tiles pass.
struct Cursor {
  const int32_t *next, *end;

  Cursor(const int32_t* begin, const int32_t* end) : next(begin), end(end) {}
  Cursor(const EntityLists& lists, int64_t list)
      : Cursor(lists.entities + lists.offsets[list], lists.entities + lists.offsets[list + 1]) {}

  // Its entry, or null.
  const int32_t* find(int32_t entity) const {
    const int32_t* found = std::lower_bound(next, end, entity);
    return found != end && *found == entity ? found : nullptr;
  }

  // Calls visit(entry, place in the tile) for the list's entities that the tile has.
  template <class Visit>
  void pass(const int32_t* tile, int64_t count, Visit visit) {
    if (next != end && *next < tile[0]) next = std::lower_bound(next, end, tile[0]);
    if (tile[count - 1] - tile[0] == count - 1) {
      for (; next != end && *next <= tile[count - 1]; ++next) visit(next, *next - tile[0]);
      return;
    }
    for (int64_t place = 0; next != end && *next <= tile[count - 1]; ++next) {
      place = std::lower_bound(tile + place, tile + count, *next) - tile;
      if (tile[place] == *next) visit(next, place);
    }
  }
};

// Counts the entities that pass one query's answer, under each weighing.
class Contest {
 public:
  Contest(const Ranking& ranking, int64_t query, float answer_product, double* passed)
      : ranking_(ranking),
        filtered_(known_answers(ranking, query)),
        taken_(ranking.taken, ranking.relations[query]),
        proposed_(ranking.proposed, query),
        shift_(ranking.shifts[ranking.relations[query]]),
        passed_(passed) {
    const int32_t answer = ranking.answers[query];
    const float shift = taken_.find(answer) ? shift_ : 0, bonus = bonus_of(proposed_.find(answer));
    for (const Weighing& weighing : ranking.weighings) {
      bars_.push_back(
          total_score(answer_product, weighing.of_shifts * shift, weighing.of_bonuses * bonus));
    }
  }

  // It overwrites `products`, which are those of the `count` entities of a tile.
  void add(const int32_t* tile, float* products, int64_t count, HalvesAbove halves_above) {
    filtered_.pass(tile, count, [&](const int32_t*, int64_t place) { products[place] = kAbsent; });
    proposed_.pass(tile, count, [&](const int32_t* entry, int64_t place) {
      const float shift = taken_.find(*entry) ? shift_ : 0;
      add_one(std::exchange(products[place], kAbsent), shift, bonus_of(entry));
    });
    float of_taken[kEntitiesATile];
    int64_t taken = 0;
    if (shift_ != 0) {
      taken_.pass(tile, count, [&](const int32_t*, int64_t place) {
        of_taken[taken++] = std::exchange(products[place], kAbsent);
      });
    }
    int64_t plain = 0, shifted = 0;  // which often hold for the next weighing too
    const std::vector<Weighing>& weighings = ranking_.weighings;
    for (size_t k = 0; k < weighings.size(); ++k) {
      const bool has_new_bar = k == 0 || bars_[k] != bars_[k - 1];
      if (has_new_bar) plain = halves_above(products, count, 0, bars_[k]);
      if (has_new_bar || weighings[k].of_shifts != weighings[k - 1].of_shifts)
        shifted = halves_above(of_taken, taken, weighings[k].of_shifts * shift_, bars_[k]);
      passed_[k] += 0.5 * (plain + shifted);
    }
  }

 private:
  static Cursor known_answers(const Ranking& ranking, int64_t query) {
    const Facts::Arcs arcs = ranking.known.arcs_of(ranking.heads[query], ranking.relations[query]);
    return {ranking.known.ends.data() + arcs.begin, ranking.known.ends.data() + arcs.end};
  }

  float bonus_of(const int32_t* entry) const {
    return entry ? ranking_.bonuses[entry - ranking_.proposed.entities] : 0;
  }

  void add_one(float product, float shift, float bonus) {
    for (size_t k = 0; k < bars_.size(); ++k) {
      const Weighing& weighing = ranking_.weighings[k];
      const float score =
          total_score(product, weighing.of_shifts * shift, weighing.of_bonuses * bonus);
      passed_[k] += 0.5 * (!(score <= bars_[k]) + !(score < bars_[k]));
    }
  }

  const Ranking& ranking_;
  Cursor filtered_, taken_, proposed_;
  float shift_;
  std::vector<float> bars_;  // the answer's score
  double* passed_;
};

}  // namespace

void count_better(const Ranking& ranking, const int32_t* entities, const float* vectors,
                  int64_t count, double* passed, const std::string& simd_path, int threads) {
  const Multiply multiply = multiplier(simd_path);
  const HalvesAbove halves_above = PGL_SIMD_PICK(simd_path, halves_above);
  const int64_t width = ranking.width, weighings = ranking.weighings.size();

  parallel_for(ranking.count, kQueriesATile, threads, [&](int64_t begin, int64_t end, int) {
    AlignedFloats room;
    float* products = room.reserve(kQueriesATile * kStride);
    const auto multiply_by = [&](const float* rows, int64_t size) {
      const Factor queries{ranking.queries + begin * width, width};
      multiply({queries, {rows, width, true}, products, kStride, end - begin, size, width});
    };
    // The answers go through the same product as their rivals, so that equal vectors tie.
    multiply_by(ranking.answer_vectors + begin * width, end - begin);
    std::vector<Contest> contests;
    for (int64_t query = begin; query < end; ++query) {
      const float own = products[(query - begin) * (kStride + 1)];
      contests.emplace_back(ranking, query, own, passed + query * weighings);
    }
    for (int64_t first = 0; first < count; first += kEntitiesATile) {
      const int64_t size = std::min(kEntitiesATile, count - first);
      multiply_by(vectors + first * width, size);
      for (int64_t at = 0; at < end - begin; ++at)
        contests[at].add(entities + first, products + at * kStride, size, halves_above);
    }
  });
}

}  // namespace pgl

// Spreads a history over the users who are most like it, at a cost that the log's size does not
// set.
//
// N = diag(user_scales) R diag(item_scales), where R has a 1 for each edge. A hop multiplies a
// vector over the items by N'N. Here N keeps only the rows of the history's neighbours. They follow
// from the history alone, so the result is linear in the weights of the terms.
#pragma once

#include <cstdint>
#include <memory>
#include <mutex>
#include <vector>

#include "ranking/sparse_rows.h"

namespace pgl {

// The terms are 1 ... kHops hops, the half hop N, and one hop that favours the nearest neighbours.
constexpr int kHops = 3, kHalfHop = kHops, kNearHop = kHops + 1, kTerms = kHops + 2;

// Set i is rows[offsets[i]] ... rows[offsets[i + 1] - 1].
struct Sets {
  const int64_t* offsets;
  const int32_t* rows;
  int64_t count;

  int64_t size(int64_t set) const { return offsets[set + 1] - offsets[set]; }
  const int32_t* begin(int64_t set) const { return rows + offsets[set]; }
  const int32_t* end(int64_t set) const { return rows + offsets[set + 1]; }
};

struct Histories {
  Sets items;
  const float* strengths;  // [entries, views]
  int64_t views;
};

// The most that one history may touch.
struct Reach {
  int64_t users;   // that are its neighbours
  int64_t edges;   // that they have between them
  int64_t visits;  // from items to their users, in each ring of the search for them
};

class Neighborhoods {
 public:
  // The arrays are borrowed. Only if `users_are_items` is there a half hop.
  Neighborhoods(Sets items_by_user, int64_t num_items, const float* user_scales,
                const float* item_scales, bool users_are_items, Reach reach);
  ~Neighborhoods();

  // The sum of the terms by `weights` [views, kTerms], times each item's entry in `factors`.
  SparseRows scores(const Histories& histories, const float* weights, const float* factors) const;

  // Fills `out` [histories, views, kTerms, width] for the items `wanted` [histories, width].
  void terms(const Histories& histories, const int32_t* wanted, int64_t width, float* out) const;

 private:
  class Around;

  // Calls action(around, history) with each history's neighbours found. Threads may call at once.
  template <class Action>
  void for_each(const Histories& histories, Action action) const;

  bool is_within_reach() const {
    return by_user_.count <= reach_.users && by_user_.offsets[by_user_.count] <= reach_.edges;
  }

  Sets by_user_, by_item_;
  std::vector<int64_t> item_offsets_;
  std::vector<int32_t> item_users_;
  const float *user_scales_, *item_scales_;
  bool users_are_items_;
  Reach reach_;
  // Scratch is as large as the log, so it is kept between calls and only what was used is cleared.
  mutable std::vector<std::unique_ptr<Around>> idle_;
  mutable std::mutex mutex_;
};

}  // namespace pgl

// Makes a rank's share of a step: some queries, their answers, and a pool of negatives.
#pragma once

#include <cstdint>
#include <vector>

#include "base/row_index.h"
#include "knowledge/facts.h"
#include "sampling/alias.h"

namespace pgl {

// A query with more answers is taken as several.
constexpr int kMostAnswers = 8;

// The step works on copies of the rows that it needs. A *slot* is a place among those copies.
// pgl_dist/_native/knowledge.pyi describes each field.
struct Batch {
  std::vector<int32_t> heads, relations, answers;
  std::vector<float> weights;
  std::vector<float> log_chances;
  std::vector<int32_t> relation_rows;
  std::vector<int32_t> borrowed_counts, lent_counts;
  std::vector<int32_t> lent_rows, lent_slots, changed_rows;
  int64_t slots = 0, arcs = 0;
  double weight = 0;
};

// Where the entities are: entity e is row places[e] % rank_rows of rank places[e] / rank_rows, or
// is not in memory if places[e] is -1.
struct Holding {
  const int32_t* places;
  int32_t rank_rows;
  int rank, ranks;
};

// Every rank has all queries, so each works out what the others need of it without being told.
class Sampler {
 public:
  // It takes the arcs that are `chosen`, or all if that is null, and whose ends are both held.
  // Weights are divided by `unit_weight`, and those of a very heavy query by more.
  //
  // `scales`, if not null, multiply the weights by arc. Negatives then go by the degrees among the
  // arcs taken, so that an entity which is often an answer is often a negative too.
  Sampler(const Facts& facts, const Holding& holding, const bool* chosen, const float* scales,
          float unit_weight, float by_degree);

  int64_t size() const { return static_cast<int64_t>(queries_.size()) - 1; }

  // `queries` are those of all ranks, which take even shares. Each draws its own `pool` of
  // negatives from the rows that any rank holds, which are the `share` of all entities.
  Batch batch(const int32_t* queries, int64_t count, int pool, float share, uint64_t key);

 private:
  struct Query {
    int32_t head, relation;
    int64_t first_answer;
  };

  int64_t draw_pool(int pool, Random random, RowIndex& places) const;
  void take_own_queries(const int32_t* queries, int64_t count, Batch& batch);
  void group_by_owner(Batch& batch);
  void lend(const int32_t* queries, int64_t count, int pool, uint64_t key, Batch& batch);

  int32_t rank_rows_, first_own_;
  int rank_, ranks_;
  std::vector<Query> queries_;  // and one more, where the last one's answers end
  std::vector<int32_t> answers_;
  std::vector<float> weights_;       // or empty
  std::vector<int32_t> candidates_;  // the places that have an arc
  std::vector<float> chances_;       // by place, in one draw
  std::vector<AliasEntry> alias_;
  RowIndex entities_, relations_, others_;
};

}  // namespace pgl

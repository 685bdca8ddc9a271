#include "knowledge/sampler.h"

#include <cmath>
#include <numeric>

namespace pgl {
namespace {

// The most that a query's mean weight comes to. Its answers keep their shares of that. A far
// heavier one would fill Adagrad's sums, and so stop every row that it touches.
constexpr double kHeaviest = 10;

double mean_weight(const Facts& facts, Facts::Arcs arcs) {
  if (facts.weights.empty()) return 1;
  const float* weights = facts.weights.data();
  return std::accumulate(weights + arcs.begin, weights + arcs.end, 0.0) / arcs.size();
}

}  // namespace

Sampler::Sampler(const Facts& facts, const Holding& holding, const bool* chosen,
                 const float* scales, float unit_weight, float by_degree)
    : rank_rows_(holding.rank_rows),
      first_own_(holding.rank * holding.rank_rows),
      rank_(holding.rank),
      ranks_(holding.ranks),
      chances_(int64_t{holding.rank_rows} * holding.ranks) {
  double held_arcs = 0;
  for (int32_t entity = 0; entity < facts.num_entities; ++entity) {
    const int32_t head = holding.places[entity];
    if (head < 0) continue;
    const size_t earlier_answers = answers_.size();
    facts.each_relation(entity, [&](int32_t relation, Facts::Arcs arcs) {
      int taken = 0;
      const double unit = std::max<double>(unit_weight, mean_weight(facts, arcs) / kHeaviest);
      for (int64_t arc = arcs.begin; arc < arcs.end; ++arc) {
        const int32_t answer = holding.places[facts.ends[arc]];
        if (answer < 0 || (chosen && !chosen[arc])) continue;
        if (taken++ % kMostAnswers == 0)
          queries_.push_back({head, relation, static_cast<int64_t>(answers_.size())});
        answers_.push_back(answer);
        if (facts.weights.empty() && !scales) continue;
        const float weight = facts.weights.empty() ? 1 : facts.weights[arc] / unit;
        weights_.push_back(scales ? weight * scales[arc] : weight);
      }
    });
    int64_t degree = facts.arcs_of(entity).size();
    if (degree > 0) {
      if (scales) degree = static_cast<int64_t>(answers_.size() - earlier_answers);
      candidates_.push_back(head);
      chances_[head] = static_cast<float>(degree);
      held_arcs += degree;
    }
  }
  queries_.push_back({0, 0, static_cast<int64_t>(answers_.size())});

  held_arcs = std::max(held_arcs, 1.0);
  for (const int32_t at : candidates_)
    chances_[at] = by_degree * chances_[at] / held_arcs + (1 - by_degree) / candidates_.size();
  alias_.resize(chances_.size());
  AliasBuilder().build(chances_.data(), static_cast<int64_t>(chances_.size()), alias_.data());
}

Batch Sampler::batch(const int32_t* queries, int64_t count, int pool, float share, uint64_t key) {
  Batch batch;
  relations_.reset(count);
  for (int64_t at = 0; at < count; ++at) {
    const Query& query = queries_[queries[at]];
    __builtin_prefetch(&answers_[query.first_answer]);
    relations_.slot_of(query.relation);
  }
  batch.relation_rows = relations_.rows();

  const int64_t begin = count * rank_ / ranks_, end = count * (rank_ + 1) / ranks_;
  pool = static_cast<int>(std::min<size_t>(pool, candidates_.size()));
  entities_.reset(pool + (end - begin) * (1 + kMostAnswers));
  const int64_t draws = draw_pool(pool, Random(key, rank_), entities_);
  // A row's chance of being in the pool follows from the number of draws.
  for (const int32_t place : entities_.rows()) {
    const float chance = draws ? -std::expm1(draws * std::log1p(-chances_[place])) : 1;
    batch.log_chances.push_back(std::log(chance * share));
  }
  take_own_queries(queries + begin, end - begin, batch);
  group_by_owner(batch);
  lend(queries, count, pool, key, batch);
  return batch;
}

// Draws until the pool is full, and returns how often. A pool of all candidates takes no draw.
//
// A rank's own rows would do as negatives with less traffic. But a hub would then meet one query in
// eight on eight ranks, at eight times the weight, and that noise costs quality.
int64_t Sampler::draw_pool(int pool, Random random, RowIndex& places) const {
  int64_t draws = 0;
  if (static_cast<size_t>(pool) == candidates_.size()) {
    for (const int32_t place : candidates_) places.slot_of(place);
  }
  for (; places.size() < pool; ++draws)
    places.slot_of(static_cast<int32_t>(draw_alias(alias_.data(), alias_.size(), random)));
  return draws;
}

void Sampler::take_own_queries(const int32_t* queries, int64_t count, Batch& batch) {
  batch.answers.assign(count * kMostAnswers, -1);
  batch.weights.assign(count * kMostAnswers, 0);
  for (int64_t at = 0; at < count; ++at) {
    const Query& query = queries_[queries[at]];
    batch.heads.push_back(entities_.slot_of(query.head));
    batch.relations.push_back(relations_.slot_of(query.relation));
    const int64_t end = queries_[queries[at] + 1].first_answer;
    for (int64_t arc = query.first_answer, to = at * kMostAnswers; arc < end; ++arc, ++to) {
      batch.answers[to] = entities_.slot_of(answers_[arc]);
      batch.weights[to] = weights_.empty() ? 1 : weights_[arc];
      batch.weight += batch.weights[to];
    }
    batch.arcs += end - query.first_answer;
  }
  batch.slots = entities_.size();
}

// Renumbers the slots so that each rank's rows follow each other in their order of appearance:
// first those of the pool, and then the others.
void Sampler::group_by_owner(Batch& batch) {
  const size_t pool = batch.log_chances.size();
  const auto group_of = [&](size_t slot) {
    return (slot < pool ? 0 : ranks_) + entities_.rows()[slot] / rank_rows_;
  };
  batch.borrowed_counts.assign(2 * ranks_, 0);
  for (int64_t slot = 0; slot < batch.slots; ++slot) ++batch.borrowed_counts[group_of(slot)];
  if (ranks_ == 1) return;
  std::vector<int32_t> next(2 * ranks_), new_slots;
  std::exclusive_scan(batch.borrowed_counts.begin(), batch.borrowed_counts.end(), next.begin(), 0);
  for (int64_t slot = 0; slot < batch.slots; ++slot) new_slots.push_back(next[group_of(slot)]++);
  for (int32_t& slot : batch.heads) slot = new_slots[slot];
  for (int32_t& slot : batch.answers) slot = slot < 0 ? slot : new_slots[slot];
  const std::vector<float> as_drawn = batch.log_chances;
  for (size_t slot = 0; slot < pool; ++slot) batch.log_chances[new_slots[slot]] = as_drawn[slot];
}

// Lists the rows of this rank that each rank borrows, in the order in which that one expects them.
void Sampler::lend(const int32_t* queries, int64_t count, int pool, uint64_t key, Batch& batch) {
  const auto is_own = [&](int32_t place) {
    return place >= first_own_ && place - first_own_ < rank_rows_;
  };
  std::vector<int32_t> for_queries;
  batch.lent_counts.assign(2 * ranks_, 0);
  for (int rank = 0; rank < ranks_; ++rank) {
    if (rank != rank_) {
      const int64_t begin = count * rank / ranks_, end = count * (rank + 1) / ranks_;
      others_.reset(pool + (end - begin) * (1 + kMostAnswers));
      draw_pool(pool, Random(key, rank), others_);
      for (int64_t at = begin; at < end; ++at) {
        const Query &query = queries_[queries[at]], &next = queries_[queries[at] + 1];
        if (is_own(query.head)) others_.slot_of(query.head);
        for (int64_t arc = query.first_answer; arc < next.first_answer; ++arc) {
          if (is_own(answers_[arc])) others_.slot_of(answers_[arc]);
        }
      }
    }
    const std::vector<int32_t>& places = (rank == rank_ ? entities_ : others_).rows();
    for (int at = 0; at < static_cast<int>(places.size()); ++at) {
      if (!is_own(places[at])) continue;
      (at < pool ? batch.lent_rows : for_queries).push_back(places[at] - first_own_);
      ++batch.lent_counts[at < pool ? rank : ranks_ + rank];
    }
  }
  batch.lent_rows.insert(batch.lent_rows.end(), for_queries.begin(), for_queries.end());
  if (ranks_ == 1) {
    batch.changed_rows = batch.lent_rows;
    batch.lent_slots.resize(batch.lent_rows.size());
    std::iota(batch.lent_slots.begin(), batch.lent_slots.end(), 0);
    return;
  }
  others_.reset(static_cast<int64_t>(batch.lent_rows.size()));
  for (const int32_t row : batch.lent_rows) batch.lent_slots.push_back(others_.slot_of(row));
  batch.changed_rows = others_.rows();
}

}  // namespace pgl

#include "knowledge/step.h"

#include <algorithm>
#include <numeric>

#include "base/parallel.h"
#include "base/prefetch.h"

#define PGL_SIMD_KERNEL "knowledge/step.inc"
#include "base/simd_each.h"

namespace pgl {
namespace {

// Each run pays for a copy of a product's right factor, so runs are as long as the threads allow.
int64_t run_length(int64_t count, int threads) {
  constexpr int64_t kLongest = 288, kUnit = 6;
  const int64_t runs = round_up((count + kLongest - 1) / kLongest, threads);
  return std::max(4 * kUnit, round_up(count / std::max<int64_t>(runs, 1) + 1, kUnit));
}

constexpr int64_t kRowsARun = 64;

}  // namespace

Step::Step(const Scoring& scoring, int width, float penalty, float epsilon,
           const std::string& simd_path, int threads)
    : epsilon_(epsilon), simd_path_(simd_path), threads_(threads) {
  work_.scoring = scoring;
  work_.width = width;
  work_.penalty = penalty;
  work_.multiply = multiplier(simd_path);
  work_.stride = round_up(width, 2 * kMaxLanes) + kMaxLanes;
}

void Step::gather(const float* table, const int32_t* rows, int64_t count, float* out) const {
  const auto copy_rows = PGL_SIMD_PICK(simd_path_, copy_rows);
  parallel_for(count, kRowsARun, threads_, [&](int64_t begin, int64_t end, int) {
    copy_rows(table, work_.width, rows, begin, end, out);
  });
}

double Step::gradients(const Batch& batch, const float* entities, const float* relations,
                       float* entity_gradients, float* relation_gradients) {
  Work& work = work_;
  work.batch = &batch;
  work.entities = entities;
  work.relations = relations;
  work.entity_gradients = entity_gradients;
  work.relation_gradients = relation_gradients;
  const int64_t queries = batch.heads.size(), pool = batch.log_chances.size();
  const int64_t relation_slots = batch.relation_rows.size();
  work.slope_stride = round_up(pool, 2 * kMaxLanes) + kMaxLanes;
  for (AlignedFloats* rows : {&work.queries, &work.pulls, &work.by_head, &work.by_relation})
    rows->reserve((queries + 1) * work.stride);
  work.slopes.reserve((queries + 1) * work.slope_stride);
  work.answer_slopes.resize(queries * kMostAnswers);
  work.head_slopes.resize(queries);
  work.masses.resize(queries);
  work.losses.resize(queries);
  work.as_head.build(batch.heads.data(), queries, batch.slots);
  work.as_answer.build(batch.answers.data(), queries * kMostAnswers, batch.slots);
  work.as_relation.build(batch.relations.data(), queries, relation_slots);
  PGL_SIMD_PICK(simd_path_, fill_offsets)(work);

  const auto take_queries = PGL_SIMD_PICK(simd_path_, take_queries);
  parallel_for(queries, run_length(queries, threads_), threads_,
               [&](int64_t begin, int64_t end, int) { take_queries(work, begin, end); });

  // The negatives come first, since their product is the longest task.
  const auto sum_negatives = PGL_SIMD_PICK(simd_path_, sum_negatives);
  const auto sum_others = PGL_SIMD_PICK(simd_path_, sum_others);
  const int64_t length = run_length(pool, threads_), pool_runs = (pool + length - 1) / length;
  const int64_t others = batch.slots + relation_slots;
  const int64_t tasks = pool_runs + (others + kRowsARun - 1) / kRowsARun;
  parallel_for(tasks, 1, threads_, [&](int64_t task, int64_t, int) {
    if (task < pool_runs) {
      sum_negatives(work, task * length, std::min(pool, (task + 1) * length));
    } else {
      const int64_t begin = (task - pool_runs) * kRowsARun;
      sum_others(work, begin, std::min(others, begin + kRowsARun));
    }
  });
  return std::accumulate(work.losses.begin(), work.losses.end(), 0.0);
}

void Step::apply(const AdagradTable& table, const int32_t* rows, int64_t count,
                 const std::vector<const float*>& gradients, const int32_t* slots, float rate) {
  as_row_.build(slots, static_cast<int64_t>(gradients.size()), count);
  const auto adagrad = PGL_SIMD_PICK(simd_path_, adagrad);
  parallel_for(count, kRowsARun, threads_, [&](int64_t begin, int64_t end, int) {
    adagrad(table, rows, begin, end, as_row_, gradients.data(), rate, epsilon_);
  });
}

}  // namespace pgl

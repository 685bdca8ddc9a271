// One step on a CPU: copy the batch's rows, take their gradients, and let Adagrad apply them.
// pgl_dist/models/knowledge/step.py states the loss. No result depends on the threads.
#pragma once

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "base/aligned.h"
#include "knowledge/product.h"
#include "knowledge/sampler.h"

namespace pgl {

// As in pgl_dist/models/knowledge/scoring.py.
struct Scoring {
  float terms[2][3][3];
  bool unit_relations, by_distance;
};

// For each slot, the uses that name it, in their order.
class UseLists {
 public:
  // Uses are numbered as `slots` is, in which -1 names no slot.
  void build(const int32_t* slots, int64_t uses, int64_t count) {
    first_.assign(count, -1);
    next_.resize(uses);
    for (int32_t use = static_cast<int32_t>(uses) - 1; use >= 0; --use) {
      if (slots[use] >= 0) next_[use] = std::exchange(first_[slots[use]], use);
    }
  }

  // Both give -1 past the last.
  int32_t first(int64_t slot) const { return first_[slot]; }
  int32_t after(int32_t use) const { return next_[use]; }

 private:
  std::vector<int32_t> first_, next_;
};

// What the phases of a gradient pass to each other. Arrays of rows are [slots, width].
struct Work {
  Scoring scoring;
  int width;
  float penalty;
  Multiply multiply;
  const Batch* batch;
  const float *entities, *relations;
  float *entity_gradients, *relation_gradients;

  // By query. Strides are not powers of two, whose rows would share a few of the cache's sets.
  int64_t stride, slope_stride;
  AlignedFloats queries, pulls, by_head, by_relation;
  AlignedFloats slopes;  // of the loss, by the scores of the negatives
  std::vector<float> answer_slopes, head_slopes, masses;
  std::vector<double> losses;
  std::vector<float> offsets;  // added to the scores of the negatives
  UseLists as_head, as_answer, as_relation;
};

// Rows of `values`, [rows, width], and the sums of their squared gradients.
struct AdagradTable {
  float *values, *squares;
  int width;
};

class Step {
 public:
  Step(const Scoring& scoring, int width, float penalty, float epsilon,
       const std::string& simd_path, int threads);

  int width() const { return work_.width; }

  void gather(const float* table, const int32_t* rows, int64_t count, float* out) const;

  // Returns the sum of the weighted losses, without the penalty.
  double gradients(const Batch& batch, const float* entities, const float* relations,
                   float* entity_gradients, float* relation_gradients);

  // gradients[i] is for the row rows[slots[i]]. Those of one row are summed.
  void apply(const AdagradTable& table, const int32_t* rows, int64_t count,
             const std::vector<const float*>& gradients, const int32_t* slots, float rate);

 private:
  Work work_;
  UseLists as_row_;
  float epsilon_;
  std::string simd_path_;
  int threads_;
};

}  // namespace pgl

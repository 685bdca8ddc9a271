// The filtered rank of each query's answer, while the entities' vectors stream past.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "knowledge/facts.h"
#include "knowledge/product.h"

namespace pgl {

// Lists of entities. Each ascends.
struct EntityLists {
  const int64_t* offsets;
  const int32_t* entities;
};

// How much the two kinds of rule count. Several weighings are ranked at once.
struct Weighing {
  float of_shifts, of_bonuses;
};

// A score is a product of vectors, plus its query's shift if the entity is `taken` in that
// relation, plus a bonus if it is `proposed` for that query.
struct Ranking {
  const Facts& known;  // a query's answers here, its own among them, are no rivals
  const int32_t *heads, *relations, *answers;
  const float *queries, *answer_vectors;  // [count, width]
  int64_t count, width;
  EntityLists taken;     // by relation
  const float* shifts;   // by relation
  EntityLists proposed;  // by query
  const float* bonuses;  // beside those entities
  std::vector<Weighing> weighings;
};

// Adds to `passed`, [count, weighings], how many of these ascending entities score above the
// answer. One with the same score counts as a half.
void count_better(const Ranking& ranking, const int32_t* entities, const float* vectors,
                  int64_t count, double* passed, const std::string& simd_path, int threads);

}  // namespace pgl

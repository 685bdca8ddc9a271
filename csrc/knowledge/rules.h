// Path rules, such as: who works in a city that lies in a country, lives in that country.
//
// A rule is a relation and a path of up to three relations. Its confidence is counted in the
// training triples: how often an entity that the path reaches is an answer. Paths never return to
// an entity, so none of them can pass through the triple that it predicts.
#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "knowledge/facts.h"

namespace pgl {

// A confidence is counted apart for each band of the chance that a random walk along the path ends
// at the entity: above 1/2, above 1/4, and so on.
constexpr int kBands = 8;

struct Rule {
  int32_t relation;
  std::array<int32_t, 3> path;  // a shorter one ends in -1
  std::array<float, kBands> confidences;
};

// The rules of some relations, ordered by relation and path. They do not depend on the threads.
std::vector<Rule> find_rules(const Facts& facts, const std::vector<int32_t>& relations,
                             uint64_t key, int threads);

// The entities that some rule proposes for each query, ascending, and without its known answers.
struct Proposals {
  std::vector<int64_t> offsets;
  std::vector<int32_t> entities;
  std::vector<float> confidences;  // that any of its rules is right, if they were independent
};

// With `keeps_known`, a query's answers in `facts` are proposed too.
Proposals propose(const Facts& facts, const std::vector<Rule>& rules, const int32_t* heads,
                  const int32_t* relations, int64_t count, bool keeps_known, int threads);

}  // namespace pgl

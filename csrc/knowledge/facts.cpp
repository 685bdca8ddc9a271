#include "knowledge/facts.h"

#include <numeric>
#include <tuple>

#include "base/parallel.h"

namespace pgl {
namespace {

struct Arc {
  int32_t relation, end;
  float weight;  // sorted by too, so that a sum does not depend on the order of the triples
  bool operator<(const Arc& other) const {
    return std::tie(relation, end, weight) < std::tie(other.relation, other.end, other.weight);
  }
};

}  // namespace

Facts::Facts(const int32_t* heads, const int32_t* triple_relations, const int32_t* tails,
             const float* triple_weights, int64_t count, int32_t num_entities,
             int32_t num_relations, int threads)
    : num_entities(num_entities),
      num_relations(2 * num_relations),
      offsets(int64_t{num_entities} + 1) {
  for (int64_t at = 0; at < count; ++at) {
    ++offsets[heads[at] + 1];
    ++offsets[tails[at] + 1];
  }
  std::partial_sum(offsets.begin(), offsets.end(), offsets.begin());
  std::vector<Arc> arcs(2 * count);
  std::vector<int64_t> stops(offsets.begin(), offsets.end() - 1);
  for (int64_t at = 0; at < count; ++at) {
    const float weight = triple_weights ? triple_weights[at] : 1;
    arcs[stops[heads[at]]++] = {2 * triple_relations[at], tails[at], weight};
    arcs[stops[tails[at]]++] = {2 * triple_relations[at] + 1, heads[at], weight};
  }
  parallel_for(num_entities, 1024, threads, [&](int64_t begin, int64_t end, int) {
    for (int64_t entity = begin; entity < end; ++entity)
      std::sort(arcs.begin() + offsets[entity], arcs.begin() + stops[entity]);
  });

  relations.reserve(arcs.size());
  ends.reserve(arcs.size());
  weights.reserve(triple_weights ? arcs.size() : 0);
  for (int64_t entity = 0, at = 0; entity < num_entities; ++entity) {
    for (const int64_t first = at; at < stops[entity]; ++at) {
      const Arc& arc = arcs[at];
      if (at == first || arc.relation != relations.back() || arc.end != ends.back()) {
        relations.push_back(arc.relation);
        ends.push_back(arc.end);
        if (triple_weights) weights.push_back(0);
      }
      if (triple_weights) weights.back() += arc.weight;
    }
    offsets[entity + 1] = static_cast<int64_t>(ends.size());
  }
}

}  // namespace pgl

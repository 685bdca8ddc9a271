// A set of triples, indexed by either end.
#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

namespace pgl {

// A triple (h, r, t) is two arcs: from h to t by relation 2 r, and back by its inverse, 2 r + 1.
// A query is an entity and such a relation, and its answers are the ends of those arcs.
struct Facts {
  // Repeated triples become one. Their weights, unless `triple_weights` is null, are summed.
  Facts(const int32_t* heads, const int32_t* triple_relations, const int32_t* tails,
        const float* triple_weights, int64_t count, int32_t num_entities, int32_t num_relations,
        int threads);

  struct Arcs {
    int64_t begin, end;
    int64_t size() const { return end - begin; }
  };

  Arcs arcs_of(int32_t entity) const { return {offsets[entity], offsets[entity + 1]}; }

  Arcs arcs_of(int32_t entity, int32_t relation) const {
    const int32_t* all = relations.data();
    const auto run = std::equal_range(all + offsets[entity], all + offsets[entity + 1], relation);
    return {run.first - all, run.second - all};
  }

  // Calls visit(relation, arcs) for each relation of an entity.
  template <class Visit>
  void each_relation(int32_t entity, Visit visit) const {
    const int32_t* all = relations.data();
    for (int64_t begin = offsets[entity], last = offsets[entity + 1]; begin < last;) {
      const int64_t end = std::upper_bound(all + begin, all + last, all[begin]) - all;
      visit(all[begin], Arcs{begin, end});
      begin = end;
    }
  }

  bool has_end(Arcs arcs, int32_t entity) const {
    return std::binary_search(ends.begin() + arcs.begin, ends.begin() + arcs.end, entity);
  }

  int32_t num_entities, num_relations;  // the relations with their inverses
  std::vector<int64_t> offsets;         // an entity's arcs ascend by relation, and then by end
  std::vector<int32_t> relations, ends;
  std::vector<float> weights;  // or empty
};

}  // namespace pgl

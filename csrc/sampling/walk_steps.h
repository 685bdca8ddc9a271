// One step of a walk. The CPU's walkers and csrc/cuda/walks.cu both run this code, so a key gives
// the same walk on either.
#pragma once

#include "base/random.h"

namespace pgl {

// An entry of Walker's alias method, which alias.h builds.
struct AliasEntry {
  float keep;     // the chance of keeping this index; negative if all weights are zero
  int32_t other;  // the index taken otherwise
};

constexpr int kNumbersPerAliasDraw = 2;

PGL_HOST_DEVICE int64_t draw_alias(const AliasEntry* entries, int64_t count, Random& random) {
  const auto index = static_cast<int64_t>(random.below(count));
  const AliasEntry entry = entries[index];
  return random.unit() < entry.keep ? index : entry.other;
}

// One of `count` arcs from `first` on, or -1 if none has weight. No `alias` means equal weights.
PGL_HOST_DEVICE int64_t draw_arc(const AliasEntry* alias, int64_t first, int64_t count,
                                 Random& random) {
  if (count == 0) return -1;
  if (!alias) return first + static_cast<int64_t>(random.below(count));
  return alias[first].keep < 0 ? -1 : first + draw_alias(alias + first, count, random);
}

// DeepWalk's step, to a neighbour drawn by the weight of its arc.
struct FirstOrderStep {
  const int64_t* offsets;
  const int32_t* neighbors;
  const AliasEntry* alias;  // an entry for each arc, or null on an unweighted graph

  PGL_HOST_DEVICE int64_t degree(int32_t node) const { return offsets[node + 1] - offsets[node]; }

  // Both return -1 at a sink.
  PGL_HOST_DEVICE int64_t choose_arc(int32_t at, Random& random) const {
    return draw_arc(alias, offsets[at], degree(at), random);
  }
  PGL_HOST_DEVICE int32_t next(int32_t at, Random& random) const {
    const int64_t arc = choose_arc(at, random);
    return arc < 0 ? -1 : neighbors[arc];
  }
};

// node2vec's step, exact and without transition tables. A walk that came from t weighs the arc to x
// by 1 / p if x is t ("back"), by 1 if t has an arc to x ("near"), and by 1 / q otherwise ("far").
struct SecondOrderStep {
  FirstOrderStep graph;  // which also proposes the candidates
  const float* weights;  // by arc, or null
  const double* totals;  // each node's summed weight, if there are weights
  double back_factor, far_factor;

  // The next node, or -1 at a sink. This is rejection sampling under a flat ceiling. The part of
  // the way back that rises above the ceiling is drawn apart, so a small p rejects nothing.
  PGL_HOST_DEVICE int32_t next(int32_t from, int32_t at, Random& random) const {
    if (total(at) == 0) return -1;
    const double ceiling = far_factor > 1 ? far_factor : 1, floor = far_factor < 1 ? far_factor : 1;
    const double excess =
        back_factor > ceiling ? (back_factor - ceiling) * weight(find_arc(at, from)) : 0;
    // Failed trials say nothing about the outcome, so giving up is exact. It happens once they
    // have cost about as much as the sums will.
    const int64_t trials = kFewestTrials + graph.degree(of_lower_degree(from, at));
    for (int64_t trial = 0; trial < trials; ++trial) {
      if (excess > 0 && fine_unit(random) * (excess + ceiling * total(at)) < excess) return from;
      const int32_t node = graph.neighbors[graph.choose_arc(at, random)];
      const double height = fine_unit(random) * ceiling;
      if (node == from) {
        if (height < back_factor) return node;
      } else if (height < floor || height < (find_arc(from, node) >= 0 ? 1.0 : far_factor)) {
        return node;
      }
    }
    return next_by_sums(from, at, random);
  }

 private:
  static constexpr int64_t kFewestTrials = 16;

  // Uniform on [0, 1), and fine enough for extreme p and q.
  PGL_HOST_DEVICE static double fine_unit(Random& random) {
    return static_cast<int64_t>(random.next() >> 11) * 0x1p-53;
  }

  PGL_HOST_DEVICE double weight(int64_t arc) const {
    return arc < 0 ? 0 : weights ? weights[arc] : 1;
  }
  PGL_HOST_DEVICE double total(int32_t node) const {
    return weights ? totals[node] : graph.degree(node);
  }
  PGL_HOST_DEVICE int32_t of_lower_degree(int32_t from, int32_t at) const {
    return graph.degree(at) <= graph.degree(from) ? at : from;
  }

  // -1 if there is none.
  PGL_HOST_DEVICE int64_t find_arc(int32_t source, int32_t target) const {
    int64_t arc = graph.offsets[source], count = graph.degree(source);
    if (count == 0) return -1;
    // No branch depends on the data, since it would be mispredicted half of the time.
    for (; count > 1; count -= count / 2) {
      arc += graph.neighbors[arc + count / 2] <= target ? count / 2 : 0;
    }
    return graph.neighbors[arc] == target ? arc : -1;
  }

  // Calls visit(arc) for each arc of `at` that leads to a near node, until it returns true.
  template <class Visit>
  PGL_HOST_DEVICE void each_near(int32_t from, int32_t at, Visit visit) const {
    const int32_t shorter = of_lower_degree(from, at), longer = shorter == at ? from : at;
    for (int64_t arc = graph.offsets[shorter]; arc < graph.offsets[shorter + 1]; ++arc) {
      if (graph.neighbors[arc] == from) continue;
      const int64_t twin = find_arc(longer, graph.neighbors[arc]);
      if (twin >= 0 && visit(shorter == at ? arc : twin)) return;
    }
  }

  // Picks back, near or far by their summed weights, at the cost of the smaller of the two degrees.
  PGL_HOST_DEVICE int32_t next_by_sums(int32_t from, int32_t at, Random& random) const {
    double near = 0;
    each_near(from, at, [&](int64_t arc) { return near += weight(arc), false; });
    const double returning = weight(find_arc(at, from)), back = returning * back_factor;
    const double rest = total(at) - near - returning, far = (rest > 0 ? rest : 0) * far_factor;
    if (fine_unit(random) * (back + near + far) < far) {
      // `far` may be no more than an error of rounding.
      if (const int32_t node = draw_far(from, at, random); node >= 0) return node;
    }
    double left = fine_unit(random) * (back + near) - back;
    int32_t node = from;
    if (left < 0) return node;
    each_near(from, at, [&](int64_t arc) {
      if (weight(arc) > 0) node = graph.neighbors[arc];
      return (left -= weight(arc)) < 0;
    });
    return node;
  }

  // A far neighbour by weight, or -1 if those have none.
  PGL_HOST_DEVICE int32_t draw_far(int32_t from, int32_t at, Random& random) const {
    const auto is_far = [&](int32_t node) { return node != from && find_arc(from, node) < 0; };
    for (int64_t trial = 0; trial < graph.degree(at); ++trial) {
      const int32_t node = graph.neighbors[graph.choose_arc(at, random)];
      if (is_far(node)) return node;
    }
    int32_t node = -1;
    double seen = 0;
    for (int64_t arc = graph.offsets[at]; arc < graph.offsets[at + 1]; ++arc) {
      if (!is_far(graph.neighbors[arc])) continue;
      seen += weight(arc);
      if (fine_unit(random) * seen < weight(arc)) node = graph.neighbors[arc];
    }
    return node;
  }
};

}  // namespace pgl

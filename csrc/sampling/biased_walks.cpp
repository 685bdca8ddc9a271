#include "sampling/biased_walks.h"

#include <algorithm>
#include <numeric>

#include "sampling/walk_groups.h"

namespace pgl {

constexpr int64_t kFewestTrials = 16;

// Uniform on [0, 1), and fine enough for extreme p and q.
static double fine_unit(Random& random) {
  return static_cast<int64_t>(random.next() >> 11) * 0x1p-53;
}

BiasedWalker::BiasedWalker(const CsrView& graph, double p, double q, int threads)
    : graph_(graph), proposals_(graph, threads), back_(1 / p), far_(1 / q) {
  if (!(p >= 1e-9 && p <= 1e9 && q >= 1e-9 && q <= 1e9)) {
    throw std::invalid_argument("p and q must be between 1e-9 and 1e9");
  }
  if (!graph.weights) return;
  totals_.resize(graph.nodes);
  for (int64_t node = 0; node < graph.nodes; ++node) {
    totals_[node] = std::accumulate(graph.weights + graph.offsets[node],
                                    graph.weights + graph.offsets[node + 1], 0.0);
  }
}

int64_t BiasedWalker::find_arc(int32_t source, int32_t target) const {
  int64_t arc = graph_.offsets[source], count = graph_.degree(source);
  if (count == 0) return -1;
  // No branch depends on the data, since it would be mispredicted half of the time.
  for (; count > 1; count -= count / 2)
    arc += graph_.neighbors[arc + count / 2] <= target ? count / 2 : 0;
  return graph_.neighbors[arc] == target ? arc : -1;
}

template <class Visit>
void BiasedWalker::each_near(int32_t from, int32_t at, Visit visit) const {
  const bool own_list = graph_.degree(at) <= graph_.degree(from);
  const int32_t shorter = own_list ? at : from, longer = own_list ? from : at;
  for (int64_t arc = graph_.offsets[shorter]; arc < graph_.offsets[shorter + 1]; ++arc) {
    if (graph_.neighbors[arc] == from) continue;
    const int64_t twin = find_arc(longer, graph_.neighbors[arc]);
    if (twin >= 0 && visit(own_list ? arc : twin)) return;
  }
}

// Rejection sampling under a flat ceiling. The part of the way back that rises above it is drawn
// apart, so a small p rejects nothing.
int32_t BiasedWalker::step(int32_t from, int32_t at, Random& random) const {
  if (total(at) == 0) return -1;
  const double ceiling = std::max(1.0, far_), floor = std::min(1.0, far_);
  const double excess = back_ > ceiling ? (back_ - ceiling) * weight(find_arc(at, from)) : 0;
  // Failed trials say nothing about the outcome, so giving up is exact. It happens once they have
  // cost about as much as the sums will.
  const int64_t trials = kFewestTrials + std::min(graph_.degree(from), graph_.degree(at));
  for (int64_t trial = 0; trial < trials; ++trial) {
    if (excess > 0 && fine_unit(random) * (excess + ceiling * total(at)) < excess) return from;
    const int32_t next = graph_.neighbors[proposals_.choose_arc(at, random)];
    const double height = fine_unit(random) * ceiling;
    if (next == from) {
      if (height < back_) return next;
    } else if (height < floor || height < (find_arc(from, next) >= 0 ? 1.0 : far_)) {
      return next;
    }
  }
  return step_by_sums(from, at, random);
}

// Picks back, near or far by their summed weights, at the cost of the smaller of the two degrees.
int32_t BiasedWalker::step_by_sums(int32_t from, int32_t at, Random& random) const {
  double near = 0;
  each_near(from, at, [&](int64_t arc) { return near += weight(arc), false; });
  const double returning = weight(find_arc(at, from)), back = returning * back_;
  const double far = std::max(0.0, total(at) - near - returning) * far_;
  if (fine_unit(random) * (back + near + far) < far) {
    // `far` may be no more than an error of rounding.
    if (const int32_t next = draw_far(from, at, random); next >= 0) return next;
  }
  double left = fine_unit(random) * (back + near) - back;
  int32_t next = from;
  if (left < 0) return next;
  each_near(from, at, [&](int64_t arc) {
    if (weight(arc) > 0) next = graph_.neighbors[arc];
    return (left -= weight(arc)) < 0;
  });
  return next;
}

int32_t BiasedWalker::draw_far(int32_t from, int32_t at, Random& random) const {
  const auto is_far = [&](int32_t node) { return node != from && find_arc(from, node) < 0; };
  for (int64_t trial = 0; trial < graph_.degree(at); ++trial) {
    const int32_t next = graph_.neighbors[proposals_.choose_arc(at, random)];
    if (is_far(next)) return next;
  }
  int32_t next = -1;
  double seen = 0;
  for (int64_t arc = graph_.offsets[at]; arc < graph_.offsets[at + 1]; ++arc) {
    if (!is_far(graph_.neighbors[arc])) continue;
    seen += weight(arc);
    if (fine_unit(random) * seen < weight(arc)) next = graph_.neighbors[arc];
  }
  return next;
}

void BiasedWalker::walk(const WalkJob& job, int threads) const {
  walk_in_groups(graph_, job, threads, [&](const int32_t* walk, int position, Random& random) {
    if (position > 1) return step(walk[position - 2], walk[position - 1], random);
    const int64_t arc = proposals_.choose_arc(walk[0], random);
    return arc < 0 ? -1 : graph_.neighbors[arc];
  });
}

}  // namespace pgl

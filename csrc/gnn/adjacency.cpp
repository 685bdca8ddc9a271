#include "gnn/adjacency.h"

#include <algorithm>
#include <numeric>

namespace pgl {

Adjacency::Adjacency(Array<int64_t> offsets, Array<int32_t> sources,
                     std::optional<Array<float>> weights, int64_t num_sources)
    : num_sources(num_sources),
      offsets_(std::move(offsets)),
      sources_(std::move(sources)),
      weights_(std::move(weights)) {
  require_shape(offsets_, {kAnySize}, "offsets");
  require_shape(sources_, {kAnySize}, "sources");
  if (weights_) require_shape(*weights_, {sources_.size()}, "weights");
  require(num_sources >= 0 && num_sources <= INT32_MAX && offsets_.size() <= INT32_MAX,
          "the sources and the destinations must be numbered by int32");
  arcs = {offsets_.data(), sources_.data(), weights_ ? weights_->data() : nullptr,
          offsets_.size() - 1, sources_.size()};
  require(arcs.destinations >= 0 && arcs.offsets[0] == 0 &&
              arcs.offsets[arcs.destinations] == arcs.count &&
              std::is_sorted(arcs.offsets, arcs.offsets + arcs.destinations + 1),
          "offsets must rise from 0 to the number of arcs");
  require_range(sources_, 0, num_sources, "sources");
}

std::pair<Adjacency, std::optional<Array<int64_t>>> Adjacency::reversed(bool with_order) const {
  Array<int64_t> offsets(num_sources + 1);
  Array<int32_t> ends(arcs.count);
  auto weights = arcs.weights ? std::optional(Array<float>(arcs.count)) : std::nullopt;
  auto order = with_order ? std::optional(Array<int64_t>(arcs.count)) : std::nullopt;
  int64_t *starts = offsets.mutable_data(), *places = order ? order->mutable_data() : nullptr;
  int32_t* new_ends = ends.mutable_data();
  float* new_weights = weights ? weights->mutable_data() : nullptr;
  {
    py::gil_scoped_release unlocked;
    std::fill(starts, starts + num_sources + 1, 0);
    for (int64_t arc = 0; arc < arcs.count; ++arc) ++starts[arcs.sources[arc]];
    std::partial_sum(starts, starts + num_sources + 1, starts);
    // Each source's run is filled from its end, which leaves `starts` at its beginning.
    for (int64_t row = arcs.destinations - 1; row >= 0; --row) {
      for (int64_t arc = arcs.offsets[row + 1] - 1; arc >= arcs.offsets[row]; --arc) {
        const int64_t place = --starts[arcs.sources[arc]];
        new_ends[place] = static_cast<int32_t>(row);
        if (new_weights) new_weights[place] = arcs.weights[arc];
        if (places) places[place] = arc;
      }
    }
  }
  return {Adjacency(offsets, ends, weights, arcs.destinations), order};
}

py::tuple Adjacency::restricted(const Array<int32_t>& numbers, float outer_factor) const {
  require_shape(numbers, {num_sources}, "numbers");
  require(arcs.destinations <= num_sources, "every destination must be a source");
  const int32_t* number = numbers.data();
  const int64_t rows =
      std::count_if(number, number + arcs.destinations, [](int32_t n) { return n >= 0; });
  Array<int64_t> offsets(rows + 1);
  int64_t* starts = offsets.mutable_data();
  // Calls visit(arc, place) for every arc of a chosen row. An arc that is left out is visited with
  // the next one's place, which is cheaper than a branch that cannot be predicted.
  const auto each_arc = [&](auto visit) {
    py::gil_scoped_release unlocked;
    int64_t place = starts[0] = 0;
    for (int64_t row = 0, kept = 0; row < arcs.destinations; ++row) {
      if (number[row] < 0) continue;
      for (int64_t arc = arcs.offsets[row]; arc < arcs.offsets[row + 1]; ++arc) {
        visit(arc, place);
        place += number[arcs.sources[arc]] >= 0;
      }
      starts[++kept] = place;
    }
    return place;
  };
  const int64_t count = each_arc([](int64_t, int64_t) {});
  Array<int32_t> sources(count);
  auto weights =
      arcs.weights || outer_factor != 1 ? std::optional(Array<float>(count)) : std::nullopt;
  int32_t* new_sources = sources.mutable_data();
  float* new_weights = weights ? weights->mutable_data() : nullptr;
  const float factors[] = {1, outer_factor};
  each_arc([&](int64_t arc, int64_t place) {
    if (place == count) return;
    const int32_t source = arcs.sources[arc];
    new_sources[place] = number[source];
    if (new_weights) new_weights[place] = arcs.weight(arc) * factors[source >= arcs.destinations];
  });
  return py::make_tuple(offsets, sources, weights);
}

Array<float> Adjacency::totals() const {
  Array<float> result(arcs.destinations);
  float* totals = result.mutable_data();
  for (int64_t row = 0; row < arcs.destinations; ++row) {
    const int64_t first = arcs.offsets[row], stop = arcs.offsets[row + 1];
    totals[row] = static_cast<float>(
        arcs.weights ? std::accumulate(arcs.weights + first, arcs.weights + stop, 0.0)
                     : static_cast<double>(stop - first));
  }
  return result;
}

}  // namespace pgl

#include "base/binding.h"
#include "base/row_index.h"
#include "neighbors/pair_loss.h"
#include "neighbors/sample.h"

using namespace pgl;

namespace {

using Weights = std::optional<Array<float>>;
constexpr int64_t kRowsEnd = INT32_MAX;

void require_offsets(const Array<int64_t>& offsets, int64_t arcs) {
  require_shape(offsets, {kAnySize}, "offsets");
  const int64_t* values = offsets.data();
  const int64_t lists = offsets.size() - 1;
  bool ordered = lists >= 0 && values[0] == 0 && values[lists] == arcs;
  for (int64_t i = 0; i < lists; ++i) ordered &= values[i] <= values[i + 1];
  require(ordered, "offsets must rise from 0 to the number of arcs");
}

// The lists may be those of one part, so a neighbour may be any row of the whole graph.
class Sampler {
 public:
  Sampler(Array<int64_t> offsets, Array<int32_t> neighbors, Weights weights)
      : offsets_(std::move(offsets)),
        neighbors_(std::move(neighbors)),
        weights_(std::move(weights)) {
    require_shape(neighbors_, {kAnySize}, "neighbors");
    require_offsets(offsets_, neighbors_.size());
    if (weights_) require_shape(*weights_, {neighbors_.size()}, "weights");
    graph_ = {offsets_.data(), neighbors_.data(), weights_ ? weights_->data() : nullptr,
              offsets_.size() - 1, neighbors_.size()};
  }

  py::tuple sample(const Array<int32_t>& lists, const Array<int32_t>& items, int64_t fan_out,
                   uint64_t key, int threads) const {
    require(threads > 0, "threads must be positive");
    require_shape(lists, {kAnySize}, "lists");
    require_shape(items, {lists.size()}, "items");
    require_range(lists, 0, graph_.nodes, "lists");
    const int64_t count = lists.size();
    Array<int64_t> offsets(count + 1);
    Array<float> scale(count);
    int64_t* ends = offsets.mutable_data();
    float* scales = scale.mutable_data();
    ends[0] = 0;
    for (int64_t i = 0; i < count; ++i) {
      const int64_t degree = graph_.degree(lists.data()[i]);
      const int64_t wanted = fan_out < 0 ? degree : std::min(degree, fan_out);
      ends[i + 1] = ends[i] + wanted;
      scales[i] = wanted ? static_cast<float>(degree) / static_cast<float>(wanted) : 1.0f;
    }
    Array<int32_t> sources(ends[count]);
    Weights weights;
    if (weights_) weights.emplace(ends[count]);
    const HopJob job{lists.data(),
                     items.data(),
                     count,
                     key,
                     ends,
                     sources.mutable_data(),
                     weights ? weights->mutable_data() : nullptr};
    {
      py::gil_scoped_release unlocked;
      sample_hop(graph_, job, threads);
    }
    return py::make_tuple(offsets, sources, weights, scale);
  }

 private:
  Array<int64_t> offsets_;
  Array<int32_t> neighbors_;
  Weights weights_;
  CsrView graph_;
};

py::tuple number_rows(const Array<int32_t>& first, const Array<int32_t>& rest, int64_t nodes) {
  require_shape(first, {kAnySize}, "first");
  require_shape(rest, {kAnySize}, "rest");
  require(nodes >= 0, "nodes must not be negative");
  require_range(first, 0, nodes, "first");
  require_range(rest, 0, nodes, "rest");
  Array<int32_t> numbers(rest.size());
  int32_t* out = numbers.mutable_data();
  const int32_t *given = first.data(), *rows = rest.data();
  const int64_t givens = first.size(), count = rest.size();
  RowIndex index;
  {
    py::gil_scoped_release unlocked;
    index.reset(std::min(givens + count, nodes));
    for (int64_t i = 0; i < givens; ++i) index.slot_of(given[i]);
    require(index.size() == givens, "the first rows must be distinct");
    for (int64_t i = 0; i < count; ++i) out[i] = index.slot_of(rows[i]);
  }
  return py::make_tuple(Array<int32_t>(index.size(), index.rows().data()), numbers);
}

void bound_drop_pairs(Array<int64_t> offsets, Array<int32_t> sources, Weights weights,
                      const Array<int32_t>& rows, const Array<int32_t>& pairs) {
  require_shape(sources, {kAnySize}, "sources");
  require_offsets(offsets, sources.size());
  if (weights) require_shape(*weights, {sources.size()}, "weights");
  require_shape(rows, {offsets.size() - 1}, "rows");
  require_shape(pairs, {2, kAnySize}, "pairs");
  require_range(pairs, 0, kRowsEnd, "pairs");
  const Arcs arcs{offsets.mutable_data(), sources.mutable_data(),
                  weights ? weights->mutable_data() : nullptr, rows.size()};
  const int64_t count = pairs.shape(1);
  py::gil_scoped_release unlocked;
  drop_pairs(arcs, rows.data(), pairs.data(), pairs.data() + count, count);
}

Array<int64_t> bound_shuffled(int64_t size, int64_t start, int64_t stop, uint64_t key) {
  require(0 <= start && start <= stop && stop <= size && size <= int64_t{1} << 62,
          "start and stop must lie in order within size");
  Array<int64_t> out(stop - start);
  shuffled(size, start, stop - start, key, out.mutable_data());
  return out;
}

py::tuple bound_pair_loss(const Array<float>& vectors, const Array<int32_t>& sources,
                          const Array<int32_t>& others, float scale) {
  require_shape(vectors, {kAnySize, kAnySize}, "vectors");
  require_shape(sources, {kAnySize}, "sources");
  require_shape(others, {sources.size(), kAnySize}, "others");
  const int64_t rows = vectors.shape(0), width = vectors.shape(1);
  require_range(sources, 0, rows, "sources");
  require_range(others, 0, rows, "others");
  Array<float> gradient({rows, width});
  const PairJob job{
      vectors.data(),  sources.data(), others.data(),          rows, width, sources.size(),
      others.shape(1), scale,          gradient.mutable_data()};
  PairTotals totals;
  {
    py::gil_scoped_release unlocked;
    totals = pair_loss(job);
  }
  return py::make_tuple(totals.loss, totals.hits, gradient);
}

}  // namespace

PYBIND11_MODULE(neighbors, module) {
  py::class_<Sampler>(module, "Sampler")
      .def(py::init<Array<int64_t>, Array<int32_t>, Weights>())
      .def("sample", &Sampler::sample);
  module.def("number_rows", &number_rows);
  module.def("drop_pairs", &bound_drop_pairs, py::arg("offsets").noconvert(),
             py::arg("sources").noconvert(), py::arg("weights").noconvert(), py::arg("rows"),
             py::arg("pairs"));
  module.def("pair_loss", &bound_pair_loss);
  module.def("shuffled", &bound_shuffled);
}

#include <array>

#include "base/aligned.h"
#include "base/parallel.h"
#include "gnn/adjacency.h"
#include "gnn/arguments.h"

namespace pgl {
namespace {

constexpr int64_t kRowGrain = 256;

// Results do not depend on the number of threads: a sum over rows is cut into pieces by its size
// alone, and the pieces are added in order.
class Kernels {
 public:
  Kernels(const std::string& simd_path, int threads)
      : math_(gnn_kernels(simd_path)), threads_(threads) {
    require(threads >= 1, "threads must be at least 1");
  }

  void sum(const Adjacency& adjacency, const py::array& x, const Maybe<Array<int32_t>>& x_rows,
           const Maybe<Array<float>>& source_factor, const Maybe<Array<float>>& destination_factor,
           const Maybe<Array<float>>& self_factor, const Maybe<py::array>& addend,
           const Maybe<py::array>& own, const py::array& out) const {
    const int64_t sources = adjacency.num_sources, rows = adjacency.arcs.destinations;
    Sum job{};
    job.arcs = adjacency.arcs;
    job.x = input(x, x_rows ? kAnySize : sources, kAnySize, "x");
    job.x_rows = vector_or_null(x_rows, sources, "x_rows");
    if (x_rows) require_range(*x_rows, 0, job.x.rows, "x_rows");
    job.source_factor = vector_or_null(source_factor, sources, "source_factor");
    job.destination_factor = vector_or_null(destination_factor, rows, "destination_factor");
    job.self_factor = vector_or_null(self_factor, std::min(rows, sources), "self_factor");
    job.selves = self_factor ? self_factor->size() : 0;
    if (addend) job.addend = input(*addend, kAnySize, job.x.columns, "addend");
    require(!own || rows <= sources, "every destination must be a source");
    if (own) job.own = output(*own, rows, job.x.columns, "own");
    job.out = output(out, rows, job.x.columns, "out");
    each(rows, 64, [&](int64_t begin, int64_t end) { math_.sum(job, begin, end); });
  }

  Array<int32_t> maximum(const Adjacency& adjacency, const py::array& x,
                         const py::array& out) const {
    const Matrix in = input(x, adjacency.num_sources, kAnySize, "x");
    const Matrix top = output(out, adjacency.arcs.destinations, in.columns, "out");
    Array<int32_t> winners({top.rows, top.columns});
    int32_t* places = winners.mutable_data();
    each(top.rows, 64, [&](int64_t begin, int64_t end) {
      math_.maximum(adjacency.arcs, in, top, places, begin, end);
    });
    return winners;
  }

  void maximum_back(const Adjacency& adjacency, const Array<int32_t>& winners,
                    const py::array& gradient, const py::array& out) const {
    const Arcs& arcs = adjacency.arcs;
    const Matrix g = input(gradient, arcs.destinations, kAnySize, "gradient");
    const Matrix to = output(out, adjacency.num_sources, g.columns, "out");
    require_shape(winners, {g.rows, g.columns}, "winners");
    const int32_t* places = winners.data();
    each(g.columns, 2 * kMaxLanes, [&](int64_t begin, int64_t end) {
      for (int64_t row = 0; row < to.rows; ++row)
        std::fill(to.row(row) + begin, to.row(row) + end, 0.0f);
      for (int64_t row = 0; row < g.rows; ++row) {
        for (int64_t at = begin; at < end; ++at) {
          const int64_t place = places[row * g.columns + at], arc = arcs.offsets[row] + place;
          if (arc >= arcs.offsets[row + 1])
            throw std::out_of_range("a winner is not an arc of its row");
          if (place >= 0) to.row(arcs.sources[arc])[at] += arcs.weight(arc) * g.row(row)[at];
        }
      }
    });
  }

  void summarize(const Array<int64_t>& offsets, const Array<float>& weights, float decay,
                 float epsilon, const py::array& x, const py::array& out) const {
    const Summary job = summary(offsets, weights, decay, epsilon, x, out);
    each(job.out.rows, 32, [&](int64_t begin, int64_t end) { math_.summarize(job, begin, end); });
  }

  void summarize_back(const Array<int64_t>& offsets, const Array<float>& weights, float decay,
                      float epsilon, const py::array& x, const py::array& out,
                      const py::array& gradient, const py::array& to_x) const {
    const Summary job = summary(offsets, weights, decay, epsilon, x, out);
    const Matrix g = input(gradient, job.out.rows, job.out.columns, "gradient");
    const Matrix to = output(to_x, job.x.rows, job.x.columns, "to_x");
    each(g.rows, 32,
         [&](int64_t begin, int64_t end) { math_.summarize_back(job, g, to, begin, end); });
  }

  void product(const py::array& a, const py::array& b, bool transposed,
               const Maybe<py::array>& addend, const Maybe<Array<float>>& bias, bool relu,
               const DropoutArgument& dropout, const py::array& out) const {
    Product job{};
    job.a = input(a, kAnySize, kAnySize, "a");
    const int64_t rows = job.a.rows, depth = job.a.columns;
    const Matrix small =
        transposed ? input(b, kAnySize, depth, "b") : input(b, depth, kAnySize, "b");
    const int64_t columns = transposed ? small.rows : small.columns;
    if (addend) job.addend = input(*addend, rows, columns, "addend");
    job.out = output(out, rows, columns, "out");
    job.activation = {vector_or_null(bias, columns, "bias"), relu, dropout_of(dropout, rows)};
    AlignedFloats panels;
    job.b = pack_panels(small, transposed, panels);
    each(rows, 96, [&](int64_t begin, int64_t end) { math_.product(job, begin, end); });
  }

  void outer_sum(const py::array& a, const py::array& b, const py::array& out) const {
    const Matrix left = input(a, kAnySize, kAnySize, "a"),
                 right = input(b, left.rows, kAnySize, "b");
    const Matrix result = output(out, left.columns, right.columns, "out");
    total(left.rows, result, [&](Matrix part, int64_t begin, int64_t end) {
      AlignedFloats scratch;
      math_.outer_sum(left, right, part, scratch.reserve(kOuterRows * math_.panel), begin, end);
    });
  }

  void activate(const py::array& x, const Maybe<Array<float>>& bias, bool relu,
                const DropoutArgument& dropout, const py::array& out) const {
    const Matrix in = input(x, kAnySize, kAnySize, "x"),
                 to = output(out, in.rows, in.columns, "out");
    const Activation activation{vector_or_null(bias, in.columns, "bias"), relu,
                                dropout_of(dropout, in.rows)};
    each(in.rows, kRowGrain,
         [&](int64_t begin, int64_t end) { math_.activate(activation, in, to, begin, end); });
  }

  void drop_each(const Array<float>& x, const DropoutArgument& dropout, Array<float>& out) const {
    require(dropout && out.size() == x.size(),
            "drop_each needs a dropout, and room for each value");
    math_.drop_each(dropout_of(dropout, x.size()), x.data(), out.mutable_data(), x.size());
  }

  void gate(const py::array& gradient, const py::array& result, float scale, const py::array& out,
            const py::array& sums) const {
    const Matrix g = input(gradient, kAnySize, kAnySize, "gradient");
    const Matrix y = input(result, g.rows, g.columns, "result"),
                 to = output(out, g.rows, g.columns, "out");
    total(g.rows, output(sums, 1, g.columns, "sums"), [&](Matrix part, int64_t begin, int64_t end) {
      math_.gate(g, y, scale, to, part.data, begin, end);
    });
  }

  void column_sums(const py::array& x, const py::array& sums) const {
    const Matrix in = input(x, kAnySize, kAnySize, "x");
    total(in.rows, output(sums, 1, in.columns, "sums"),
          [&](Matrix part, int64_t begin, int64_t end) {
            math_.gate(in, {}, 1, {}, part.data, begin, end);
          });
  }

  void attend(const Adjacency& adjacency, const py::array& values, const py::array& scores,
              const py::array& shares, const DropoutArgument& dropout, const py::array& out) const {
    const Attention job = attention(adjacency, values, scores, shares, dropout);
    const Matrix to = output(out, job.arcs.destinations, job.values.columns, "out");
    each(to.rows, 64, [&](int64_t begin, int64_t end) { math_.attend(job, to, begin, end); });
  }

  void attend_back(const Adjacency& adjacency, const py::array& values, const py::array& scores,
                   const py::array& shares, const DropoutArgument& dropout,
                   const Adjacency& reversed, const Array<int64_t>& order,
                   const py::array& gradient, const py::array& to_values,
                   const py::array& to_scores) const {
    const Attention job = attention(adjacency, values, scores, shares, dropout);
    const int64_t sources = job.values.rows, arcs = job.arcs.count;
    require(reversed.arcs.destinations == sources &&
                reversed.num_sources == job.arcs.destinations && reversed.arcs.count == arcs,
            "reversed does not match the arcs");
    require_shape(order, {arcs}, "order");
    require_range(order, 0, arcs, "order");
    Array<float> logits({arcs, int64_t{job.heads}});
    const AttentionGradient back{
        input(gradient, job.arcs.destinations, job.values.columns, "gradient"),
        output(to_values, sources, job.values.columns, "to_values"),
        output(to_scores, sources, job.scores.columns, "to_scores"),
        output(logits, arcs, job.heads, "logits")};
    each(job.arcs.destinations, 64,
         [&](int64_t begin, int64_t end) { math_.attend_to_logits(job, back, begin, end); });
    each(sources, 64, [&](int64_t begin, int64_t end) {
      math_.attend_to_sources(job, back, reversed.arcs, order.data(), begin, end);
    });
  }

  void normalize(const py::array& x, const Array<float>& gain, const py::array& normal,
                 Array<float>& inverse_std, const py::array& out) const {
    const Matrix in = input(x, kAnySize, kAnySize, "x"),
                 to = output(out, in.rows, in.columns, "out");
    const LayerNorm norm = layer_norm(in, gain, normal, inverse_std);
    each(in.rows, kRowGrain,
         [&](int64_t begin, int64_t end) { math_.normalize(norm, in, to, begin, end); });
  }

  void normalize_back(const py::array& gradient, const Array<float>& gain, const py::array& normal,
                      Array<float>& inverse_std, const py::array& out,
                      const py::array& to_gain) const {
    const Matrix g = input(gradient, kAnySize, kAnySize, "gradient"),
                 to = output(out, g.rows, g.columns, "out");
    const LayerNorm norm = layer_norm(g, gain, normal, inverse_std);
    total(g.rows, output(to_gain, 1, g.columns, "to_gain"),
          [&](Matrix part, int64_t begin, int64_t end) {
            math_.normalize_back(norm, g, to, part.data, begin, end);
          });
  }

  std::array<double, 2> cross_entropy(const py::array& logits, const Array<int32_t>& labels,
                                      float scale, const py::array& gradient) const {
    const Matrix x = input(logits, kAnySize, kAnySize, "logits"),
                 g = output(gradient, x.rows, x.columns, "gradient");
    require_shape(labels, {x.rows}, "labels");
    require_range(labels, -1, x.columns, "labels");
    constexpr int64_t kRows = 1024;
    std::vector<std::array<double, 2>> parts(x.rows / kRows + 1);
    each(x.rows, kRows, [&](int64_t begin, int64_t end) {
      std::array<double, 2> part{};
      math_.cross_entropy(x, labels.data(), scale, g, part.data(), begin, end);
      parts[begin / kRows] = part;
    });
    std::array<double, 2> totals{};
    for (const auto& part : parts) totals[0] += part[0], totals[1] += part[1];
    return totals;
  }

  void adam(const std::array<float, 7>& step, const Array<float>& gradient, Array<float>& value,
            Array<float>& mean, Array<float>& square) const {
    const int64_t count = gradient.size();
    require(value.size() == count && mean.size() == count && square.size() == count,
            "the sizes differ");
    math_.adam({step[0], step[1], step[2], step[3], step[4], step[5], step[6]}, gradient.data(),
               value.mutable_data(), mean.mutable_data(), square.mutable_data(), count);
  }

 private:
  template <class Body>
  void each(int64_t count, int64_t grain, Body body) const {
    py::gil_scoped_release unlocked;
    parallel_for(count, grain, threads_,
                 [&](int64_t begin, int64_t end, int) { body(begin, end); });
  }

  // Calls body(part, begin, end) to add runs of rows to zeroed parts, and sums those into `result`.
  template <class Body>
  void total(int64_t rows, Matrix result, Body body) const {
    constexpr int64_t kMostParts = 32, kFewestRows = 6 * kOuterRows;
    const int64_t grain = std::max(kFewestRows, round_up(rows / kMostParts + 1, kOuterRows));
    const int64_t stride = round_up(result.columns, kMaxLanes), size = result.rows * stride;
    std::vector<AlignedFloats> parts((rows + grain - 1) / grain);
    each(rows, grain, [&](int64_t begin, int64_t end) {
      body(Matrix{parts[begin / grain].reserve(size), result.rows, result.columns, stride}, begin,
           end);
    });
    each(result.rows, 64, [&](int64_t begin, int64_t end) {
      for (int64_t row = begin; row < end; ++row) {
        float* to = result.row(row);
        std::fill(to, to + result.columns, 0.0f);
        for (const auto& part : parts) {
          for (int64_t at = 0; at < result.columns; ++at) to[at] += part.data()[row * stride + at];
        }
      }
    });
  }

  // Runs of `panel` columns, one after another, each padded with zeros and stored row by row.
  const float* pack_panels(Matrix b, bool transposed, AlignedFloats& storage) const {
    const int64_t depth = transposed ? b.columns : b.rows,
                  columns = transposed ? b.rows : b.columns;
    float* panels = storage.reserve(depth * round_up(columns, math_.panel));
    for (int64_t first = 0; first < columns; first += math_.panel) {
      const int64_t count = std::min<int64_t>(math_.panel, columns - first);
      for (int64_t step = 0; step < depth; ++step) {
        float* to = panels + first * depth + step * math_.panel;
        for (int64_t at = 0; at < count; ++at)
          to[at] = transposed ? b.row(first + at)[step] : b.row(step)[first + at];
      }
    }
    return panels;
  }

  static Attention attention(const Adjacency& adjacency, const py::array& values,
                             const py::array& scores, const py::array& shares,
                             const DropoutArgument& dropout) {
    const int64_t sources = adjacency.num_sources;
    const Matrix z = input(values, sources, kAnySize, "values");
    const Matrix softmax = output(shares, adjacency.arcs.count, kAnySize, "shares");
    const auto heads = static_cast<int>(softmax.columns);
    require(heads > 0 && z.columns % heads == 0, "the heads must divide the columns");
    require(adjacency.arcs.destinations <= sources, "every destination must be a source");
    return {adjacency.arcs,
            heads,
            z,
            input(scores, sources, 2 * heads, "scores"),
            softmax,
            dropout_of(dropout, sources)};
  }

  static Summary summary(const Array<int64_t>& offsets, const Array<float>& weights, float decay,
                         float epsilon, const py::array& x, const py::array& out) {
    require_shape(offsets, {kAnySize}, "offsets");
    require_shape(weights, {kAnySize}, "weights");
    const int64_t* ends = offsets.data();
    const int64_t runs = offsets.size() - 1;
    require(runs >= 0 && ends[0] == 0 && ends[runs] == weights.size() &&
                std::is_sorted(ends, ends + runs + 1),
            "offsets must rise from 0 to the number of rows");
    require(decay > 0 && decay < 1 && epsilon > 0, "decay or epsilon is out of range");
    const Matrix in = input(x, weights.size(), kAnySize, "x");
    const Matrix to = output(out, runs, kStatistics * in.columns, "out");
    return {ends, weights.data(), decay, epsilon, in, to};
  }

  static LayerNorm layer_norm(Matrix x, const Array<float>& gain, const py::array& normal,
                              Array<float>& inverse_std) {
    require_shape(gain, {x.columns}, "gain");
    require_shape(inverse_std, {x.rows}, "inverse_std");
    return {output(normal, x.rows, x.columns, "normal"), inverse_std.mutable_data(), gain.data()};
  }

  const GnnKernels& math_;
  const int threads_;
};

}  // namespace

PYBIND11_MODULE(gnn, module) {
  const auto any = [] { return py::arg(); };
  const auto written = [] { return py::arg().noconvert(); };
  py::class_<Adjacency>(module, "Adjacency")
      .def(py::init<Array<int64_t>, Array<int32_t>, Maybe<Array<float>>, int64_t>())
      .def("reversed", &Adjacency::reversed)
      .def("restricted", &Adjacency::restricted)
      .def("totals", &Adjacency::totals);
  py::class_<Kernels>(module, "Kernels")
      .def(py::init<std::string, int>())
      .def("sum", &Kernels::sum)
      .def("maximum", &Kernels::maximum)
      .def("maximum_back", &Kernels::maximum_back)
      .def("summarize", &Kernels::summarize)
      .def("summarize_back", &Kernels::summarize_back)
      .def("product", &Kernels::product)
      .def("outer_sum", &Kernels::outer_sum)
      .def("activate", &Kernels::activate)
      .def("drop_each", &Kernels::drop_each, any(), any(), written())
      .def("gate", &Kernels::gate)
      .def("column_sums", &Kernels::column_sums)
      .def("attend", &Kernels::attend)
      .def("attend_back", &Kernels::attend_back)
      .def("normalize", &Kernels::normalize, any(), any(), any(), written(), any())
      .def("normalize_back", &Kernels::normalize_back, any(), any(), any(), written(), any(), any())
      .def("cross_entropy", &Kernels::cross_entropy)
      .def("adam", &Kernels::adam, any(), any(), written(), written(), written());
}

}  // namespace pgl

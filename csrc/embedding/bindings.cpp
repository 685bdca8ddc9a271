#include <map>

#include "base/binding.h"
#include "embedding/initial_rows.h"
#include "embedding/tile_step.h"

using namespace pgl;

namespace {

// A table's values, followed by its optimizer state.
using TableArrays = std::vector<py::array>;
using RateScales = std::vector<std::optional<Array<float>>>;

void* writable(py::array& array, const char* type) {
  require(array.dtype().equal(py::dtype(type)) && array.flags() & py::array::c_style,
          std::string("an array of the tables must be contiguous ") + type);
  return array.mutable_data();
}

Model make_model(std::vector<TableArrays>& tables, std::vector<int> bounds, TileSize size,
                 const std::string& optimizer) {
  static const std::map<std::string, std::pair<Optimizer, size_t>> kinds{
      {"sgd", {Optimizer::kSgd, 1}},
      {"adagrad", {Optimizer::kAdagrad, 2}},
      {"adam", {Optimizer::kAdam, 3}}};
  require(kinds.count(optimizer), "unknown optimizer " + optimizer);
  require(tables.size() == 1 || tables.size() == 2, "there must be one table or two");
  require(
      bounds.size() > 1 && bounds[0] == 0 &&
          std::adjacent_find(bounds.begin(), bounds.end(), std::greater_equal<>()) == bounds.end(),
      "bounds must rise from 0");
  require(size.walk > 0 && size.walk <= 4096 && size.negatives >= 0 && size.negatives <= 4096,
          "a tile holds 1 to 4096 steps and up to 4096 negatives");
  Model model{};
  model.optimizer = kinds.at(optimizer).first;
  model.bounds = std::move(bounds);
  model.size = size;
  model.rows = kAnySize;
  const auto blocks = static_cast<int64_t>(model.bounds.size()) - 1;
  for (auto& arrays : tables) {
    require(arrays.size() == kinds.at(optimizer).second, "the state does not fit the optimizer");
    require_shape(arrays[0], {model.rows, model.width()}, "a table");
    model.rows = arrays[0].shape(0);
    model.half = tables[0][0].itemsize() == 2;
    Table table{writable(arrays[0], model.half ? "float16" : "float32"), {}, nullptr};
    for (size_t k = 1; k < arrays.size(); ++k) {
      require_shape(arrays[k],
                    {model.rows, model.optimizer == Optimizer::kAdam ? model.width() : blocks},
                    "optimizer state");
      table.states[k - 1] = static_cast<float*>(writable(arrays[k], "float32"));
    }
    model.tables.push_back(table);
  }
  return model;
}

class TileKernel {
 public:
  TileKernel(std::vector<TableArrays> tables, RateScales rate_scales, std::vector<int> bounds,
             int first_column, int walk, int negatives, const Array<float>& usual,
             const py::iterable& shapes, const std::string& optimizer, float step_cap,
             float free_mass, float beta1, float beta2, float epsilon, const std::string& simd,
             int threads)
      : tables_(std::move(tables)),
        rate_scales_(std::move(rate_scales)),
        model_(make_model(tables_, std::move(bounds), {walk, negatives}, optimizer)),
        step_(model_),
        threads_(threads) {
    require(threads > 0, "threads must be positive");
    require(rate_scales_.size() == tables_.size(), "rate_scales needs an entry for each table");
    for (size_t table = 0; table < rate_scales_.size(); ++table) {
      if (!rate_scales_[table]) continue;
      require_shape(*rate_scales_[table], {model_.rows}, "rate_scales");
      model_.tables[table].rate_scales = rate_scales_[table]->data();
    }
    model_.first_column = first_column;
    model_.step_cap = step_cap;
    model_.free_mass = free_mass;
    model_.beta1 = beta1;
    model_.beta2 = beta2;
    model_.epsilon = epsilon;
    model_.math = &tile_math(simd);
    require_shape(usual, {walk, walk + negatives}, "the usual shape's weights");
    model_.size.shift = best_shift(usual.data(), model_.size);
    for (const auto item : shapes) {
      const auto dense = item.cast<Array<float>>();
      require_shape(dense, {walk, walk + negatives}, "a shape's weights");
      const auto blocks =
          static_cast<int64_t>(model_.shapes.emplace_back(dense.data(), model_.size).blocks.size());
      model_.values_per_tile = std::max(model_.values_per_tile, blocks * kBlockSize);
    }
  }

  int64_t values_per_tile() const { return model_.values_per_tile; }

  double train_lock_free(const Array<int32_t>& nodes, const Array<int32_t>& shapes,
                         const Array<float>& rates, const Array<uint64_t>& keys) {
    const Tiles tiles = checked(nodes, shapes);
    require_shape(rates, {tiles.count}, "rates");
    require_shape(keys, {tiles.count}, "keys");
    py::gil_scoped_release unlocked;
    return pgl::train_lock_free(model_, tiles, rates.data(), keys.data(), threads_);
  }

  void score(const Array<int32_t>& nodes, const Array<int32_t>& shapes, Array<float> values) {
    const Tiles tiles = checked(nodes, shapes);
    require_shape(values, {tiles.count, model_.values_per_tile}, "values");
    float* out = values.mutable_data();
    scored_ = tiles.count;
    py::gil_scoped_release unlocked;
    step_.score(tiles, Tiles{}, threads_, out);
  }

  double weigh(const Array<float>& parts, int64_t begin, int64_t end, Array<float> values) {
    require(scored_ >= 0, "weigh needs a scored batch");
    require_shape(parts, {kAnySize, kAnySize, model_.values_per_tile}, "parts");
    require(parts.shape(0) > 0 && parts.shape(1) >= scored_, "parts must hold the whole batch");
    require_shape(values, {scored_, model_.values_per_tile}, "values");
    require(0 <= begin && begin <= end && end <= scored_, "begin and end must lie in the batch");
    const Logits logits{parts.data(), static_cast<int>(parts.shape(0)),
                        parts.shape(1) * parts.shape(2)};
    float* out = values.mutable_data();
    py::gil_scoped_release unlocked;
    return step_.weigh(logits, begin, end, threads_, out);
  }

  void update(const Array<float>& values, float rate, uint64_t key) {
    require(scored_ >= 0, "update needs a scored batch");
    require_shape(values, {std::exchange(scored_, -1), model_.values_per_tile}, "values");
    py::gil_scoped_release unlocked;
    step_.update(values.data(), rate, key, threads_);
  }

 private:
  Tiles checked(const Array<int32_t>& nodes, const Array<int32_t>& shapes) const {
    const int columns = model_.size.columns();
    require_shape(shapes, {kAnySize}, "shapes");
    require_shape(nodes, {shapes.size(), columns}, "nodes");
    require_range(shapes, 0, static_cast<int64_t>(model_.shapes.size()), "shapes");
    const Tiles tiles{nodes.data(), shapes.data(), shapes.size()};
    const auto rows = static_cast<uint32_t>(std::min<int64_t>(model_.rows, INT32_MAX));
    for (int64_t tile = 0; tile < tiles.count; ++tile) {
      const int32_t* own = tiles.nodes + tile * columns;
      uint32_t largest = 0;
      for (int column = 0; column < columns; ++column)
        largest = std::max(largest, static_cast<uint32_t>(own[column]));
      if (largest < rows) continue;
      // Padding is allowed, but only at positions without weight.
      for (const auto& side : model_.shapes[tiles.shapes[tile]].sides) {
        for (const auto& use : side.uses) {
          if (static_cast<uint32_t>(own[use.column]) >= rows)
            throw std::out_of_range("a node is not a row of the tables");
        }
      }
    }
    return tiles;
  }

  std::vector<TableArrays> tables_;
  RateScales rate_scales_;
  Model model_;
  TileStep step_;
  int threads_;
  int64_t scored_ = -1;
};

py::tuple number_rows(const Array<int32_t>& nodes) {
  require_shape(nodes, {kAnySize}, "nodes");
  const int64_t count = nodes.size();
  const int32_t* from = nodes.data();
  Array<int32_t> slots(count);
  int32_t* to = slots.mutable_data();
  RowIndex index;
  {
    py::gil_scoped_release unlocked;
    index.reset(count);
    for (int64_t i = 0; i < count; ++i) to[i] = from[i] < 0 ? 0 : index.slot_of(from[i]);
  }
  return py::make_tuple(Array<int32_t>(index.size(), index.rows().data()), slots);
}

void fill(Array<float> values, int64_t first_row, int first_column, float range, uint64_t key,
          int threads) {
  require_shape(values, {kAnySize, kAnySize}, "values");
  float* out = values.mutable_data();
  const int64_t rows = values.shape(0);
  const auto width = static_cast<int>(values.shape(1));
  py::gil_scoped_release unlocked;
  fill_uniform(out, rows, width, first_row, first_column, range, key, threads);
}

}  // namespace

PYBIND11_MODULE(embedding, module) {
  py::class_<TileKernel>(module, "TileKernel")
      .def(py::init<std::vector<TableArrays>, RateScales, std::vector<int>, int, int, int,
                    const Array<float>&, const py::iterable&, const std::string&, float, float,
                    float, float, float, const std::string&, int>(),
           py::arg("tables").noconvert(), py::arg("rate_scales"), py::arg("bounds"),
           py::arg("first_column"), py::arg("walk"), py::arg("negatives"), py::arg("usual"),
           py::arg("shapes"), py::arg("optimizer"), py::arg("step_cap"), py::arg("free_mass"),
           py::arg("beta1"), py::arg("beta2"), py::arg("epsilon"), py::arg("simd"),
           py::arg("threads"))
      .def_property_readonly("values_per_tile", &TileKernel::values_per_tile)
      .def("train_lock_free", &TileKernel::train_lock_free)
      .def("score", &TileKernel::score, py::arg("nodes"), py::arg("shapes"),
           py::arg("values").noconvert())
      .def("weigh", &TileKernel::weigh, py::arg("parts").noconvert(), py::arg("begin"),
           py::arg("end"), py::arg("values").noconvert())
      .def("update", &TileKernel::update, py::arg("values").noconvert(), py::arg("rate"),
           py::arg("key"));
  module.def("number_rows", number_rows);
  module.def("fill_uniform", fill, py::arg("values").noconvert(), py::arg("first_row"),
             py::arg("first_column"), py::arg("range"), py::arg("key"), py::arg("threads"));
}

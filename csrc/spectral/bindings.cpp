#include <algorithm>
#include <numeric>

#include "base/binding.h"
#include "base/simd.h"
#include "base/strided.h"
#include "spectral/components.h"
#include "spectral/product.h"
#include "spectral/row_map.h"

using namespace pgl;

namespace {

class Csr {
 public:
  Csr(Array<int64_t> offsets, Array<int32_t> indices, std::optional<Array<float>> values,
      int64_t columns)
      : offsets_(offsets), indices_(indices), values_(values), columns_(columns) {
    require_shape(offsets, {kAnySize}, "offsets");
    require_shape(indices, {kAnySize}, "indices");
    if (values) require_shape(*values, {indices.size()}, "values");
    const int64_t *first = offsets.data(), rows = offsets.size() - 1;
    require(rows >= 0 && first[0] == 0 && first[rows] == indices.size() &&
                std::is_sorted(first, first + rows + 1),
            "offsets must rise from 0 to the number of entries");
    require_range(indices, 0, columns, "indices");
    view_ = {first, indices.data(), values ? values->data() : nullptr, rows, indices.size()};
  }

  template <class Value>
  void multiply(const Strided<Value>& in, Strided<Value> out,
                const std::optional<Array<float>>& row_scales, float diagonal, float factor,
                const std::optional<Strided<Value>>& add, float add_factor, uint64_t rounding_key,
                int first_column, const std::optional<Array<int32_t>>& first_numbers,
                const std::string& simd, int threads) const {
    require_shape(in, {columns_, kAnySize}, "dense");
    require(diagonal == 0 || view_.nodes == columns_, "only a square matrix has a diagonal");
    if (row_scales) require_shape(*row_scales, {view_.nodes}, "row_scales");
    const int64_t rows = view_.nodes, width = in.shape(1);
    require(sizeof(Value) == sizeof(float) || width % kMaxLanes == 0,
            "float16 columns must be a multiple of 16");
    ProductJob<Value> job{
        view_, row_scales ? row_scales->data() : nullptr, diagonal, factor, add_factor, width};
    job.in = {in.data(), row_stride(in, columns_, width, "dense")};
    job.out = {out.mutable_data(), row_stride(out, rows, width, "out")};
    if (add) job.add = {add->data(), row_stride(*add, rows, width, "add")};
    job.rounding_key = rounding_key, job.first_column = first_column;
    if (first_numbers) require_shape(*first_numbers, {rows}, "first_numbers");
    job.first_numbers = first_numbers ? first_numbers->data() : nullptr;
    py::gil_scoped_release unlocked;
    pgl::multiply(job, simd, threads);
  }

  Array<int64_t> renumber(const Array<int32_t>& new_rows, Array<int32_t> indices,
                          std::optional<Array<float>> values, int threads) const {
    require(view_.nodes == columns_, "only a square matrix can be renumbered");
    require_shape(new_rows, {columns_}, "new_rows");
    require_range(new_rows, 0, columns_, "new_rows");
    require_shape(indices, {view_.arcs}, "indices");
    require(values.has_value() == values_.has_value(), "both matrices have values, or neither");
    if (values) require_shape(*values, {view_.arcs}, "values");
    Array<int64_t> offsets(columns_ + 1);
    int64_t* starts = offsets.mutable_data();
    std::fill_n(starts + 1, columns_, -1), starts[0] = 0;
    for (int64_t row = 0; row < columns_; ++row)
      starts[new_rows.data()[row] + 1] = view_.degree(row);
    require(!std::count(starts, starts + columns_ + 1, -1), "new_rows must name each row once");
    std::partial_sum(starts, starts + columns_ + 1, starts);
    int32_t* new_indices = indices.mutable_data();
    float* new_values = values ? values->mutable_data() : nullptr;
    {
      py::gil_scoped_release unlocked;
      pgl::renumber(view_, new_rows.data(), starts, threads, new_indices, new_values);
    }
    return offsets;
  }

 private:
  Array<int64_t> offsets_;
  Array<int32_t> indices_;
  std::optional<Array<float>> values_;
  int64_t columns_;
  CsrView view_;
};

RowMap make_row_map(const Array<float>& shift, const std::optional<Array<float>>& matrix, int parts,
                    bool to_unit) {
  require_shape(shift, {kAnySize}, "shift");
  const int width = static_cast<int>(shift.size());
  if (matrix) require_shape(*matrix, {width, width}, "matrix");
  require(parts > 0 && width > 0 && width % parts == 0, "the parts must have equal columns");
  return RowMap(width, parts, shift.data(), matrix ? matrix->data() : nullptr, to_unit);
}

void apply_row_map(const RowMap& map, std::vector<Strided<float>> arrays,
                   const std::optional<Array<float>>& last_column, const std::string& simd) {
  require(!arrays.empty(), "there must be a strip");
  const int64_t rows = arrays[0].shape(0);
  if (last_column) require_shape(*last_column, {rows}, "last_column");
  std::vector<Strip> strips;
  int64_t width = 0;
  for (auto& array : arrays) {
    const int64_t columns = array.shape(1), stride = row_stride(array, rows, columns, "a strip");
    strips.push_back({{array.mutable_data(), stride}, static_cast<int>(columns)});
    width += columns;
  }
  require(width == map.width, "the strips must have the map's columns");
  py::gil_scoped_release unlocked;
  map.apply(strips, rows, last_column ? last_column->data() : nullptr, simd);
}

Array<bool> in_tiny_components(const Array<int64_t>& offsets, const Array<int32_t>& neighbors,
                               const Array<int64_t>& rows, size_t most) {
  const CsrView graph{offsets.data(), neighbors.data(), nullptr, offsets.size() - 1,
                      neighbors.size()};
  require_range(rows, 0, graph.nodes, "rows");
  Array<bool> tiny(rows.size());
  std::vector<int32_t> found;
  for (int64_t at = 0; at < rows.size(); ++at)
    tiny.mutable_data()[at] =
        reaches_few(graph, static_cast<int32_t>(rows.data()[at]), most, found);
  return tiny;
}

template <class Value>
void bind_multiply(py::class_<Csr>& csr) {
  csr.def("multiply", &Csr::multiply<Value>, py::arg("dense"), py::arg("out").noconvert(),
          py::arg("row_scales"), py::arg("diagonal"), py::arg("factor"), py::arg("add"),
          py::arg("add_factor"), py::arg("rounding_key"), py::arg("first_column"),
          py::arg("first_numbers"), py::arg("simd"), py::arg("threads"));
}

}  // namespace

PYBIND11_MODULE(spectral, module) {
  py::class_<Csr> csr(module, "Csr");
  csr.def(py::init<Array<int64_t>, Array<int32_t>, std::optional<Array<float>>, int64_t>());
  csr.def("renumber", &Csr::renumber, py::arg("new_rows"), py::arg("indices").noconvert(),
          py::arg("values").noconvert(), py::arg("threads"));
  bind_multiply<float>(csr);
  bind_multiply<Half>(csr);
  module.def("in_tiny_components", &in_tiny_components);
  py::class_<RowMap>(module, "RowMapper")
      .def(py::init(&make_row_map))
      .def("apply", &apply_row_map, py::arg("strips").noconvert(), py::arg("last_column"),
           py::arg("simd"));
}

#include <algorithm>

#include "base/binding.h"
#include "base/simd.h"
#include "spectral/product.h"

using namespace pgl;

namespace {

using Strided = py::array_t<float, 0>;

// The floats from one row to the next, of an array whose rows are each contiguous.
int64_t row_stride(const Strided& array, int64_t rows, int64_t columns, const char* name) {
  require_shape(array, {rows, columns}, name);
  constexpr int64_t kBytes = sizeof(float);
  const bool usable = (columns < 2 || array.strides(1) == kBytes) &&
                      (rows < 2 || array.strides(0) >= columns * kBytes) &&
                      array.strides(0) % kBytes == 0;
  require(usable || array.size() == 0, std::string("each row of ") + name + " must be contiguous");
  return array.strides(0) / kBytes;
}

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

  void multiply(const Strided& in, Strided out, const std::optional<Array<float>>& row_scales,
                float diagonal, float factor, const std::optional<Strided>& add, float add_factor,
                const std::string& simd, int threads) const {
    require_shape(in, {columns_, kAnySize}, "dense");
    require(diagonal == 0 || view_.nodes == columns_, "only a square matrix has a diagonal");
    if (row_scales) require_shape(*row_scales, {view_.nodes}, "row_scales");
    const int64_t rows = view_.nodes, width = in.shape(1);
    ProductJob job{view_, row_scales ? row_scales->data() : nullptr, diagonal, factor, add_factor,
                   width};
    job.in = {in.data(), row_stride(in, columns_, width, "dense")};
    job.out = {out.mutable_data(), row_stride(out, rows, width, "out")};
    if (add) job.add = {add->data(), row_stride(*add, rows, width, "add")};
    py::gil_scoped_release unlocked;
    pgl::multiply(job, simd, threads);
  }

 private:
  Array<int64_t> offsets_;
  Array<int32_t> indices_;
  std::optional<Array<float>> values_;
  int64_t columns_;
  CsrView view_;
};

}  // namespace

PYBIND11_MODULE(spectral, module) {
  py::class_<Csr>(module, "Csr")
      .def(py::init<Array<int64_t>, Array<int32_t>, std::optional<Array<float>>, int64_t>())
      .def("multiply", &Csr::multiply, py::arg("dense"), py::arg("out").noconvert(),
           py::arg("row_scales"), py::arg("diagonal"), py::arg("factor"), py::arg("add"),
           py::arg("add_factor"), py::arg("simd"), py::arg("threads"));
}

// Converts between float32 and float16 as NumPy does, by vectors where NumPy goes one by one.
#include <type_traits>

#include "base/rounding.h"
#include "base/rows.h"
#include "base/strided.h"

#define PGL_SIMD_KERNEL "half/convert.inc"
#include "base/simd_each.h"

using namespace pgl;

namespace {

template <class From, class To>
void convert_rows(const Strided<From>& from, Strided<To> to, const std::string& simd) {
  require_shape(from, {kAnySize, kAnySize}, "source");
  const int64_t rows = from.shape(0), columns = from.shape(1);
  const Rows<const From> source{from.data(), row_stride(from, rows, columns, "source")};
  const Rows<To> target{to.mutable_data(), row_stride(to, rows, columns, "target")};
  const auto kernel = PGL_SIMD_PICK(simd, convert<From>);
  py::gil_scoped_release unlocked;
  kernel(source, target, rows, columns);
}

}  // namespace

PYBIND11_MODULE(half, module) {
  module.def("widen", convert_rows<Half, float>, py::arg("source").noconvert(),
             py::arg("target").noconvert(), py::arg("simd"));
  module.def("narrow", convert_rows<float, Half>, py::arg("source").noconvert(),
             py::arg("target").noconvert(), py::arg("simd"));
}

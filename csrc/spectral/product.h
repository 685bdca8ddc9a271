// The product of a sparse matrix and a dense one, with the row scaling and the sum that follow it.
#pragma once

#include <cstdint>
#include <string>

#include "base/csr_view.h"

namespace pgl {

// Rows of floats, which may be some columns of a wider array.
template <class Float>
struct Rows {
  Float* data = nullptr;
  int64_t stride = 0;  // floats from one row to the next

  Float* operator[](int64_t row) const { return data + row * stride; }
};

// out[r] = factor * row_scales[r] * ((matrix in)[r] + diagonal * in[r]) + add_factor * add[r]
struct ProductJob {
  CsrView matrix;           // its `neighbors` are rows of `in`
  const float* row_scales;  // or null for ones
  float diagonal;           // zero unless the matrix is square
  float factor, add_factor;
  int64_t columns;
  Rows<const float> in, add;  // `add` may have no data
  Rows<float> out;            // apart from `in`; it may be `add`
};

// One thread sums a row, in the order of its entries, so the result is the same for any `threads`.
void multiply(const ProductJob& job, const std::string& simd_path, int threads);

}  // namespace pgl

// The product of a sparse matrix and a dense one, with the row scaling and the sum that follow it.
#pragma once

#include <cstdint>
#include <string>

#include "base/csr_view.h"
#include "base/rows.h"

namespace pgl {

// out[r] = factor * row_scales[r] * ((matrix in)[r] + diagonal * in[r]) + add_factor * add[r]
// The values are float or Half, and the arithmetic is float.
template <class Value>
struct ProductJob {
  CsrView matrix;           // its `neighbors` are rows of `in`
  const float* row_scales;  // or null for ones
  float diagonal;           // zero unless the matrix is square
  float factor, add_factor;
  int64_t columns;
  Rows<const Value> in, add;  // `add` may have no data
  Rows<Value> out;            // apart from `in`; it may be `add`
  // For Half, whose columns must be a multiple of kMaxLanes: see base/rounding.h.
  uint64_t rounding_key;
  int first_column;
  const int32_t* first_numbers;  // or null: what the rows were numbered, which keys their rounding
};

// One thread sums a row, in the order of its entries, so the result is the same for any `threads`.
template <class Value>
void multiply(const ProductJob<Value>& job, const std::string& simd_path, int threads);

// Moves row and column i to new_rows[i], whose entries start at new_offsets[new_rows[i]]. It reads
// the matrix from start to end, so the matrix need not fit in memory beside its copy.
void renumber(const CsrView& matrix, const int32_t* new_rows, const int64_t* new_offsets,
              int threads, int32_t* indices, float* values);

}  // namespace pgl

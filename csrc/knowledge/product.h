// The product of two small matrices on one thread.
#pragma once

#include <cstdint>
#include <string>

namespace pgl {

// Value (i, j) is data[i * stride + j], or data[j * stride + i] if it is `transposed`.
struct Factor {
  const float* data;
  int64_t stride;
  bool transposed = false;
};

// out [rows, columns] = left [rows, depth] . right [depth, columns]
struct Product {
  Factor left, right;
  float* out;
  int64_t out_stride;
  int64_t rows, columns, depth;
};

// Each value is summed in the order of the depth, so it does not depend on its place in the result.
using Multiply = void (*)(const Product&);
Multiply multiplier(const std::string& simd_path);

}  // namespace pgl

// NumPy matrices whose rows are each contiguous, but may lie apart.
#pragma once

#include "base/binding.h"

namespace pgl {

template <class Value>
using Strided = py::array_t<Value, 0>;

// The values from one row to the next.
template <class Value>
int64_t row_stride(const Strided<Value>& array, int64_t rows, int64_t columns, const char* name) {
  require_shape(array, {rows, columns}, name);
  constexpr int64_t kBytes = sizeof(Value);
  const bool usable = (columns < 2 || array.strides(1) == kBytes) &&
                      (rows < 2 || array.strides(0) >= columns * kBytes) &&
                      array.strides(0) % kBytes == 0;
  require(usable || array.size() == 0, std::string("each row of ") + name + " must be contiguous");
  return array.strides(0) / kBytes;
}

}  // namespace pgl

// Rows of values, which may be some columns of a wider array.
#pragma once

#include <cstdint>

namespace pgl {

using Half = uint16_t;  // the bits of a float16

template <class Value>
struct Rows {
  Value* data = nullptr;
  int64_t stride = 0;  // values from one row to the next

  Value* operator[](int64_t row) const { return data + row * stride; }
};

}  // namespace pgl

// Checks the arrays that the GNN bindings are given.
#pragma once

#include "base/binding.h"
#include "gnn/kernels.h"

namespace pgl {

template <class T>
using Maybe = std::optional<T>;

// A float32 matrix, which may be a run of the columns of a wider one.
inline Matrix input(const py::array& array, int64_t rows, int64_t columns, const char* name) {
  require_shape(array, {rows, columns}, name);
  const bool plain = array.size() == 0 ||
                     ((array.shape(1) == 1 || array.strides(1) == 4) && array.strides(0) % 4 == 0);
  if (!py::array_t<float>::check_(array) || !plain) {
    throw std::invalid_argument(std::string(name) + " must be float32, with contiguous rows");
  }
  return {static_cast<float*>(const_cast<void*>(array.data())), array.shape(0), array.shape(1),
          array.strides(0) / 4};
}

inline Matrix output(const py::array& array, int64_t rows, int64_t columns, const char* name) {
  if (!array.writeable()) throw std::invalid_argument(std::string(name) + " is read-only");
  return input(array, rows, columns, name);
}

template <class T>
const T* vector_or_null(const Maybe<Array<T>>& array, int64_t size, const char* name) {
  if (array) require_shape(*array, {size}, name);
  return array ? array->data() : nullptr;
}

// The rate, the key, and the node of each row.
using DropoutArgument = Maybe<std::tuple<float, uint64_t, Array<int32_t>>>;

inline Dropout dropout_of(const DropoutArgument& argument, int64_t rows) {
  if (!argument) return {};
  const auto& [rate, key, nodes] = *argument;
  require(rate >= 0 && rate < 1, "the dropout rate must be at least 0 and below 1");
  require(nodes.ndim() == 1 && nodes.size() >= rows, "dropout needs the node of every row");
  return {rate, key, nodes.data()};
}

}  // namespace pgl

// What every bindings.cpp needs to hand checked NumPy arrays to a kernel.
#pragma once

#include <pybind11/numpy.h>
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include <initializer_list>
#include <optional>
#include <string>

#include "base/csr_view.h"

namespace pgl {

namespace py = pybind11;

// C-contiguous. Mark an argument that is written to as noconvert(), or the writes go to a copy.
template <class T>
using Array = py::array_t<T, py::array::c_style>;

constexpr int64_t kAnySize = -1;

inline void require(bool holds, const std::string& message) {
  if (!holds) throw std::invalid_argument(message);
}

inline void require_shape(const py::array& array, std::initializer_list<int64_t> shape,
                          const char* name) {
  bool fits = array.ndim() == static_cast<py::ssize_t>(shape.size());
  int axis = 0;
  for (const int64_t size : shape)
    fits = fits && (size == kAnySize || array.shape(axis) == size), ++axis;
  if (!fits) throw std::invalid_argument(std::string(name) + " has the wrong shape");
}

template <class T>
void require_range(const Array<T>& array, int64_t low, int64_t end, const char* name) {
  const T* values = array.data();
  bool inside = true;
  for (int64_t i = 0, size = array.size(); i < size; ++i)
    inside &= values[i] >= low && values[i] < end;
  if (!inside) {
    throw std::out_of_range(std::string(name) + " must be at least " + std::to_string(low) +
                            " and below " + std::to_string(end));
  }
}

// Keeps a graph's arrays alive beside a checked view of them.
class HeldCsr {
 public:
  HeldCsr(Array<int64_t> offsets, Array<int32_t> neighbors, std::optional<Array<float>> weights)
      : offsets_(std::move(offsets)),
        neighbors_(std::move(neighbors)),
        weights_(std::move(weights)) {
    require_shape(offsets_, {kAnySize}, "offsets");
    require_shape(neighbors_, {kAnySize}, "neighbors");
    if (weights_) require_shape(*weights_, {neighbors_.size()}, "weights");
    view = {offsets_.data(), neighbors_.data(), weights_ ? weights_->data() : nullptr,
            offsets_.size() - 1, neighbors_.size()};
    py::gil_scoped_release unlocked;
    view.check();
  }

  CsrView view;

 private:
  Array<int64_t> offsets_;
  Array<int32_t> neighbors_;
  std::optional<Array<float>> weights_;
};

}  // namespace pgl

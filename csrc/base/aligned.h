// Scratch floats that start on a cache line.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "base/simd.h"

namespace pgl {

constexpr int64_t round_up(int64_t value, int64_t unit) { return (value + unit - 1) / unit * unit; }

class AlignedFloats {
 public:
  // Makes room for `count` floats. Storage that has to grow starts again as zeros.
  float* reserve(int64_t count) {
    const auto lines = static_cast<size_t>(round_up(count, kMaxLanes) / kMaxLanes);
    if (lines > lines_.size()) lines_.assign(lines + lines / 8, Line{});
    return data();
  }

  float* data() { return reinterpret_cast<float*>(lines_.data()); }
  const float* data() const { return reinterpret_cast<const float*>(lines_.data()); }

 private:
  struct alignas(64) Line {
    float values[kMaxLanes];
  };
  std::vector<Line> lines_;
};

}  // namespace pgl

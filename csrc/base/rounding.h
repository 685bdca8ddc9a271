// The random bits that round a float32 to a float16 table, on CPUs and GPUs alike.
//
// Rounding to the nearest float16 would lose every update below half of its last place. Instead,
// random bits are added below that place and the rest is cut off, which is right on average. Below
// 6e-5, where float16 has fewer places, the cut favours zero by less than 6e-8.
#pragma once

#include "base/random.h"

namespace pgl {

constexpr int kDroppedBits = 13;  // of a float32's mantissa
// A column's bits are the top ones of its row's phase + column * kPhaseStep. Each is uniform, and
// the golden ratio keeps neighbouring columns apart.
constexpr unsigned kPhaseStep = 0x9e3779b9u;

// The phase of a row's `first_column`, counted in the whole table. `key` names the step.
PGL_HOST_DEVICE unsigned rounding_phase(uint64_t key, int table, int64_t row, int first_column) {
  return static_cast<unsigned>(Random(key, 2 * row + table).next()) + first_column * kPhaseStep;
}

}  // namespace pgl

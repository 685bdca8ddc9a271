// Rows of float16 tables, to floats and back. Included by tile_math.inc for each vector path.

#include "base/half_vector.inc"

// Both functions read and write whole vectors on the float side, whose rows are padded.
static void widen(const uint16_t* from, float* to, int width) {
  int column = 0;
  for (; column + kLanes <= width; column += kLanes) {
    store(to + column, from_half<Vec>(*reinterpret_cast<const HalfVec*>(from + column)));
  }
  if (column == width) return;
  HalfVec rest{};
  std::memcpy(&rest, from + column, (width - column) * sizeof(uint16_t));
  store(to + column, from_half<Vec>(rest));
}

// Stores values + scale * direction, rounded as base/rounding.h says.
static void narrow(const float* values, const float* direction, float scale, unsigned phase,
                   int width, uint16_t* to) {
  BitsVec phases = phases_from(phase);
  for (int column = 0; column < width; column += kLanes, phases += kLanes * kPhaseStep) {
    const Vec exact = load(values + column) + scale * load(direction + column);
    if (column + kLanes <= width) {
      round_at_random(exact, phases, *reinterpret_cast<HalfVec*>(to + column));
    } else {
      HalfVec rest;
      round_at_random(exact, phases, rest);
      std::memcpy(to + column, &rest, (width - column) * sizeof(uint16_t));
    }
  }
}

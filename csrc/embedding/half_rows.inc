// Rows of float16 tables, to floats and back. Included by tile_math.inc for each vector path.

typedef uint32_t BitsVec __attribute__((vector_size(kLanes * 4)));
typedef uint16_t HalfVec __attribute__((vector_size(kLanes * 2), aligned(2), may_alias));

// Every CPU with AVX2 has the two instructions. The portable path moves the exponent by a product.
template <class Floats>
PGL_INLINE Floats from_half(const HalfVec& half) {
  if constexpr (sizeof(Floats) > 16) {
    Floats floats;
    asm("vcvtph2ps %1, %0" : "=x"(floats) : "m"(half));
    return floats;
  } else {
    const BitsVec bits = __builtin_convertvector(half, BitsVec);
    const BitsVec size = (BitsVec)((Floats)((bits & 0x7fff) << 13) * 0x1p112f);
    const BitsVec not_finite = (BitsVec)((bits & 0x7c00) == 0x7c00) & 0x7f800000;
    return (Floats)(size | not_finite | (bits & 0x8000) << 16);
  }
}

// Toward zero, so a value beyond float16's range becomes its largest number.
template <class Floats>
PGL_INLINE void cut_to_half(Floats floats, HalfVec& half) {
  if constexpr (sizeof(Floats) > 16) {
    asm("vcvtps2ph $3, %1, %0" : "=m"(half) : "x"(floats));
  } else {
    const Floats size = magnitude(floats);
    const BitsVec moved = (BitsVec)((size < 65504.0f ? size : splat(65504.0f)) * 0x1p-112f) >> 13;
    const BitsVec bits = size == size ? moved : BitsVec{} + 0x7e00;
    half = __builtin_convertvector(bits | ((BitsVec)floats >> 16 & 0x8000), HalfVec);
  }
}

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
  BitsVec phases;
  for (int lane = 0; lane < kLanes; ++lane) phases[lane] = lane * kPhaseStep;
  phases += phase;
  for (int column = 0; column < width; column += kLanes, phases += kLanes * kPhaseStep) {
    const Vec exact = load(values + column) + scale * load(direction + column);
    const Vec raised = (Vec)((BitsVec)exact + (phases >> (32 - kDroppedBits)));
    if (column + kLanes <= width) {
      cut_to_half(raised, *reinterpret_cast<HalfVec*>(to + column));
    } else {
      HalfVec rest;
      cut_to_half(raised, rest);
      std::memcpy(to + column, &rest, (width - column) * sizeof(uint16_t));
    }
  }
}

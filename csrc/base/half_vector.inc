// A vector of float16, to floats and back. A kernel includes it for each vector path, after
// base/rounding.h.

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

// Ties go to the even one, and a value beyond float16's range becomes infinite.
template <class Floats>
PGL_INLINE void round_to_nearest(Floats floats, HalfVec& half) {
  if constexpr (sizeof(Floats) > 16) {
    asm("vcvtps2ph $0, %1, %0" : "=m"(half) : "x"(floats));
  } else {
    const Floats size = magnitude(floats);
    const BitsVec bits = (BitsVec)size;
    // Below float16's normal range, adding a half leaves the rounded value in the lowest bits.
    const BitsVec small = (BitsVec)(size + 0.5f) - (126u << 23);
    const BitsVec normal = (bits - (112u << 23) + 0xfff + (bits >> 13 & 1)) >> 13;
    const BitsVec beyond = size == size ? BitsVec{} + 0x7c00 : BitsVec{} + 0x7e00;
    const BitsVec moved = size < 0x1p-14f ? small : size < 65536.0f ? normal : beyond;
    half = __builtin_convertvector(moved | ((BitsVec)floats >> 16 & 0x8000), HalfVec);
  }
}

// The phases of a vector's columns, from that of its first.
PGL_INLINE BitsVec phases_from(unsigned phase) {
  BitsVec phases;
  for (int lane = 0; lane < kLanes; ++lane) phases[lane] = lane * kPhaseStep;
  return phases + phase;
}

// As base/rounding.h says.
PGL_INLINE void round_at_random(Vec exact, BitsVec phases, HalfVec& half) {
  cut_to_half((Vec)((BitsVec)exact + (phases >> (32 - kDroppedBits))), half);
}

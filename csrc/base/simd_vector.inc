// A vector of kLanes floats, on the compiler's vector extensions. Included by simd_each.h.

typedef float Vec __attribute__((vector_size(kLanes * 4)));
typedef int32_t IntVec __attribute__((vector_size(kLanes * 4)));
typedef float UnalignedVec __attribute__((vector_size(kLanes * 4), aligned(4), may_alias));

#define PGL_INLINE static inline __attribute__((always_inline))

PGL_INLINE Vec load(const float* from) { return *reinterpret_cast<const UnalignedVec*>(from); }
PGL_INLINE void store(float* to, Vec value) { *reinterpret_cast<UnalignedVec*>(to) = value; }
PGL_INLINE Vec splat(float value) { return value - Vec{}; }
PGL_INLINE Vec magnitude(Vec x) { return (Vec)((IntVec)x & 0x7fffffff); }

PGL_INLINE float sum_lanes(Vec x) {
  float sum = 0;
  for (int lane = 0; lane < kLanes; ++lane) sum += x[lane];
  return sum;
}

// exp(-x) for x >= 0, to a relative 3e-7. It stops at exp(-40), which keeps products normal.
PGL_INLINE Vec exp_negative(Vec x) {
  const Vec power = (x < 40.0f ? x : splat(40.0f)) * -1.44269504f;
  const Vec shifted = power + 12582912.0f;  // 1.5 * 2^23: the low bits are now round(power)
  const Vec f = power - (shifted - 12582912.0f);
  const Vec fraction =
      1.0f +
      f * (0.693147028f +
           f * (0.240222424f + f * (0.0555073358f + f * (0.00967151299f + f * 0.00132647273f))));
  return fraction * (Vec)((((IntVec)shifted & 0x7fffff) - 0x400000 + 127) << 23);
}

// Where lane `lane` of a pairwise sum takes its first (odd = 0) or second term from, among the
// lanes of two vectors. Pairs are neighbours inside 128 bits, or whole 128-bit quarters, because
// both are one shuffle on every path.
static constexpr int pair_source(bool quarters, int odd, int lane) {
  if (quarters) return (lane / 4 * 2 + odd) * 4 + lane % 4;
  return (lane % 4 / 2) * kLanes + lane / 4 * 4 + lane % 2 * 2 + odd;
}

template <bool kQuarters, int kOdd, size_t... kLane>
PGL_INLINE Vec pair_terms(Vec a, Vec b, std::index_sequence<kLane...>) {
#if defined(__clang__)
  return __builtin_shufflevector(a, b, pair_source(kQuarters, kOdd, kLane)...);
#else
  return __builtin_shuffle(a, b, IntVec{pair_source(kQuarters, kOdd, kLane)...});
#endif
}

// With kCount = kLanes, lane i of the result is the sum of the lanes of vectors[i].
template <int kCount>
PGL_INLINE Vec sum_each(const Vec* vectors) {
  if constexpr (kCount == 1) {
    return vectors[0];
  } else {
    const Vec a = sum_each<kCount / 2>(vectors), b = sum_each<kCount / 2>(vectors + kCount / 2);
    constexpr std::make_index_sequence<kLanes> lanes;
    return pair_terms<(kCount > 4), 0>(a, b, lanes) + pair_terms<(kCount > 4), 1>(a, b, lanes);
  }
}

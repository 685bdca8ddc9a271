// Compiled once for each vector path.
#include "base/half_vector.inc"

PGL_INLINE void convert_vector(const Half* from, float* to) {
  store(to, from_half<Vec>(*reinterpret_cast<const HalfVec*>(from)));
}

PGL_INLINE void convert_vector(const float* from, Half* to) {
  round_to_nearest(load(from), *reinterpret_cast<HalfVec*>(to));
}

template <class From, class To = std::conditional_t<std::is_same_v<From, Half>, float, Half>>
static void convert(Rows<const From> from, Rows<To> to, int64_t rows, int64_t columns) {
  const int64_t whole = columns / kLanes * kLanes;
  for (int64_t row = 0; row < rows; ++row) {
    for (int64_t at = 0; at < whole; at += kLanes) convert_vector(from[row] + at, to[row] + at);
    if (whole == columns) continue;
    From rest[kLanes] = {};
    To converted[kLanes];
    std::memcpy(rest, from[row] + whole, (columns - whole) * sizeof(From));
    convert_vector(rest, converted);
    std::memcpy(to[row] + whole, converted, (columns - whole) * sizeof(To));
  }
}

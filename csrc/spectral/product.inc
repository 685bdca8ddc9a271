// Compiled once for each vector path.
#include "base/half_vector.inc"

constexpr int kMostVectors = 8;  // of sums, which stay in registers while a row's entries go by
constexpr int kLineBytes = 64;
constexpr int kLinesAhead = 64;  // cache lines that are on their way from memory at any time

// `Sum` is Vec, or float for the columns that fill no whole vector.
template <class Sum>
PGL_INLINE Sum load_as(const float* from) {
  Sum value;
  std::memcpy(&value, from, sizeof value);
  return value;
}

template <class Sum>
PGL_INLINE Sum load_as(const Half* from) {
  return from_half<Sum>(*reinterpret_cast<const HalfVec*>(from));
}

// The columns from `column` on that fill kCount of `Sum`.
template <class Value, class Sum, int kCount, bool kWeighted>
static void multiply_strip(const ProductJob<Value> job, int64_t column, int64_t begin,
                           int64_t end) {
  constexpr int kStep = sizeof(Sum) / sizeof(float), kLine = kLineBytes / sizeof(Value);
  constexpr int kLines = (kCount * kStep + kLine - 1) / kLine;
  const CsrView& matrix = job.matrix;
  const Rows<const Value> in{job.in.data + column, job.in.stride};
  for (int64_t row = begin; row < end; ++row) {
    Sum sums[kCount] = {};
    if (job.diagonal != 0) {
      for (int i = 0; i < kCount; ++i) sums[i] = job.diagonal * load_as<Sum>(in[row] + i * kStep);
    }
    for (int64_t entry = matrix.offsets[row], stop = matrix.offsets[row + 1]; entry < stop;
         ++entry) {
      const int64_t soon = std::min(entry + kLinesAhead / kLines, matrix.arcs - 1);
      for (int line = 0; line < kLines; ++line)
        __builtin_prefetch(in[matrix.neighbors[soon]] + line * kLine, 0, kToSecondLevel);
      const Value* from = in[matrix.neighbors[entry]];
      const float weight = kWeighted ? matrix.weights[entry] : 1.0f;
      for (int i = 0; i < kCount; ++i) sums[i] += weight * load_as<Sum>(from + i * kStep);
    }
    const float scale = job.row_scales ? job.factor * job.row_scales[row] : job.factor;
    for (int i = 0; i < kCount; ++i) {
      const int at = static_cast<int>(column) + i * kStep;
      Sum value = scale * sums[i];
      if (job.add.data) value += job.add_factor * load_as<Sum>(job.add[row] + at);
      if constexpr (std::is_same_v<Value, Half>) {
        const int64_t number = job.first_numbers ? job.first_numbers[row] : row;
        const unsigned phase = rounding_phase(job.rounding_key, 0, number, job.first_column + at);
        round_at_random(value, phases_from(phase), *reinterpret_cast<HalfVec*>(job.out[row] + at));
      } else {
        std::memcpy(job.out[row] + at, &value, sizeof value);
      }
    }
  }
}

// Takes strips of kCount while they fit, then halves the count. Returns the first column left.
template <class Sum, int kCount, class Value>
static int64_t multiply_strips(const ProductJob<Value>& job, int64_t column, int64_t begin,
                               int64_t end) {
  constexpr int kWidth = kCount * sizeof(Sum) / sizeof(float);
  const auto strip = job.matrix.weights ? multiply_strip<Value, Sum, kCount, true>
                                        : multiply_strip<Value, Sum, kCount, false>;
  for (; column + kWidth <= job.columns; column += kWidth) strip(job, column, begin, end);
  if constexpr (kCount > 1) return multiply_strips<Sum, kCount / 2>(job, column, begin, end);
  return column;
}

template <class Value>
static void multiply_rows(const ProductJob<Value>& job, int64_t begin, int64_t end) {
  const int64_t left = multiply_strips<Vec, kMostVectors>(job, 0, begin, end);
  if constexpr (std::is_same_v<Value, float>) {
    multiply_strips<float, kLanes / 2>(job, left, begin, end);
  }
}

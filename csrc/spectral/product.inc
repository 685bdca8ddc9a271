// Compiled once for each vector path.

constexpr int kMostVectors = 8;  // of sums, which stay in registers while a row's entries go by
constexpr int kLinesAhead = 48;  // cache lines that are on their way from memory at any time

// `Sum` is Vec, or float for the columns that fill no whole vector.
template <class Sum>
PGL_INLINE Sum load_as(const float* from) {
  Sum value;
  std::memcpy(&value, from, sizeof value);
  return value;
}

// The columns from `column` on that fill kCount of `Sum`.
template <class Sum, int kCount, bool kWeighted>
static void multiply_strip(const ProductJob job, int64_t column, int64_t begin, int64_t end) {
  constexpr int kStep = sizeof(Sum) / sizeof(float);
  constexpr int kLines = (kCount * kStep + kMaxLanes - 1) / kMaxLanes;
  const CsrView& matrix = job.matrix;
  const Rows<const float> in{job.in.data + column, job.in.stride};
  for (int64_t row = begin; row < end; ++row) {
    Sum sums[kCount] = {};
    if (job.diagonal != 0) {
      for (int i = 0; i < kCount; ++i) sums[i] = job.diagonal * load_as<Sum>(in[row] + i * kStep);
    }
    for (int64_t entry = matrix.offsets[row], stop = matrix.offsets[row + 1]; entry < stop;
         ++entry) {
      const int64_t soon = std::min(entry + kLinesAhead / kLines, matrix.arcs - 1);
      for (int line = 0; line < kLines; ++line)
        __builtin_prefetch(in[matrix.neighbors[soon]] + line * kMaxLanes);
      const float* from = in[matrix.neighbors[entry]];
      const float weight = kWeighted ? matrix.weights[entry] : 1.0f;
      for (int i = 0; i < kCount; ++i) sums[i] += weight * load_as<Sum>(from + i * kStep);
    }
    const float scale = job.row_scales ? job.factor * job.row_scales[row] : job.factor;
    for (int i = 0; i < kCount; ++i) {
      Sum value = scale * sums[i];
      if (job.add.data) value += job.add_factor * load_as<Sum>(job.add[row] + column + i * kStep);
      std::memcpy(job.out[row] + column + i * kStep, &value, sizeof value);
    }
  }
}

// Takes strips of kCount while they fit, then halves the count. Returns the first column left.
template <class Sum, int kCount>
static int64_t multiply_strips(const ProductJob& job, int64_t column, int64_t begin, int64_t end) {
  constexpr int kWidth = kCount * sizeof(Sum) / sizeof(float);
  const auto strip =
      job.matrix.weights ? multiply_strip<Sum, kCount, true> : multiply_strip<Sum, kCount, false>;
  for (; column + kWidth <= job.columns; column += kWidth) strip(job, column, begin, end);
  if constexpr (kCount > 1) return multiply_strips<Sum, kCount / 2>(job, column, begin, end);
  return column;
}

static void multiply_rows(const ProductJob& job, int64_t begin, int64_t end) {
  const int64_t left = multiply_strips<Vec, kMostVectors>(job, 0, begin, end);
  multiply_strips<float, kLanes / 2>(job, left, begin, end);
}

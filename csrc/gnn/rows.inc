// Kernels that treat each row alone.

typedef uint32_t BitsVec __attribute__((vector_size(kLanes * 4)));

PGL_INLINE IntVec lane_numbers() {
  IntVec numbers;
  for (int lane = 0; lane < kLanes; ++lane) numbers[lane] = lane;
  return numbers;
}

// The first `count` floats, or kLanes if there are more, and zeros after them. These two are
// templates only so that another path's masked instructions are never compiled.
template <class V = Vec>
PGL_INLINE V load_some(const float* from, int64_t count) {
  if (count >= kLanes) return load(from);
#if defined(__x86_64__)
  if constexpr (sizeof(V) == 64) return (V)_mm512_maskz_loadu_ps((1u << count) - 1, from);
#endif
  V value{};
  for (int lane = 0; lane < kLanes; ++lane) {
    if (lane < count) value[lane] = from[lane];
  }
  return value;
}

template <class V>
PGL_INLINE void store_some(float* to, V value, int64_t count) {
  if (count >= kLanes) return store(to, value);
#if defined(__x86_64__)
  if constexpr (sizeof(V) == 64) return _mm512_mask_storeu_ps(to, (1u << count) - 1, value);
#endif
  for (int lane = 0; lane < kLanes; ++lane) {
    if (lane < count) to[lane] = value[lane];
  }
}

// Chris Wellons's lowbias32.
template <class Bits>
PGL_INLINE Bits scramble(Bits x) {
  x = (x ^ (x >> 16)) * 0x7feb352du;
  x = (x ^ (x >> 15)) * 0x846ca68bu;
  return x ^ (x >> 16);
}

static void activate(const Activation& activation, Matrix in, Matrix out, int64_t begin,
                     int64_t end) {
  const Dropout dropout = activation.dropout;
  const float* const bias = activation.bias;
  const bool relu = activation.relu;
  const uint32_t threshold = dropout.threshold();
  const float scale = dropout.scale();
  for (int64_t row = begin; row < end; ++row) {
    const uint64_t seed = threshold ? Random(dropout.key, dropout.nodes[row]).next() : 0;
    const auto stride = static_cast<uint32_t>(seed >> 32) | 1;
    BitsVec counter = (BitsVec)lane_numbers() * stride + static_cast<uint32_t>(seed);
    for (int64_t at = 0; at < in.columns; at += kLanes, counter += stride * kLanes) {
      const int64_t left = in.columns - at;
      Vec value = load_some(in.row(row) + at, left);
      if (bias) value += load_some(bias + at, left);
      if (relu) value = value < 0.0f ? Vec{} : value;  // NaN stays, so that divergence shows
      if (threshold) value = scramble(counter) < threshold ? Vec{} : value * scale;
      store_some(out.row(row) + at, value, left);
    }
  }
}

static void drop_each(const Dropout& dropout, const float* __restrict in, float* __restrict out,
                      int64_t count) {
  const auto low = static_cast<uint32_t>(dropout.key),
             high = static_cast<uint32_t>(dropout.key >> 32);
  const uint32_t threshold = dropout.threshold();
  const float scale = dropout.scale();
  for (int64_t at = 0; at < count; ++at) {
    const uint32_t lot = scramble(scramble(static_cast<uint32_t>(dropout.nodes[at]) + low) ^ high);
    out[at] = in[at] * (lot < threshold ? 0.0f : scale);
  }
}

static void gate(Matrix gradient, Matrix result, float scale, Matrix out, float* total,
                 int64_t begin, int64_t end) {
  for (int64_t row = begin; row < end; ++row) {
    for (int64_t at = 0; at < gradient.columns; at += kLanes) {
      const int64_t left = gradient.columns - at;
      Vec value = load_some(gradient.row(row) + at, left);
      if (result.data) {
        value = load_some(result.row(row) + at, left) > 0.0f ? value * scale : Vec{};
        store_some(out.row(row) + at, value, left);
      }
      store(total + at, load(total + at) + value);
    }
  }
}

// In short vectors, since an attention head is often only 8 wide.
PGL_INLINE float dot(const float* a, const float* b, int64_t count) {
  typedef float Four __attribute__((vector_size(16), aligned(4), may_alias));
  Four fours{};
  int64_t at = 0;
  float total = 0;
  if (count >= 4 * kLanes) {
    Vec totals{};
    for (; at + kLanes <= count; at += kLanes) totals += load(a + at) * load(b + at);
    total = sum_lanes(totals);
  }
  for (; at + 4 <= count; at += 4)
    fours += *reinterpret_cast<const Four*>(a + at) * *reinterpret_cast<const Four*>(b + at);
  for (; at < count; ++at) total += a[at] * b[at];
  return total + (fours[0] + fours[1]) + (fours[2] + fours[3]);
}

PGL_INLINE float sum_of(const float* values, int64_t count) {
  Vec totals{};
  for (int64_t at = 0; at < count; at += kLanes) totals += load_some(values + at, count - at);
  return sum_lanes(totals);
}

static void normalize(const LayerNorm& norm, Matrix in, Matrix out, int64_t begin, int64_t end) {
  const int64_t width = in.columns;
  for (int64_t row = begin; row < end; ++row) {
    const float* x = in.row(row);
    float *normal = norm.normal.row(row), *y = out.row(row);
    const float mean = sum_of(x, width) / width;
    for (int64_t at = 0; at < width; ++at) normal[at] = x[at] - mean;
    const float inverse = norm.inverse_std[row] =
        1 / std::sqrt(dot(normal, normal, width) / width + 1e-5f);
    for (int64_t at = 0; at < width; ++at) y[at] = (normal[at] *= inverse) * norm.gain[at];
  }
}

static void normalize_back(const LayerNorm& norm, Matrix gradient, Matrix out, float* gain_total,
                           int64_t begin, int64_t end) {
  const int64_t width = gradient.columns;
  for (int64_t row = begin; row < end; ++row) {
    const float *g = gradient.row(row), *normal = norm.normal.row(row);
    float* y = out.row(row);
    for (int64_t at = 0; at < width; ++at) gain_total[at] += g[at] * normal[at];
    for (int64_t at = 0; at < width; ++at) y[at] = g[at] * norm.gain[at];
    const float mean = sum_of(y, width) / width, slope = dot(y, normal, width) / width;
    const float inverse = norm.inverse_std[row];
    for (int64_t at = 0; at < width; ++at) y[at] = (y[at] - mean - slope * normal[at]) * inverse;
  }
}

static void cross_entropy(Matrix logits, const int32_t* labels, float scale, Matrix gradient,
                          double* totals, int64_t begin, int64_t end) {
  const int64_t classes = logits.columns;
  for (int64_t row = begin; row < end; ++row) {
    const float* x = logits.row(row);
    float* g = gradient.row(row);
    const int32_t label = labels[row];
    if (label < 0) {
      std::fill(g, g + classes, 0.0f);
      continue;
    }
    float top = x[0];
    for (int64_t at = 1; at < classes; ++at) top = x[at] > top ? x[at] : top;
    for (int64_t at = 0; at < classes; at += kLanes) {
      store_some(g + at, exp_negative(top - load_some(x + at, classes - at)), classes - at);
    }
    const float total = sum_of(g, classes), share = scale / total;
    for (int64_t at = 0; at < classes; ++at) g[at] *= share;
    g[label] -= scale;
    totals[0] += std::log(total) + top - x[label];
    totals[1] += x[label] == top && std::find(x, x + label, top) == x + label;
  }
}

static void adam(AdamStep step, const float* gradient, float* value, float* mean, float* square,
                 int64_t count) {
  const float rate = step.rate / step.first_correction, unbias = 1 / step.second_correction;
  for (int64_t at = 0; at < count; ++at) {
    const float g = gradient[at] + step.decay * value[at];
    // Weights that only decay would sink into denormal numbers, which are slow on some CPUs.
    const float m = step.beta1 * mean[at] + (1 - step.beta1) * g;
    const float v = step.beta2 * square[at] + (1 - step.beta2) * g * g;
    const float moved = value[at] - rate * m / (std::sqrt(v * unbias) + step.epsilon);
    mean[at] = std::fabs(m) < 1e-30f ? 0 : m;
    square[at] = v < 1e-30f ? 0 : v;
    value[at] = std::fabs(moved) < 1e-15f ? 0 : moved;
  }
}

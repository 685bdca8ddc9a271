// Several statistics of each run of rows, in one pass.

// The sum of `decay` to the powers below `count`.
PGL_INLINE float decayed_count(float decay, int64_t count) {
  return (1 - __builtin_powf(decay, count)) / (1 - decay);
}

static void summarize(const Summary& job, int64_t begin, int64_t end) {
  const int64_t width = job.x.columns;
  for (int64_t run = begin; run < end; ++run) {
    const int64_t first = job.offsets[run], last = job.offsets[run + 1];
    float* out = job.out.row(run);
    if (first == last) {
      std::fill(out, out + kStatistics * width, 0.0f);
      continue;
    }
    float total = 0;
    for (int64_t row = first; row < last; ++row) total += job.weights[row];
    const float first_share = 1 / decayed_count(job.decay, last - first);
    for (int64_t at = 0; at < width; at += kLanes) {
      const int64_t left = width - at;
      Vec sum{}, recent{}, squares{}, top = load_some(job.x.row(first) + at, left);
      float share = first_share;
      for (int64_t row = first; row < last; ++row) {
        const Vec x = load_some(job.x.row(row) + at, left);
        sum += job.weights[row] * x;
        recent += share * x;
        top = x > top ? x : top;
        share = share < 1e-20f ? 0 : share * job.decay;  // never a denormal number
      }
      const Vec mean = sum / total;
      for (int64_t row = first; row < last; ++row) {
        const Vec apart = load_some(job.x.row(row) + at, left) - mean;
        squares += job.weights[row] * apart * apart;
      }
      Vec spread = squares / total + job.epsilon;
      for (int lane = 0; lane < kLanes; ++lane) spread[lane] = __builtin_sqrtf(spread[lane]);
      const Vec results[kStatistics] = {mean, recent, spread, top, sum};
      for (int k = 0; k < kStatistics; ++k) store_some(out + k * width + at, results[k], left);
    }
  }
}

// Rows that tie for the largest value each get its gradient.
static void summarize_back(const Summary& job, Matrix gradient, Matrix to_x, int64_t begin,
                           int64_t end) {
  const int64_t width = job.x.columns;
  for (int64_t run = begin; run < end; ++run) {
    const int64_t first = job.offsets[run], last = job.offsets[run + 1];
    if (first == last) continue;
    float total = 0;
    for (int64_t row = first; row < last; ++row) total += job.weights[row];
    const float first_share = 1 / decayed_count(job.decay, last - first);
    for (int64_t at = 0; at < width; at += kLanes) {
      const int64_t left = width - at;
      Vec g[kStatistics], out[kStatistics];
      for (int k = 0; k < kStatistics; ++k) {
        g[k] = load_some(gradient.row(run) + k * width + at, left);
        out[k] = load_some(job.out.row(run) + k * width + at, left);
      }
      const Vec level = g[0] / total + g[4], slope = g[2] / (out[2] * total);
      float share = first_share;
      for (int64_t row = first; row < last; ++row) {
        const Vec x = load_some(job.x.row(row) + at, left);
        const Vec to = job.weights[row] * (level + slope * (x - out[0])) + share * g[1];
        store_some(to_x.row(row) + at, x == out[3] ? to + g[3] : to, left);
        share = share < 1e-20f ? 0 : share * job.decay;
      }
    }
  }
}

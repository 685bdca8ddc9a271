// Sums and maxima over each destination's arcs.

constexpr int kSumVectors = 8;
constexpr int kArcsAhead = 8;

PGL_INLINE const float* source_row(const Sum& job, int64_t source) {
  return job.x.row(job.x_rows ? job.x_rows[source] : source);
}

// Does up to kVectors vectors of columns from `first`, in registers. The last vector is moved back
// to end where the row does, and so repeats some work. kNarrow is for rows shorter than a vector.
template <int kVectors, bool kNarrow = false>
static void sum_columns(const Sum& given, int64_t first, int64_t begin, int64_t end) {
  const Sum job = given;
  const Arcs& arcs = job.arcs;
  const int64_t count = kNarrow ? job.x.columns : kLanes;
  const int64_t last = std::min<int64_t>(first + (kVectors - 1) * kLanes, job.x.columns - count);
  const auto at = [&](int v) { return v + 1 < kVectors ? first + v * kLanes : last; };
  for (int64_t row = begin; row < end; ++row) {
    Vec totals[kVectors] = {};
    for (int64_t arc = arcs.offsets[row], stop = arcs.offsets[row + 1]; arc < stop; ++arc) {
      if (arc + kArcsAhead < arcs.count) {
        const float* soon = source_row(job, arcs.sources[arc + kArcsAhead]);
        for (int c = 0; c < kVectors * kLanes; c += kMaxLanes) __builtin_prefetch(soon + first + c);
        __builtin_prefetch(soon + last + count - 1);
      }
      const int32_t source = arcs.sources[arc];
      const float* x = source_row(job, source);
      const float weight =
          arcs.weight(arc) * (job.source_factor ? job.source_factor[source] : 1.0f);
#pragma GCC unroll 8
      for (int v = 0; v < kVectors; ++v) totals[v] += weight * load_some(x + at(v), count);
    }
    const float factor = job.destination_factor ? job.destination_factor[row] : 1.0f;
#pragma GCC unroll 8
    for (int v = 0; v < kVectors; ++v) {
      Vec value = totals[v] * factor;
      if (row < job.selves)
        value += job.self_factor[row] * load_some(source_row(job, row) + at(v), count);
      if (row < job.addend.rows) value += load_some(job.addend.row(row) + at(v), count);
      store_some(job.out.row(row) + at(v), value, count);
      if (job.own.data)
        store_some(job.own.row(row) + at(v), load_some(source_row(job, row) + at(v), count), count);
    }
  }
}

template <int kVectors = kSumVectors>
PGL_INLINE void sum_from(const Sum& job, int64_t first, int64_t begin, int64_t end) {
  if constexpr (kVectors > 1) {
    if (job.x.columns - first <= (kVectors - 1) * kLanes)
      return sum_from<kVectors - 1>(job, first, begin, end);
  }
  sum_columns<kVectors>(job, first, begin, end);
}

static void sum(const Sum& job, int64_t begin, int64_t end) {
  if (job.x.columns < kLanes) return sum_columns<1, true>(job, 0, begin, end);
  for (int64_t first = 0; first < job.x.columns; first += kSumVectors * kLanes)
    sum_from(job, first, begin, end);
}

static void maximum(const Arcs& arcs, Matrix x, Matrix out, int32_t* winners, int64_t begin,
                    int64_t end) {
  const int64_t width = x.columns;
  for (int64_t row = begin; row < end; ++row) {
    const int64_t first = arcs.offsets[row], degree = arcs.offsets[row + 1] - first;
    float* __restrict top = out.row(row);
    int32_t* __restrict winner = winners + row * width;
    std::fill(top, top + width, degree ? -std::numeric_limits<float>::infinity() : 0.0f);
    std::fill(winner, winner + width, -1);
    for (int32_t place = 0; place < degree; ++place) {
      const float* __restrict values = x.row(arcs.sources[first + place]);
      const float weight = arcs.weight(first + place);
      for (int64_t at = 0; at < width; ++at) {
        const float value = weight * values[at];
        const bool wins = value > top[at];
        top[at] = wins ? value : top[at];
        winner[at] = wins ? place : winner[at];
      }
    }
  }
}

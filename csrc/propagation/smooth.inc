// Compiled once for each vector path.

static void smooth_rows(const SmoothJob& job, int64_t begin, int64_t end) {
  constexpr int kVectors = kStripColumns / kLanes;
  constexpr int64_t kArcsAhead = 12;
  const CsrView& graph = job.graph;
  for (int64_t node = begin; node < end; ++node) {
    const int64_t row = node * kStripColumns;
    Vec sums[kVectors];
    for (int v = 0; v < kVectors; ++v) sums[v] = load(job.in + row + v * kLanes);
    double total = 1;
    for (int64_t arc = graph.offsets[node]; arc < graph.offsets[node + 1]; ++arc) {
      if (arc + kArcsAhead < graph.arcs) {
        const float* ahead = job.in + int64_t{graph.neighbors[arc + kArcsAhead]} * kStripColumns;
        for (int at = 0; at < kStripColumns; at += kMaxLanes) __builtin_prefetch(ahead + at);
      }
      const float weight = (graph.weights ? graph.weights[arc] : 1.0f) / job.own_weight;
      const float* from = job.in + int64_t{graph.neighbors[arc]} * kStripColumns;
      for (int v = 0; v < kVectors; ++v) sums[v] += weight * load(from + v * kLanes);
      total += weight;
    }
    const auto scale = static_cast<float>(job.mean_factor / total);
    for (int v = 0; v < kVectors; ++v) {
      store(job.out + row + v * kLanes,
            scale * sums[v] + job.add_factor * load(job.add + row + v * kLanes));
    }
  }
}

// Graph attention, forward and backward.

constexpr float kLeak = 0.2f;

// to[head's columns] += the kept share of that head * from[head's columns].
PGL_INLINE void add_heads(const float* shares, int heads, int64_t width, float scale,
                          const float* __restrict from, float* __restrict to) {
  for (int head = 0; head < heads; ++head, from += width, to += width) {
    const float share = std::max(shares[head], 0.0f) * scale;
    for (int64_t at = 0; at < width; ++at) to[at] += share * from[at];
  }
}

static void attend(const Attention& job, Matrix out, int64_t begin, int64_t end) {
  const Arcs& arcs = job.arcs;
  const int heads = job.heads;
  const uint32_t threshold = job.dropout.threshold();
  for (int64_t row = begin; row < end; ++row) {
    const int64_t first = arcs.offsets[row], stop = arcs.offsets[row + 1];
    const uint64_t row_key = threshold ? Random(job.dropout.key, job.dropout.nodes[row]).next() : 0;
    for (int at = 0; at < heads; at += kLanes) {
      const int left = heads - at;
      const Vec own = load_some(job.scores.row(row) + heads + at, left);
      Vec top = splat(-std::numeric_limits<float>::infinity()), total{};
      for (int64_t arc = first; arc < stop; ++arc) {
        Vec logit = own + load_some(job.scores.row(arcs.sources[arc]) + at, left);
        logit = logit > 0.0f ? logit : logit * kLeak;
        if (arcs.weight(arc) > 0) top = logit > top ? logit : top;
        store_some(job.shares.row(arc) + at, logit, left);
      }
      for (int64_t arc = first; arc < stop; ++arc) {
        const Vec share = exp_negative(magnitude(top - load_some(job.shares.row(arc) + at, left))) *
                          arcs.weight(arc);
        total += share;
        store_some(job.shares.row(arc) + at, share, left);
      }
      const Vec inverse = total > 0.0f ? 1.0f / total : Vec{};
      for (int64_t arc = first; arc < stop; ++arc) {
        Vec share = load_some(job.shares.row(arc) + at, left) * inverse;
        if (threshold) {
          const auto seed =
              static_cast<uint32_t>(Random(row_key, job.dropout.nodes[arcs.sources[arc]]).next());
          share = scramble((BitsVec)(lane_numbers() + at) * 0x9e3779b9u + seed) < threshold ? -share
                                                                                            : share;
        }
        store_some(job.shares.row(arc) + at, share, left);
      }
    }
    std::fill(out.row(row), out.row(row) + out.columns, 0.0f);
    for (int64_t arc = first; arc < stop; ++arc) {
      add_heads(job.shares.row(arc), heads, out.columns / heads, job.dropout.scale(),
                job.values.row(arcs.sources[arc]), out.row(row));
    }
  }
}

// The gradient of each arc's logit before its leaky ReLU, and of the destinations' scores.
static void attend_to_logits(const Attention& job, const AttentionGradient& gradient, int64_t begin,
                             int64_t end) {
  const Arcs& arcs = job.arcs;
  const int64_t width = job.values.columns / job.heads;
  const float scale = job.dropout.scale();
  for (int64_t row = begin; row < end; ++row) {
    const int64_t first = arcs.offsets[row], stop = arcs.offsets[row + 1];
    for (int head = 0; head < job.heads; ++head) {
      const float* g = gradient.out.row(row) + head * width;
      float mean = 0, total = 0;
      for (int64_t arc = first; arc < stop; ++arc) {
        const float kept = std::max(job.shares.row(arc)[head], 0.0f) * scale;
        const float* values = job.values.row(arcs.sources[arc]) + head * width;
        mean += gradient.logits.row(arc)[head] = kept * dot(g, values, width);
      }
      const float own = job.scores.row(row)[job.heads + head];
      for (int64_t arc = first; arc < stop; ++arc) {
        const float slope = own + job.scores.row(arcs.sources[arc])[head] > 0 ? 1 : kLeak;
        float& logit = gradient.logits.row(arc)[head];
        total += logit = (logit - std::fabs(job.shares.row(arc)[head]) * mean) * slope;
      }
      gradient.scores.row(row)[job.heads + head] = total;
    }
  }
}

static void attend_to_sources(const Attention& job, const AttentionGradient& gradient,
                              const Arcs& reversed, const int64_t* order, int64_t begin,
                              int64_t end) {
  const int heads = job.heads;
  for (int64_t source = begin; source < end; ++source) {
    float *values = gradient.values.row(source), *scores = gradient.scores.row(source);
    std::fill(values, values + job.values.columns, 0.0f);
    std::fill(scores, scores + (source < job.arcs.destinations ? heads : 2 * heads), 0.0f);
    for (int64_t arc = reversed.offsets[source]; arc < reversed.offsets[source + 1]; ++arc) {
      add_heads(job.shares.row(order[arc]), heads, job.values.columns / heads, job.dropout.scale(),
                gradient.out.row(reversed.sources[arc]), values);
      for (int head = 0; head < heads; ++head)
        scores[head] += gradient.logits.row(order[arc])[head];
    }
  }
}

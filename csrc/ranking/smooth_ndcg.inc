// Compiled once for each vector path.

// Adds one user's gradient and NDCG to `out`. `scratch` has room for 7 lines of `width`.
static void add_smooth_ndcg(const Shortlists& lists, int64_t user, const float* constants,
                            float* scratch, double* out) {
  const int64_t width = lists.width, ends[] = {lists.hops, lists.hops + lists.bands, lists.weights};
  const float* terms = lists.terms + user * lists.weights * width;
  const float* logs = lists.log_degrees + user * width;
  const float *filled = lists.filled + user * width, *gains = lists.gains + user * width;
  float *scores = scratch, *by_score = scratch + width;
  float *factors = scratch + 2 * width, *parts = scratch + 4 * width;  // of the hops and the bands
  float* by_lead = scratch + 6 * width;

  Vec counts = {}, sums = {};
  for (int64_t at = 0; at < width; at += kLanes) {
    Vec score = {};
    for (int64_t group = 0, weight = 0; group < 3; ++group) {
      Vec part = {};
      for (; weight < ends[group]; ++weight)
        part += constants[weight] * load(terms + weight * width + at);
      if (group < 2) {
        const Vec factor = exp_negative(-constants[lists.weights + group] * load(logs + at));
        part *= factor;
        store(factors + group * width + at, factor);
        store(parts + group * width + at, part);
      }
      score += part;
    }
    store(scores + at, score);
    store(by_score + at, Vec{});
    counts += load(filled + at), sums += score;
  }

  const float count = sum_lanes(counts), mean = sum_lanes(sums) / count;
  Vec squares = {};
  for (int64_t at = 0; at < width; at += kLanes) {
    const Vec score = load(scores + at), centred = (score - mean) * load(filled + at);
    squares += centred * centred + 1e-4f * score * score;  // so that equal scores are not blown up
    store(scores + at, centred);
  }
  const float scale = 1 / (std::sqrt(sum_lanes(squares) / count) + 1e-20f);
  for (int64_t at = 0; at < width; at += kLanes) store(scores + at, load(scores + at) * scale);

  const float sharpness = 1 / lists.softness;
  for (int64_t hit = 0; hit < width; ++hit) {
    if (gains[hit] == 0) continue;
    Vec leaders = {}, slopes = {};
    for (int64_t at = 0; at < width; at += kLanes) {
      const Vec lead = (load(scores + at) - scores[hit]) * sharpness;
      const Vec small = exp_negative(magnitude(lead)), large = 1.0f / (1.0f + small);
      const Vec slope = small * large * large * load(filled + at);
      leaders += (lead > 0.0f ? large : small * large) * load(filled + at);
      slopes += slope;
      store(by_lead + at, slope);
    }
    const float rank = 0.5f + sum_lanes(leaders);  // the sum counts the hit as 0.5 against itself
    const float late = rank * rank / (lists.cut * lists.cut), kept = 1 / (1 + late * late);
    const float log = std::log(1 + rank), value = gains[hit] * kept * std::log(2.0f) / log;
    const float by_rank = -value * (4 * (1 - kept) / rank + 1 / ((1 + rank) * log)) * sharpness;
    for (int64_t at = 0; at < width; at += kLanes)
      store(by_score + at, load(by_score + at) + by_rank * load(by_lead + at));
    by_score[hit] -= by_rank * sum_lanes(slopes);
    out[lists.weights + 2] += value;
  }

  // Back through the division by the spread, and then through each group's factor.
  Vec alongs = {};
  for (int64_t at = 0; at < width; at += kLanes) alongs += load(by_score + at) * load(scores + at);
  const float along = sum_lanes(alongs) / count;
  Vec by_power[2] = {};
  for (int64_t at = 0; at < width; at += kLanes) {
    const Vec slope = (load(by_score + at) - along * load(scores + at)) * scale;
    store(by_score + at, slope);
    for (int group = 0; group < 2; ++group) {
      by_power[group] += slope * load(logs + at) * load(parts + group * width + at);
      store(factors + group * width + at, slope * load(factors + group * width + at));
    }
  }
  for (int64_t group = 0, weight = 0; group < 3; ++group) {
    const float* slopes = group < 2 ? factors + group * width : by_score;
    for (; weight < ends[group]; ++weight) {
      Vec sum = {};
      for (int64_t at = 0; at < width; at += kLanes)
        sum += load(slopes + at) * load(terms + weight * width + at);
      out[weight] += sum_lanes(sum);
    }
    if (group < 2) out[lists.weights + group] += sum_lanes(by_power[group]);
  }
}

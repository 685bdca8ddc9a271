// Compiled once for each vector path.

// Two for each score that is above the bar once it is shifted, and one for each that ties. Beside a
// NaN every score is above, so a model that has diverged ranks its answers last.
static int64_t halves_above(const float* scores, int64_t count, float shift, float bar) {
  int32_t halves = 0;
  for (int64_t at = 0; at < count; ++at)
    halves += !(scores[at] + shift <= bar) + !(scores[at] + shift < bar);
  return halves;
}

// The logistic loss of a batch of pairs, and its gradient, in one pass over their rows.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <utility>

namespace pgl {

struct PairJob {
  const float* vectors;    // [rows, width]
  const int32_t* sources;  // [count]
  const int32_t* others;   // [count, each]: one positive, and then negatives
  int64_t rows, width, count, each;
  float scale;      // of the gradient
  float* gradient;  // [rows, width]
};

struct PairTotals {
  double loss = 0, hits = 0;
};

inline float dot(const float* a, const float* b, int64_t width) {
  constexpr int kSums = 16;  // independent, so that the compiler may use vectors
  float sums[kSums] = {}, total = 0;
  int64_t at = 0;
  for (; at + kSums <= width; at += kSums) {
    for (int lane = 0; lane < kSums; ++lane) sums[lane] += a[at + lane] * b[at + lane];
  }
  for (; at < width; ++at) total += a[at] * b[at];
  for (const float sum : sums) total += sum;
  return total;
}

inline PairTotals pair_loss(const PairJob& job) {
  const int64_t width = job.width;
  std::fill_n(job.gradient, job.rows * width, 0.0f);
  PairTotals totals;
  for (int64_t i = 0; i < job.count; ++i) {
    const int64_t source = job.sources[i] * width;
    for (int64_t k = 0; k < job.each; ++k) {
      const int64_t other = job.others[i * job.each + k] * width;
      const float sign = k ? -1.0f : 1.0f;
      const float margin = sign * dot(job.vectors + source, job.vectors + other, width);
      const float small = std::exp(-std::abs(margin));
      totals.loss += std::log1p(small) + std::max(-margin, 0.0f);
      totals.hits += margin > 0;
      const float step = -sign * job.scale * (margin > 0 ? small : 1.0f) / (1.0f + small);
      for (const auto& [to, from] : {std::pair{source, other}, std::pair{other, source}}) {
        for (int64_t at = 0; at < width; ++at)
          job.gradient[to + at] += step * job.vectors[from + at];
      }
    }
  }
  return totals;
}

}  // namespace pgl

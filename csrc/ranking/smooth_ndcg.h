// A differentiable NDCG of shortlists, and its gradient. smooth_ndcg.py describes it.
#pragma once

#include <cstdint>
#include <string>

namespace pgl {

// A place that holds no item is zero in every array. `width` is a multiple of kMaxLanes.
struct Shortlists {
  const float* terms;        // [users, weights, width]
  const float* log_degrees;  // [users, width]
  const float* filled;       // [users, width]: 1 or 0
  const float* gains;        // [users, width]
  int64_t users, weights, width;
  int64_t hops;    // the first so many weights take the first power of the degree
  int64_t bands;   // the next so many take the second, and the rest none
  float softness;  // of the sigmoids, in standard deviations of a shortlist's scores
  float cut;       // the rank at which a hit counts half
};

// `constants` has the weights and then the two powers. `out` gets the derivative of the users'
// summed NDCG by each of them, and then that sum. It does not depend on the threads.
void smooth_ndcg(const Shortlists& lists, const float* constants, double* out,
                 const std::string& simd_path, int threads);

}  // namespace pgl

// One step of smoothing over a graph, on a strip of columns.
#pragma once

#include <cstdint>
#include <string>

#include "base/csr_view.h"

namespace pgl {

// Strips are narrow so that the rows of a large graph stay in cache, and temporaries stay small.
constexpr int kStripColumns = 32;

// out[v] = mean_factor * (the weighted mean of `in` over v and its neighbours) + add_factor *
// add[v]
struct SmoothJob {
  CsrView graph;
  float own_weight;       // of each node in its own mean; above zero
  const float *in, *add;  // [nodes, kStripColumns]
  float mean_factor, add_factor;
  float* out;  // [nodes, kStripColumns], apart from `in`
};

void smooth(const SmoothJob& job, const std::string& simd_path, int threads);

}  // namespace pgl

#include "propagation/smooth.h"

#include "base/parallel.h"

#define PGL_SIMD_KERNEL "propagation/smooth.inc"
#include "base/simd_each.h"

namespace pgl {

void smooth(const SmoothJob& job, const std::string& simd_path, int threads) {
  const auto rows = PGL_SIMD_PICK(simd_path, smooth_rows);
  parallel_for(job.graph.nodes, 256, threads,
               [&](int64_t begin, int64_t end, int) { rows(job, begin, end); });
}

}  // namespace pgl

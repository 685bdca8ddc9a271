#include "gnn/kernels.h"

#include <algorithm>
#include <limits>
#if defined(__x86_64__)
#include <immintrin.h>
#endif

#include "base/random.h"

#define PGL_SIMD_KERNEL "gnn/kernels.inc"
#include "base/simd_each.h"

namespace pgl {

const GnnKernels& gnn_kernels(const std::string& simd_path) {
  return PGL_SIMD_PICK(simd_path, kGnnKernels);
}

}  // namespace pgl

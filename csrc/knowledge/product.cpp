#include "knowledge/product.h"

#include <algorithm>

#define PGL_SIMD_KERNEL "knowledge/product.inc"
#include "base/simd_each.h"

namespace pgl {

Multiply multiplier(const std::string& simd_path) { return PGL_SIMD_PICK(simd_path, multiply); }

}  // namespace pgl

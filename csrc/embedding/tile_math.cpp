#include "embedding/tile_math.h"

#define PGL_SIMD_KERNEL "embedding/tile_math.inc"
#include "base/simd_each.h"

namespace pgl {

const TileMath& tile_math(const std::string& simd_path) {
  return PGL_SIMD_PICK(simd_path, kTileMath);
}

}  // namespace pgl

#include "spectral/row_map.h"

#include <algorithm>

#define PGL_SIMD_KERNEL "spectral/row_map.inc"
#include "base/simd_each.h"

namespace pgl {

RowMap::RowMap(int width, int parts, const float* shift, const float* matrix, bool to_unit)
    : width(width),
      padded_width(round_up(width, 4 * kMaxLanes)),
      parts(parts),
      has_matrix(matrix),
      to_unit(to_unit),
      shift(shift, shift + width) {
  if (!matrix) return;
  float* to = panels.reserve(int64_t{width} * padded_width);
  for (int first = 0; first < padded_width; first += kMaxLanes) {
    for (int64_t row = 0; row < width; ++row) {
      for (int column = first; column < first + kMaxLanes; ++column)
        *to++ = column < width ? matrix[row * width + column] : 0.0f;
    }
  }
}

void RowMap::apply(const std::vector<Strip>& strips, int64_t rows, const float* last_column,
                   const std::string& simd_path) const {
  AlignedFloats room;
  room.reserve(2 * int64_t{portable::kGroupRows} * padded_width);
  PGL_SIMD_PICK(simd_path, map_rows)(*this, strips, rows, last_column, room.data());
}

}  // namespace pgl

// The step of smoothing that needs whole rows, on a table whose columns lie in strips.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "base/aligned.h"
#include "base/rows.h"

namespace pgl {

struct Strip {
  Rows<float> rows;
  int columns;
};

// pgl_dist/spectral/shard.py says what it does to a row.
struct RowMap {
  // `shift` is [width], and `matrix` [width, width] or null.
  RowMap(int width, int parts, const float* shift, const float* matrix, bool to_unit);

  // In place. The strips' columns add up to `width`, and `last_column` is [rows] or null.
  void apply(const std::vector<Strip>& strips, int64_t rows, const float* last_column,
             const std::string& simd_path) const;

  int width, padded_width, parts;
  bool has_matrix, to_unit;
  std::vector<float> shift;
  AlignedFloats panels;  // the matrix as [padded_width / kMaxLanes, width, kMaxLanes]
};

}  // namespace pgl

// A table's starting values.
#pragma once

#include <cstdint>

#include "base/parallel.h"
#include "base/random.h"

namespace pgl {

// Fills values[rows, width] from U(-range, range). A value depends on its row and on its column
// in the whole table, so every split of the columns starts from the same table.
inline void fill_uniform(float* values, int64_t rows, int width, int64_t first_row,
                         int first_column, float range, uint64_t key, int threads) {
  parallel_for(rows, 4096, threads, [&](int64_t begin, int64_t end, int) {
    for (int64_t row = begin; row < end; ++row) {
      Random random(key, first_row + row);
      random.skip(first_column);
      for (int column = 0; column < width; ++column) {
        values[row * width + column] = (2 * random.unit() - 1) * range;
      }
    }
  });
}

}  // namespace pgl

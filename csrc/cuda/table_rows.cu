// Starts a table, and moves its rows in and out. A table's rows lie `pitch` floats apart.
#include "base/random.h"
#include "cuda/prelude.cuh"

// The values of csrc/embedding/initial_rows.h. The table's first column is `first_column` of the
// whole table.
PGL_KERNEL(256, 1)
fill_uniform(float* table, int pitch, int64_t rows, int width, int first_column, float limit,
             uint64_t key) {
  const int64_t row = thread_number() / width, column = thread_number() % width;
  if (row >= rows) return;
  pgl::Random random(key, row);
  random.skip(first_column + column);
  table[row * pitch + column] = (2 * random.unit() - 1) * limit;
}

// Copies between `packed` [count, width] and some columns of the table. The rows are `rows`, or
// without that list those from `first_row` on.
PGL_KERNEL(256, 1)
move_rows(float* table, int pitch, const int32_t* rows, int64_t first_row, int64_t count,
          int first_column, int width, float* packed, int into_table) {
  const int64_t at = thread_number(), index = at / width;
  if (index >= count) return;
  float& value =
      table[(rows ? rows[index] : first_row + index) * pitch + first_column + at % width];
  if (into_table) {
    value = packed[at];
  } else {
    packed[at] = value;
  }
}

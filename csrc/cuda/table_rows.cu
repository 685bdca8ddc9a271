// Starts a table, and moves its rows in and out. A table's rows lie `pitch` values apart.
#include "base/random.h"
#include "cuda/table.cuh"

// The values of csrc/embedding/initial_rows.h. The table starts at `first_row` and `first_column`
// of the whole table.
PGL_KERNEL(256, 1)
fill_uniform(void* table, int is_half, int pitch, int64_t rows, int width, int64_t first_row,
             int first_column, float limit, uint64_t key) {
  const int64_t row = thread_number() / width, column = thread_number() % width;
  if (row >= rows) return;
  pgl::Random random(key, first_row + row);
  random.skip(first_column + column);
  AnyTable{table, is_half != 0}.set_nearest(row * pitch + column, (2 * random.unit() - 1) * limit);
}

// Copies between `packed` [count, width] and some columns of the table. The rows are `rows`, or
// without that list those from `first_row` on.
PGL_KERNEL(256, 1)
move_rows(void* table, int is_half, int pitch, const int32_t* rows, int64_t first_row,
          int64_t count, int first_column, int width, float* packed, int into_table) {
  const int64_t at = thread_number(), index = at / width;
  if (index >= count) return;
  const AnyTable values{table, is_half != 0};
  const int64_t place =
      (rows ? rows[index] : first_row + index) * pitch + first_column + at % width;
  if (into_table) {
    values.set_nearest(place, packed[at]);
  } else {
    packed[at] = values.get(place);
  }
}

// Sets `found` to 1 if any of the `count` values is infinite or NaN.
PGL_KERNEL(256, 1)
find_not_finite(void* table, int is_half, int64_t count, int32_t* found) {
  constexpr unsigned kExponent = 0x7f800000u;
  if (thread_number() >= count) return;
  const float value = AnyTable{table, is_half != 0}.get(thread_number());
  if ((__float_as_uint(value) & kExponent) == kExponent) *found = 1;
}

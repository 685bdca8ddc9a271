// Merges the ranks' copies of a table, by the rule of pgl_dist/models/skipgram/replica.py.
#include "cuda/table.cuh"

// Marks the rows in the first `columns` of each tile.
PGL_KERNEL(256, 1)
mark_rows(const int32_t* nodes, int64_t tiles, int node_columns, int columns, uint8_t* marks) {
  const int64_t tile = thread_number() / columns;
  if (tile >= tiles) return;
  const int32_t row = nodes[tile * node_columns + thread_number() % columns];
  if (row >= 0) marks[row] = 1;
}

// One warp a row. A row of `changes` is the change since the last merge, then its squared length.
PGL_KERNEL(256, 1)
take_changes(void* table, void* merged, int is_half, int pitch, const int32_t* rows, int count,
             float* changes) {
  const int64_t index = thread_number() / kWarp;
  if (index >= count) return;
  const AnyTable now{table, is_half != 0}, before{merged, is_half != 0};
  const int64_t first = int64_t{rows[index]} * pitch;
  float* own = changes + index * (pitch + 1);
  float square = 0;
  for (int column = lane_number(); column < pitch; column += kWarp) {
    const float change = own[column] = now.get(first + column) - before.get(first + column);
    square += change * change;
  }
  square = warp_sum(square);
  if (lane_number() == 0) own[pitch] = square;
}

// `changes` are now summed over the ranks. They count `scale` times, and with `shrink` no more than
// their summed squares allow.
PGL_KERNEL(256, 1)
merge_changes(void* table, void* merged, int is_half, int pitch, const int32_t* rows, int count,
              const float* changes, float scale, int shrink) {
  const int64_t index = thread_number() / kWarp;
  if (index >= count) return;
  const AnyTable now{table, is_half != 0}, before{merged, is_half != 0};
  const int64_t first = int64_t{rows[index]} * pitch;
  const float* own = changes + index * (pitch + 1);
  float together = 0;
  for (int column = lane_number(); column < pitch; column += kWarp) {
    together += own[column] * own[column];
  }
  together = warp_sum(together);
  if (shrink && together > own[pitch]) scale *= own[pitch] / together;
  for (int column = lane_number(); column < pitch; column += kWarp) {
    const float value = before.get(first + column) + scale * own[column];
    now.set_nearest(first + column, value);
    before.set_nearest(first + column, value);
  }
}

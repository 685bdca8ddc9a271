// Compiled once for each vector path.

constexpr int kTileRows = 6;
constexpr int kTileVectors = kLanes == 16 ? 4 : 2;  // with the rows, this fills the registers
constexpr int kGroupRows = 4 * kTileRows;  // which share a pass over each part of the matrix

PGL_INLINE void copy_values(const float* from, float* to, int count) {
  int at = 0;
  for (; at + kLanes <= count; at += kLanes) store(to + at, load(from + at));
  for (; at < count; ++at) to[at] = from[at];
}

// Zeros stay zeros.
PGL_INLINE void scale_to_unit(float* values, int count) {
  Vec squares{};
  int at = 0;
  for (; at + kLanes <= count; at += kLanes) squares += load(values + at) * load(values + at);
  float square = sum_lanes(squares);
  for (; at < count; ++at) square += values[at] * values[at];
  const float scale = square > 0 ? 1 / __builtin_sqrtf(square) : 1;
  for (at = 0; at < count; ++at) values[at] *= scale;
}

// kTileRows of `in`, times the matrix's columns from `column` on.
PGL_INLINE void multiply_tile(const RowMap& map, const float* in, int column, float* out) {
  const int64_t width = map.width, stride = map.padded_width;
  const float* panels[kTileVectors];
  for (int v = 0; v < kTileVectors; ++v) {
    const int first = column + v * kLanes;
    panels[v] = map.panels.data() + first / kMaxLanes * width * kMaxLanes + first % kMaxLanes;
  }
  Vec sums[kTileRows][kTileVectors] = {};
#pragma GCC unroll 2
  for (int64_t k = 0; k < width; ++k) {
    Vec across[kTileVectors];
    for (int v = 0; v < kTileVectors; ++v) across[v] = load(panels[v] + k * kMaxLanes);
#pragma GCC unroll 6
    for (int row = 0; row < kTileRows; ++row) {
      const Vec down = splat(in[row * stride + k]);
      for (int v = 0; v < kTileVectors; ++v) sums[row][v] += down * across[v];
    }
  }
#pragma GCC unroll 6
  for (int row = 0; row < kTileRows; ++row) {
#pragma GCC unroll 4
    for (int v = 0; v < kTileVectors; ++v)
      store(out + row * stride + column + v * kLanes, sums[row][v]);
  }
}

// `room` is zeros, for two groups of padded rows.
static void map_rows(const RowMap& map, const std::vector<Strip>& strips, int64_t rows,
                     const float* last_column, float* room) {
  const int width = map.width, part_width = width / map.parts;
  const int64_t stride = map.padded_width;
  float* const in = room;
  float* const out = map.has_matrix ? room + kGroupRows * stride : in;
  for (int64_t first = 0; first < rows; first += kGroupRows) {
    const int count = static_cast<int>(std::min<int64_t>(kGroupRows, rows - first));
    for (int row = 0; row < count; ++row) {
      float* const values = in + row * stride;
      float* to = values;
      for (const Strip& strip : strips) {
        copy_values(strip.rows[first + row], to, strip.columns);
        to += strip.columns;
      }
    }
    for (int row = 0; row < count; ++row) {
      float* __restrict const values = in + row * stride;
      for (int at = 0; at < width; at += part_width) scale_to_unit(values + at, part_width);
      for (int at = 0; at < width; ++at) values[at] -= map.shift[at];
    }
    for (int column = 0; map.has_matrix && column < width; column += kTileVectors * kLanes) {
      for (int row = 0; row < count; row += kTileRows)
        multiply_tile(map, in + row * stride, column, out + row * stride);
    }
    for (int row = 0; row < count; ++row) {
      float* values = out + row * stride;
      if (last_column) {
        values[width - 1] = 0;
        scale_to_unit(values, width);
        values[width - 1] = last_column[first + row];
      }
      if (map.to_unit) scale_to_unit(values, width);
      for (const Strip& strip : strips) {
        copy_values(values, strip.rows[first + row], strip.columns);
        values += strip.columns;
      }
    }
  }
}

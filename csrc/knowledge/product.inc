// Compiled once for each vector path. The right factor is copied, a panel at a time, into the
// first cache, where all the rows of the left factor pass over it.

constexpr int kTileRows = 6;
constexpr int kPanelVectors = kLanes == 16 ? 4 : 2;  // with the rows, this fills the registers
constexpr int kPanel = kPanelVectors * kLanes;
constexpr int kPanelDepth = kLanes == 16 ? 128 : 256;

// Alternates the lanes of the lower halves of two vectors, or of their upper halves.
template <int kUpper, size_t... kLane>
PGL_INLINE Vec interleave(Vec a, Vec b, std::index_sequence<kLane...>) {
#if defined(__clang__)
  return __builtin_shufflevector(a, b, (kLane % 2 * kLanes + (kUpper * kLanes + kLane) / 2)...);
#else
  return __builtin_shuffle(a, b, IntVec{(kLane % 2 * kLanes + (kUpper * kLanes + kLane) / 2)...});
#endif
}

// Of a square of kLanes values a side.
PGL_INLINE void transpose_square(const float* from, int64_t stride, float* panel) {
  constexpr std::make_index_sequence<kLanes> lanes;
  Vec rows[kLanes], mixed[kLanes];
#pragma GCC unroll 16
  for (int row = 0; row < kLanes; ++row) rows[row] = load(from + row * stride);
#pragma GCC unroll 4
  for (int round = 1; round < kLanes; round *= 2) {
#pragma GCC unroll 8
    for (int row = 0; row < kLanes / 2; ++row) {
      mixed[2 * row] = interleave<0>(rows[row], rows[row + kLanes / 2], lanes);
      mixed[2 * row + 1] = interleave<1>(rows[row], rows[row + kLanes / 2], lanes);
    }
#pragma GCC unroll 16
    for (int row = 0; row < kLanes; ++row) rows[row] = mixed[row];
  }
#pragma GCC unroll 16
  for (int row = 0; row < kLanes; ++row) store(panel + row * kPanel, rows[row]);
}

// `panel` is [depth, kPanel], with zeros past `columns`. `right` starts at the panel's corner.
static void fill_panel(const Factor& right, int depth, int columns, float* panel) {
  if (columns < kPanel) std::fill_n(panel, depth * kPanel, 0.0f);
  const int64_t down = right.transposed ? 1 : right.stride;
  const int64_t across = right.transposed ? right.stride : 1;
  const int whole_depth = right.transposed ? depth / kLanes * kLanes : depth;
  const int whole_columns = columns / kLanes * kLanes;
  if (right.transposed) {
    for (int column = 0; column < whole_columns; column += kLanes) {
      for (int k = 0; k < whole_depth; k += kLanes)
        transpose_square(right.data + column * across + k, across, panel + k * kPanel + column);
    }
  } else {
    for (int k = 0; k < depth; ++k) {
      for (int column = 0; column < whole_columns; column += kLanes)
        store(panel + k * kPanel + column, load(right.data + k * down + column));
    }
  }
  for (int k = 0; k < depth; ++k) {
    for (int column = k < whole_depth ? whole_columns : 0; column < columns; ++column)
      panel[k * kPanel + column] = right.data[k * down + column * across];
  }
}

// kRows by kPanel values of the result, which start from zero unless `adds`.
template <int kRows, bool kTransposed>
static void multiply_tile(const float* left, int64_t stride, const float* panel, int depth,
                          float* out, int64_t out_stride, bool adds) {
  Vec sums[kRows][kPanelVectors];
#pragma GCC unroll 6
  for (int row = 0; row < kRows; ++row) {
#pragma GCC unroll 4
    for (int v = 0; v < kPanelVectors; ++v)
      sums[row][v] = adds ? load(out + row * out_stride + v * kLanes) : Vec{};
  }
#pragma GCC unroll 2
  for (int k = 0; k < depth; ++k, panel += kPanel, left += kTransposed ? stride : 1) {
    Vec across[kPanelVectors];
#pragma GCC unroll 4
    for (int v = 0; v < kPanelVectors; ++v) across[v] = load(panel + v * kLanes);
#pragma GCC unroll 6
    for (int row = 0; row < kRows; ++row) {
      const Vec down = splat(left[kTransposed ? row : row * stride]);
#pragma GCC unroll 4
      for (int v = 0; v < kPanelVectors; ++v) sums[row][v] += down * across[v];
    }
  }
#pragma GCC unroll 6
  for (int row = 0; row < kRows; ++row) {
#pragma GCC unroll 4
    for (int v = 0; v < kPanelVectors; ++v)
      store(out + row * out_stride + v * kLanes, sums[row][v]);
  }
}

// kRows rows of a panel, which may be the last and narrower one.
template <int kRows>
static void multiply_rows(const Factor& left, const float* panel, int depth, int columns,
                          float* out, int64_t out_stride, bool adds) {
  const auto tile = left.transposed ? multiply_tile<kRows, true> : multiply_tile<kRows, false>;
  if (columns == kPanel) return tile(left.data, left.stride, panel, depth, out, out_stride, adds);
  float wide[kRows][kPanel] = {};
  for (int row = 0; adds && row < kRows; ++row)
    std::copy_n(out + row * out_stride, columns, wide[row]);
  tile(left.data, left.stride, panel, depth, wide[0], kPanel, true);
  for (int row = 0; row < kRows; ++row) std::copy_n(wide[row], columns, out + row * out_stride);
}

PGL_INLINE Factor from_corner(const Factor& factor, int64_t row, int64_t column) {
  const int64_t at =
      factor.transposed ? column * factor.stride + row : row * factor.stride + column;
  return {factor.data + at, factor.stride, factor.transposed};
}

static void multiply(const Product& product) {
  for (int64_t row = 0; product.depth == 0 && row < product.rows; ++row)
    std::fill_n(product.out + row * product.out_stride, product.columns, 0.0f);
  alignas(64) float panel[kPanelDepth * kPanel];
  for (int64_t k = 0; k < product.depth; k += kPanelDepth) {
    const int depth = static_cast<int>(std::min<int64_t>(kPanelDepth, product.depth - k));
    for (int64_t column = 0; column < product.columns; column += kPanel) {
      const int columns = static_cast<int>(std::min<int64_t>(kPanel, product.columns - column));
      fill_panel(from_corner(product.right, k, column), depth, columns, panel);
      for (int64_t row = 0; row < product.rows;) {
        const int64_t left = product.rows - row;
        const int rows = left >= kTileRows ? kTileRows : left >= 2 ? 2 : 1;
        const auto some = rows == 1   ? multiply_rows<1>
                          : rows == 2 ? multiply_rows<2>
                                      : multiply_rows<kTileRows>;
        some(from_corner(product.left, row, k), panel, depth, columns,
             product.out + row * product.out_stride + column, product.out_stride, k > 0);
        row += rows;
      }
    }
  }
}

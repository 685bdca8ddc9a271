// Products of a tall matrix and a small one. They run on the same threads as the aggregation, where
// a BLAS would bring a second pool, and the activation is applied while the rows are in cache.

constexpr int kTileRows = 6;
constexpr int kTileVectors = kLanes == 16 ? 4 : 2;  // with the rows, this fills the registers
constexpr int kPanel = kTileVectors * kLanes;

struct Tile {
  const float* a;
  int64_t a_row, a_step;  // strides along the tile's rows and along the sum
  const float* b;
  int64_t b_step, steps;
  const float* addend;  // or null
  int64_t addend_row;
  float* out;
  int64_t out_row, rows, columns;
  // Rows of `a` that are needed soon. The CPU's own prefetcher follows a tile's order badly.
  const float* ahead;
  int64_t ahead_step;
};

template <int kVectors>
static void multiply_tile(const Tile& tile) {
  Vec totals[kTileRows][kVectors] = {};
  // A short tile repeats its last row, and does not store the repeats.
  int64_t a_rows[kTileRows];
  for (int row = 0; row < kTileRows; ++row)
    a_rows[row] = std::min<int64_t>(row, tile.rows - 1) * tile.a_row;
  const float *a = tile.a, *b = tile.b;
  for (int64_t step = 0; step < tile.steps; ++step, a += tile.a_step, b += tile.b_step) {
    __builtin_prefetch(tile.ahead + step * tile.ahead_step);
    Vec across[kVectors];
    for (int v = 0; v < kVectors; ++v) across[v] = load(b + v * kLanes);
#pragma GCC unroll 6
    for (int row = 0; row < kTileRows; ++row) {
      const Vec down = splat(a[a_rows[row]]);
      for (int v = 0; v < kVectors; ++v) totals[row][v] += down * across[v];
    }
  }
#pragma GCC unroll 6
  for (int row = 0; row < kTileRows; ++row) {
    if (row >= tile.rows) break;
#pragma GCC unroll 4
    for (int v = 0; v < kVectors; ++v) {
      const int64_t at = v * kLanes, left = v + 1 < kVectors ? kLanes : tile.columns - at;
      Vec value = totals[row][v];
      if (tile.addend) value += load_some(tile.addend + row * tile.addend_row + at, left);
      store_some(tile.out + row * tile.out_row + at, value, left);
    }
  }
}

template <int kVectors = kTileVectors>
PGL_INLINE void multiply(const Tile& tile) {
  if constexpr (kVectors > 1) {
    if (tile.columns <= (kVectors - 1) * kLanes) return multiply<kVectors - 1>(tile);
  }
  multiply_tile<kVectors>(tile);
}

static void product(const Product& job, int64_t begin, int64_t end) {
  const Matrix &a = job.a, &out = job.out, &addend = job.addend;
  for (int64_t at = 0; at < out.columns; at += kPanel) {
    for (int64_t row = begin; row < end; row += kTileRows) {
      multiply({a.row(row), a.stride, 1, job.b + at * a.columns, kPanel, a.columns,
                addend.data ? addend.row(row) + at : nullptr, addend.stride, out.row(row) + at,
                out.stride, std::min<int64_t>(kTileRows, end - row),
                std::min<int64_t>(kPanel, out.columns - at), a.row(row + 2 * kTileRows),
                kTileRows});
    }
  }
  const Activation& activation = job.activation;
  if (activation.bias || activation.relu || activation.dropout.rate)
    activate(activation, out, out, begin, end);
}

static void outer_sum(Matrix a, Matrix b, Matrix total, float* scratch, int64_t begin,
                      int64_t end) {
  for (int64_t first = begin; first < end; first += kOuterRows) {
    const int64_t steps = std::min<int64_t>(kOuterRows, end - first);
    for (int64_t at = 0; at < b.columns; at += kPanel) {
      const int64_t columns = std::min<int64_t>(kPanel, b.columns - at);
      for (int64_t step = 0; step < steps; ++step) {
        for (int64_t c = 0; c < columns; c += kLanes) {
          store(scratch + step * kPanel + c, load_some(b.row(first + step) + at + c, columns - c));
        }
      }
      for (int64_t row = 0; row < a.columns; row += kTileRows) {
        float* out = total.row(row) + at;
        multiply({a.row(first) + row, 1, a.stride, scratch, kPanel, steps, out, total.stride, out,
                  total.stride, std::min<int64_t>(kTileRows, a.columns - row),
                  (columns + kLanes - 1) / kLanes * kLanes, a.row(first + steps) + row * steps,
                  kTileRows});
      }
    }
  }
}

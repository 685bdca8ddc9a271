// The kernels of pgl_dist/spectral/cuda_shard.py. None uses atomics, so results repeat exactly.
#include "cuda/prelude.cuh"

constexpr int kThreads = 256;

// out = diag(row_scales) (S + diagonal I) in, on strips [rows, width] of at most one warp's
// columns. With `lazy`, out is the mean of that and `in`.
struct Product {
  const int32_t* indices;
  const float *values, *row_scales, *in;  // the first two may be null, for ones
  float* out;
  float diagonal;
  int width, column, lazy;

  // This thread's column, over every `step`-th entry.
  __device__ float sum(int64_t first, int64_t end, int step) const {
    float total = 0;
#pragma unroll 8
    for (int64_t entry = first; entry < end; entry += step) {
      total += (values ? values[entry] : 1.0f) * in[int64_t{indices[entry]} * width + column];
    }
    return total;
  }

  __device__ void store(int64_t row, float total) const {
    const float own = in[row * width + column];
    const float value = (row_scales ? row_scales[row] : 1.0f) * (total + diagonal * own);
    out[row * width + column] = lazy ? 0.5f * (value + own) : value;
  }
};

// A team of `lanes` threads takes a row. It is a power of two, so that a narrow strip still fills
// the warps. A row of more than `longest` entries would keep one team busy after all others have
// ended, so each of those `long_rows` has a whole block, at the start of the grid.
PGL_KERNEL(256, 1)
multiply_strip(const int64_t* offsets, const int32_t* indices, const float* values,
               const float* row_scales, float diagonal, int64_t rows, const int32_t* long_rows,
               int long_count, int longest, const float* in, float* out, int width, int lanes,
               int lazy) {
  const int team = threadIdx.x / lanes, column = threadIdx.x % lanes, teams = kThreads / lanes;
  const Product product{indices, values, row_scales, in, out, diagonal, width, column, lazy};
  const int block = blockIdx.x;
  const bool has_column = column < width;
  if (block >= long_count) {
    const int64_t row = int64_t{block - long_count} * teams + team;
    if (row >= rows || !has_column || offsets[row + 1] - offsets[row] > longest) return;
    product.store(row, product.sum(offsets[row], offsets[row + 1], 1));
    return;
  }
  float* by_thread = reinterpret_cast<float*>(shared_memory);
  const int64_t row = long_rows[block];
  by_thread[threadIdx.x] =
      has_column ? product.sum(offsets[row] + team, offsets[row + 1], teams) : 0.0f;
  __syncthreads();
  if (team || !has_column) return;
  float total = 0;
  for (int at = column; at < kThreads; at += lanes) total += by_thread[at];
  product.store(row, total);
}

// A block makes a square tile of a dense product, and each thread 4 by 4 of its values.
constexpr int kTile = 64, kDepth = 16, kQuads = kTile / 4;

// Calls put(i, j, the sum of left(i, k) * right(k, j) over k below `depth`), for i and j below
// kTile. It needs 2 * kDepth * kTile floats of shared memory.
template <class Left, class Right, class Put>
__device__ void multiply_tile(int depth, Left left, Right right, Put put) {
  float4 *lefts = shared_memory, *rights = shared_memory + kDepth * kQuads;
  const int down = threadIdx.x / kQuads, across = threadIdx.x % kQuads;
  float4 sums[4] = {zero_quad(), zero_quad(), zero_quad(), zero_quad()};
  for (int first = 0; first < depth; first += kDepth) {
    const int k = first + down, at = 4 * across;
    lefts[threadIdx.x] = rights[threadIdx.x] = zero_quad();
    if (k < depth) {
      lefts[threadIdx.x] =
          make_float4(left(at, k), left(at + 1, k), left(at + 2, k), left(at + 3, k));
      rights[threadIdx.x] =
          make_float4(right(k, at), right(k, at + 1), right(k, at + 2), right(k, at + 3));
    }
    __syncthreads();
#pragma unroll
    for (int step = 0; step < kDepth; ++step) {
      const float4 a = lefts[step * kQuads + down], b = rights[step * kQuads + across];
      add_scaled(sums[0], a.x, b);
      add_scaled(sums[1], a.y, b);
      add_scaled(sums[2], a.z, b);
      add_scaled(sums[3], a.w, b);
    }
    __syncthreads();
  }
#pragma unroll
  for (int i = 0; i < 4; ++i) {
    put(4 * down + i, 4 * across, sums[i].x);
    put(4 * down + i, 4 * across + 1, sums[i].y);
    put(4 * down + i, 4 * across + 2, sums[i].z);
    put(4 * down + i, 4 * across + 3, sums[i].w);
  }
}

__device__ inline int tiles_over(int size) { return (size + kTile - 1) / kTile; }

// out = (in - shift) matrix, for [rows, width] arrays. A block takes a tile of `out`.
PGL_KERNEL(256, 1)
transform_rows(const float* in, const float* shift, const float* matrix, float* out, int rows,
               int width) {
  const int top = blockIdx.x / tiles_over(width) * kTile;
  const int side = blockIdx.x % tiles_over(width) * kTile;
  multiply_tile(
      width,
      [=](int i, int k) { return top + i < rows ? in[(top + i) * width + k] - shift[k] : 0.0f; },
      [=](int k, int j) { return side + j < width ? matrix[int64_t{k} * width + side + j] : 0.0f; },
      [=](int i, int j, float sum) {
        if (top + i < rows && side + j < width) out[(top + i) * width + side + j] = sum;
      });
}

// Scales each row to length 1, with RowMap's `last_column` or null. A warp takes a row.
PGL_KERNEL(256, 1)
scale_rows(float* table, const float* last_column, int rows, int width) {
  const int64_t number = thread_number() / kWarp;
  if (number >= rows) return;
  float* row = table + number * width;
  const int kept = last_column ? width - 1 : width;
  float square = 0;
  for (int at = lane_number(); at < kept; at += kWarp) square += row[at] * row[at];
  square = warp_sum(square);
  const float last = last_column ? last_column[number] : 0.0f;
  const float whole = (square > 0 ? 1.0f : 0.0f) + last * last;
  const float scale = square > 0 ? 1 / sqrtf(square * whole) : 0.0f;
  for (int at = lane_number(); at < kept; at += kWarp) row[at] *= scale;
  if (last_column && lane_number() == 0) row[kept] = whole > 0 ? last / sqrtf(whole) : 0.0f;
}

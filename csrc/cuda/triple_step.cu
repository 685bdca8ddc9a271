// The step of pgl_dist/models/knowledge/step.py. `entities` and `relations` are the batch's copies
// of rows, by slot. Gradients are summed by atomics, so their last bits differ from run to run.
#include "cuda/prelude.cuh"

constexpr int kMostAnswers = 8;
constexpr int kExact = kMostAnswers + 1;  // a query's answers, and then its head
constexpr float kMasked = -1e30f, kTinySquare = 1e-12f;

PGL_KERNEL(256, 1)
gather_rows(const float* table, int pitch, const int32_t* rows, int count, int width, float* out) {
  const int64_t at = thread_number(), index = at / width;
  if (index < count) out[at] = table[int64_t{rows[index]} * pitch + at % width];
}

// Column i of a row's first half, and column i of its second.
struct Pair {
  float x, y;
};

__device__ inline Pair pair_of(const float* rows, int64_t row, int width, int column) {
  return {rows[row * width + column], rows[row * width + width / 2 + column]};
}

__device__ inline void add_pair(float* rows, int64_t row, int width, int column, Pair value) {
  atomicAdd(rows + row * width + column, value.x);
  atomicAdd(rows + row * width + width / 2 + column, value.y);
}

__device__ inline float relation_scale(Pair r, int unit) {
  return unit ? rsqrtf(r.x * r.x + r.y * r.y + kTinySquare) : 1;
}

// Three terms that lie `step` apart, times a pair and the number 1.
__device__ inline float factor(const float* terms, int step, Pair pair) {
  return terms[0] * pair.x + terms[step] * pair.y + terms[2 * step];
}

// One thread a pair. `terms` is [2, 3, 3], as in scoring.py.
PGL_KERNEL(256, 1)
make_queries(const float* terms, int unit, const float* entities, const float* relations,
             const int32_t* heads, const int32_t* relation_slots, int count, int width,
             float* queries) {
  const int64_t query = thread_number() / (width / 2);
  const int column = thread_number() % (width / 2);
  if (query >= count) return;
  const Pair h = pair_of(entities, heads[query], width, column);
  const Pair stored = pair_of(relations, relation_slots[query], width, column);
  const float scale = relation_scale(stored, unit);
  const Pair r{scale * stored.x, scale * stored.y};
  for (int k = 0; k < 2; ++k) {
    const float* own = terms + 9 * k;
    queries[query * width + k * (width / 2) + column] =
        h.x * factor(own, 1, r) + h.y * factor(own + 3, 1, r) + factor(own + 6, 1, r);
  }
}

__device__ inline float warp_dot(const float* a, const float* b, int width) {
  float sum = 0;
  for (int column = lane_number(); column < width; column += kWarp) sum += a[column] * b[column];
  return warp_sum(sum);
}

// One warp a slot. By distance, a score is the product plus this.
PGL_KERNEL(256, 1)
score_offsets(const float* entities, int count, int width, int by_distance, float* offsets) {
  const int64_t slot = thread_number() / kWarp;
  if (slot >= count) return;
  const float* row = entities + slot * width;
  const float offset = by_distance ? -0.5f * warp_dot(row, row, width) : 0;
  if (lane_number() == 0) offsets[slot] = offset;
}

constexpr int kTile = 64, kDepth = 16, kTilePitch = 68;

// Copies kDepth by kTile values of a factor, with zeros beyond its edges. `tile` is by depth.
// Neighbouring threads read neighbouring values, whichever way the factor lies.
__device__ inline void load_tile(const float* values, bool is_by_depth, int first, int size,
                                 int first_k, int depth, float* tile) {
  for (int at = threadIdx.x; at < kTile * kDepth; at += blockDim.x) {
    const int k = is_by_depth ? at / kTile : at % kDepth;
    const int line = is_by_depth ? at % kTile : at / kDepth;
    const int64_t whole_k = first_k + k, whole_line = first + line;
    const int64_t place = is_by_depth ? whole_k * size + whole_line : whole_line * depth + whole_k;
    tile[k * kTilePitch + line] = whole_k < depth && whole_line < size ? values[place] : 0;
  }
}

// out [rows, columns] = left [rows, depth] . right [depth, columns], where a `turned` factor is
// stored as its transpose. A block takes 64 by 64 values, and a thread 4 by 4.
PGL_KERNEL(256, 2)
multiply(const float* left, int turned_left, const float* right, int turned_right, float* out,
         int rows, int columns, int depth) {
  float* left_tile = reinterpret_cast<float*>(shared_memory);
  float* right_tile = left_tile + kDepth * kTilePitch;
  const int across = (columns + kTile - 1) / kTile;
  const int first_row = blockIdx.x / across * kTile, first_column = blockIdx.x % across * kTile;
  const int row = threadIdx.x / 16 * 4, column = threadIdx.x % 16 * 4;
  float4 sums[4] = {zero_quad(), zero_quad(), zero_quad(), zero_quad()};
  for (int first_k = 0; first_k < depth; first_k += kDepth) {
    load_tile(left, turned_left, first_row, rows, first_k, depth, left_tile);
    load_tile(right, !turned_right, first_column, columns, first_k, depth, right_tile);
    __syncthreads();
#pragma unroll
    for (int k = 0; k < kDepth; ++k) {
      const float4 down = *reinterpret_cast<const float4*>(left_tile + k * kTilePitch + row);
      const float4 along = *reinterpret_cast<const float4*>(right_tile + k * kTilePitch + column);
      add_scaled(sums[0], down.x, along);
      add_scaled(sums[1], down.y, along);
      add_scaled(sums[2], down.z, along);
      add_scaled(sums[3], down.w, along);
    }
    __syncthreads();
  }
  const int inside = columns - first_column - column;
#pragma unroll
  for (int down = 0; down < 4; ++down) {
    if (first_row + row + down >= rows) continue;
    float* to = out + int64_t{first_row + row + down} * columns + first_column + column;
    if (inside > 0) to[0] = sums[down].x;
    if (inside > 1) to[1] = sums[down].y;
    if (inside > 2) to[2] = sums[down].z;
    if (inside > 3) to[3] = sums[down].w;
  }
}

// One warp a query, whose first lanes each keep one exact score. `slopes` comes as the products
// with the negatives, and leaves as the slopes of the loss by them.
PGL_KERNEL(256, 1)
take_softmax(const float* entities, const float* offsets, const float* queries,
             const int32_t* heads, const int32_t* answers, const float* weights,
             const float* log_chances, int pool, int count, int width, float* slopes,
             float* exact_slopes, float* loss) {
  const int64_t query = thread_number() / kWarp;
  if (query >= count) return;
  const int lane = lane_number();
  const bool has_answer = lane < kMostAnswers;
  int slot = has_answer ? answers[query * kMostAnswers + lane] : -1;
  const float weight = has_answer ? weights[query * kMostAnswers + lane] : 0;
  const bool head_is_answer = __ballot_sync(kAllLanes, slot == heads[query]) != 0;
  if (lane == kMostAnswers && !head_is_answer) slot = heads[query];

  float score = kMasked;
  for (int k = 0; k < kExact; ++k) {
    const int64_t scored = __shfl_sync(kAllLanes, slot, k);
    if (scored < 0) continue;
    const float product = warp_dot(queries + query * width, entities + scored * width, width);
    if (lane == k) score = product + offsets[scored];
  }
  float* own = slopes + query * pool;
  if (slot >= 0 && slot < pool) own[slot] = kMasked;
  __syncwarp();

  float largest = score;
  for (int at = lane; at < pool; at += kWarp) {
    own[at] += offsets[at] - log_chances[at];
    largest = fmaxf(largest, own[at]);
  }
  for (int distance = kWarp / 2; distance; distance /= 2)
    largest = fmaxf(largest, __shfl_xor_sync(kAllLanes, largest, distance));
  const float share = __expf(score - largest);
  float total = share;
  for (int at = lane; at < pool; at += kWarp) total += own[at] = __expf(own[at] - largest);
  total = warp_sum(total);
  const float scale = warp_sum(weight) / total;
  for (int at = lane; at < pool; at += kWarp) own[at] *= scale;
  if (lane < kExact) exact_slopes[query * kExact + lane] = scale * share - weight;
  const float sum = warp_sum(weight > 0 ? weight * (__logf(total) + largest - score) : 0);
  if (lane == 0) atomicAdd(loss, sum);
}

// One warp a negative: the gradient of its own square, in scores by distance.
PGL_KERNEL(256, 1)
add_distances(const float* slopes, int count, int pool, const float* negatives, int width,
              float* gradients) {
  const int64_t negative = thread_number() / kWarp;
  if (negative >= pool) return;
  float sum = 0;
  for (int64_t query = lane_number(); query < count; query += kWarp)
    sum += slopes[query * pool + negative];
  sum = warp_sum(sum);
  for (int column = lane_number(); column < width; column += kWarp)
    gradients[negative * width + column] -= sum * negatives[negative * width + column];
}

// Of `weight` times a pair's cubed length.
__device__ inline Pair penalty_gradient(Pair pair, float weight) {
  const float scale = 3 * weight * sqrtf(pair.x * pair.x + pair.y * pair.y);
  return {scale * pair.x, scale * pair.y};
}

// One thread a pair of a query. `pulls` is the gradient by the queries that the negatives give.
PGL_KERNEL(256, 1)
pass_back(const float* terms, int unit, int by_distance, float penalty, const float* entities,
          const float* relations, const float* queries, const float* pulls, const int32_t* heads,
          const int32_t* relation_slots, const int32_t* answers, const float* weights,
          const float* exact_slopes, int count, int width, float* by_entity, float* by_relation) {
  const int64_t query = thread_number() / (width / 2);
  const int column = thread_number() % (width / 2);
  if (query >= count) return;
  const Pair q = pair_of(queries, query, width, column);
  Pair pull = pair_of(pulls, query, width, column);
  float mass = 0;
  for (int k = 0; k < kExact; ++k) {
    const int slot = k < kMostAnswers ? answers[query * kMostAnswers + k] : heads[query];
    if (slot < 0) continue;
    const float weight = k < kMostAnswers ? weights[query * kMostAnswers + k] : mass;
    const float slope = exact_slopes[query * kExact + k], own = by_distance ? slope : 0;
    const Pair e = pair_of(entities, slot, width, column);
    const Pair cubed = penalty_gradient(e, penalty * weight);
    add_pair(by_entity, slot, width, column,
             {slope * q.x - own * e.x + cubed.x, slope * q.y - own * e.y + cubed.y});
    pull = {pull.x + slope * e.x, pull.y + slope * e.y};
    mass += k < kMostAnswers ? weight : 0;
  }

  const Pair h = pair_of(entities, heads[query], width, column);
  const Pair stored = pair_of(relations, relation_slots[query], width, column);
  const float scale = relation_scale(stored, unit);
  const Pair r{scale * stored.x, scale * stored.y};
  add_pair(by_entity, heads[query], width, column,
           {pull.x * factor(terms, 1, r) + pull.y * factor(terms + 9, 1, r),
            pull.x * factor(terms + 3, 1, r) + pull.y * factor(terms + 12, 1, r)});
  const Pair by_r{pull.x * factor(terms, 3, h) + pull.y * factor(terms + 9, 3, h),
                  pull.x * factor(terms + 1, 3, h) + pull.y * factor(terms + 10, 3, h)};
  const float along = unit ? by_r.x * r.x + by_r.y * r.y : 0;  // only changes the length
  const Pair cubed = penalty_gradient(stored, unit ? 0 : penalty * mass);
  add_pair(by_relation, relation_slots[query], width, column,
           {scale * (by_r.x - along * r.x) + cubed.x, scale * (by_r.y - along * r.y) + cubed.y});
}

// Row i of `rows` is added to row slots[i] of `sums`.
PGL_KERNEL(256, 1)
add_rows(const float* rows, const int32_t* slots, int count, int width, float* sums) {
  const int64_t at = thread_number(), index = at / width;
  if (index < count) atomicAdd(sums + int64_t{slots[index]} * width + at % width, rows[at]);
}

// The rows are distinct.
PGL_KERNEL(256, 1)
adagrad(float* table, float* squares, int pitch, const int32_t* rows, int count, int width,
        const float* gradients, float rate, float epsilon) {
  const int64_t at = thread_number(), index = at / width;
  if (index >= count) return;
  const int64_t place = int64_t{rows[index]} * pitch + at % width;
  const float sum = squares[place] += gradients[at] * gradients[at];
  table[place] -= rate * gradients[at] * rsqrtf(sum + epsilon);
}

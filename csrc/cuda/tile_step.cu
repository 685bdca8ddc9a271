// Scores a batch of tiles and takes their gradients, one thread block for each tile.
//
// A tile's positions are its centres, its walk as contexts, and its negatives, each padded to
// groups of 4. A score block is one group of centres against one group of contexts, and only blocks
// with weight are listed (pgl_dist/embedding/cuda/tile_plan.py). The rows go through shared memory
// in strips of columns. A thread keeps 4 x 4 sums in registers, so each quad that it loads is used
// four times.
//
// batch_rows.cu has found the rows that the batch uses only once. No other tile reads those, so SGD
// updates them here, from registers. The other rows' directions are added up in a buffer, which
// batch_rows.cu applies afterwards. Every gradient is thus taken before any row that it reads
// moves.
#include "cuda/directions.cuh"
#include "cuda/table.cuh"

constexpr int kThreads = 256;
constexpr int kLoadsInFlight = 7;  // for each thread, to cover the latency of device memory
constexpr int kScore = 1, kUpdate = 2;

struct Position {
  int32_t row;  // of its table, or -1 if the position has no weight
  float rate;   // of an update in place, or -1 if the row goes through the buffer of directions
  union {
    int32_t slot;    // in that buffer
    unsigned phase;  // for rounding an update in place
  };
};

// `Quad` is four columns as the tables store them.
template <class Quad>
struct Tile {
  Quad *node_table, *context_table;
  int row_quads, centres, positions;
  int strip_shift;  // a strip has 2^strip_shift quads
  float4* strip;
  Position* at;

  __device__ int strip_quads() const { return 1 << strip_shift; }
  __device__ int quads_from(int first) const { return min(strip_quads(), row_quads - first); }

  // One quad of padding after each group spreads neighbouring groups over the memory banks.
  __device__ float4* group(int number) const { return strip + number * (4 * strip_quads() + 1); }

  __device__ Quad* row(int position) const {
    return (position < centres ? node_table : context_table) +
           int64_t{at[position].row} * row_quads;
  }
};

template <class Quad>
__device__ Tile(Quad*, Quad*, int, int, int, int, float4*, Position*) -> Tile<Quad>;

// Copies the strip that starts at the quad `first` from the tables to shared memory.
template <class Quad>
__device__ __forceinline__ void load_strip(const Tile<Quad>& tile, int first) {
  const int quad = threadIdx.x & (tile.strip_quads() - 1), rows = kThreads >> tile.strip_shift;
  if (quad >= tile.quads_from(first)) return;
  for (int begin = threadIdx.x >> tile.strip_shift; begin < tile.positions;
       begin += kLoadsInFlight * rows) {
    Quad loaded[kLoadsInFlight];
#pragma unroll
    for (int k = 0; k < kLoadsInFlight; ++k) {
      const int position = begin + k * rows;
      const bool used = position < tile.positions && tile.at[position].row >= 0;
      loaded[k] = used ? tile.row(position)[first + quad] : Quad{};
    }
#pragma unroll
    for (int k = 0; k < kLoadsInFlight; ++k) {
      const int position = begin + k * rows;
      if (position >= tile.positions) break;
      tile.group(position / 4)[(position % 4 << tile.strip_shift) + quad] = widen(loaded[k]);
    }
  }
}

// A tile's scores, which are first logits and then the coefficients of the descent direction.
// The quad i * count + b holds centre i of block b against that block's four contexts.
struct Scores {
  float4* quads;
  const int2* groups;  // by block: its group of centres, and its group of contexts
  int count;

  __device__ float4& of(int block, int centre) const { return quads[centre * count + block]; }
};

// Adds the loaded strip's part of each logit. A thread always takes the same blocks.
template <class Quad>
__device__ __forceinline__ void score_strip(const Tile<Quad>& tile, const Scores& scores,
                                            int first) {
  const int quads = tile.quads_from(first), apart = tile.strip_quads();
  for (int block = threadIdx.x; block < scores.count; block += kThreads) {
    const int2 groups = scores.groups[block];
    const float4 *centres = tile.group(groups.x), *contexts = tile.group(groups.y);
    float4 sums[4];
#pragma unroll
    for (int i = 0; i < 4; ++i) sums[i] = first ? scores.of(block, i) : zero_quad();
#pragma unroll 1  // more would need more registers than three blocks leave each thread
    for (int quad = 0; quad < quads; ++quad) {
      float4 context[4];
#pragma unroll
      for (int j = 0; j < 4; ++j) context[j] = contexts[j * apart + quad];
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        const float4 centre = centres[i * apart + quad];
        add_dot(sums[i].x, centre, context[0]);
        add_dot(sums[i].y, centre, context[1]);
        add_dot(sums[i].z, centre, context[2]);
        add_dot(sums[i].w, centre, context[3]);
      }
    }
#pragma unroll
    for (int i = 0; i < 4; ++i) scores.of(block, i) = sums[i];
  }
}

__device__ __forceinline__ void copy_own_scores(const float4* from, float4* to, int count) {
  for (int block = threadIdx.x; block < count; block += kThreads) {
#pragma unroll
    for (int i = 0; i < 4; ++i) to[i * count + block] = from[i * count + block];
  }
}

// Turns a logit into its coefficient, and adds its loss. `sign` is -1 for a negative.
__device__ __forceinline__ float weigh(float logit, float sign, float weight, float& loss) {
  const float margin = logit * sign, size = fabsf(margin), tail = __expf(-size);
  // (size - margin) / 2 is max(-margin, 0), in a form that passes a NaN on to the loss.
  loss += weight * (__logf(1 + tail) + 0.5f * (size - margin));
  return weight * sign * __fdividef(margin > 0 ? tail : 1.0f, 1 + tail);
}

// Returns the loss of this thread's blocks.
template <class Quad>
__device__ __forceinline__ float weigh_scores(const Tile<Quad>& tile, const Scores& scores,
                                              const float4* weights) {
  float loss = 0;
  for (int block = threadIdx.x; block < scores.count; block += kThreads) {
    const float sign = 4 * scores.groups[block].y < 2 * tile.centres ? 1.0f : -1.0f;
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      const float4 weight = weights[i * scores.count + block];
      float4 value = scores.of(block, i);
      value.x = weigh(value.x, sign, weight.x, loss);
      value.y = weigh(value.y, sign, weight.y, loss);
      value.z = weigh(value.z, sign, weight.z, loss);
      value.w = weigh(value.w, sign, weight.w, loss);
      scores.of(block, i) = value;
    }
  }
  return loss;
}

// For each group, the score blocks that it is part of.
struct Terms {
  const int32_t* starts;  // [groups + 1]
  const int2* terms;      // a block, and the other group in it
};

template <bool kCentres, class Quad>
__device__ __forceinline__ void sum_terms(const Tile<Quad>& tile, const Scores& scores,
                                          const Terms& terms, int group, int quad,
                                          float4 (&sums)[4]) {
#pragma unroll 1
  for (int at = terms.starts[group], end = terms.starts[group + 1]; at < end; ++at) {
    const int2 term = terms.terms[at];
    float4 other[4];
#pragma unroll
    for (int k = 0; k < 4; ++k) other[k] = tile.group(term.y)[(k << tile.strip_shift) + quad];
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      const float4 of_centre = scores.of(term.x, i);
      const float by_context[4] = {of_centre.x, of_centre.y, of_centre.z, of_centre.w};
#pragma unroll
      for (int j = 0; j < 4; ++j) {
        add_scaled(sums[kCentres ? i : j], by_context[j], other[kCentres ? j : i]);
      }
    }
  }
}

// A thread takes one quad of a group's four rows, so a warp writes whole lines of a row.
template <class Quad>
__device__ __forceinline__ void update_strip(const Tile<Quad>& tile, const Scores& scores,
                                             const Terms& terms, Directions directions, int first) {
  const int quad = threadIdx.x & (tile.strip_quads() - 1);
  if (quad >= tile.quads_from(first)) return;
  for (int group = threadIdx.x >> tile.strip_shift; group < tile.positions / 4;
       group += kThreads >> tile.strip_shift) {
    float4 sums[4] = {zero_quad(), zero_quad(), zero_quad(), zero_quad()};
    if (4 * group < tile.centres) {
      sum_terms<true>(tile, scores, terms, group, quad, sums);
    } else {
      sum_terms<false>(tile, scores, terms, group, quad, sums);
    }
#pragma unroll
    for (int k = 0; k < 4; ++k) {
      const Position own = tile.at[4 * group + k];
      if (own.rate < 0) {
        directions.add_quad(int64_t{own.slot} * tile.row_quads + first + quad, sums[k]);
      } else if (own.row >= 0) {
        float4 value = tile.group(group)[(k << tile.strip_shift) + quad];
        add_scaled(value, own.rate, sums[k]);
        store_quad(tile.row(4 * group + k)[first + quad], value,
                   own.phase + 4 * (first + quad) * pgl::kPhaseStep);
      }
    }
  }
}

// `logits` is this tile's room in device memory. It may also be where `scores` are.
template <class Quad>
__device__ __forceinline__ void step_tile(const Tile<Quad>& tile, const Scores& scores,
                                          float4* logits, const float4* weights, const Terms& terms,
                                          Directions directions, int phases, float* warp_losses,
                                          float* loss) {
  const int last = (tile.row_quads - 1) >> tile.strip_shift << tile.strip_shift;
  if (phases & kScore) {
    for (int first = 0;; first += tile.strip_quads()) {
      load_strip(tile, first);
      __syncthreads();
      score_strip(tile, scores, first);
      if (first == last) break;
      __syncthreads();
    }
    if (!(phases & kUpdate)) return copy_own_scores(scores.quads, logits, scores.count);
  } else {
    load_strip(tile, last);
    copy_own_scores(logits, scores.quads, scores.count);
  }

  const float warp_loss = warp_sum(weigh_scores(tile, scores, weights));
  if (lane_number() == 0) warp_losses[threadIdx.x / kWarp] = warp_loss;
  __syncthreads();
  if (threadIdx.x == 0) {
    float sum = 0;
    for (int warp = 0; warp < kThreads / kWarp; ++warp) sum += warp_losses[warp];
    *loss = sum;
  }

  // Backwards, since the last strip is still loaded.
  for (int first = last;; first -= tile.strip_quads()) {
    update_strip(tile, scores, terms, directions, first);
    if (first == 0) break;
    __syncthreads();
    load_strip(tile, first - tile.strip_quads());
    __syncthreads();
  }
}

// One rank takes both `phases` in one launch. Ranks that share the columns score into `logits`, add
// those up, and then update. Block b takes the tile b.
PGL_KERNEL(256, 3)
step_tiles(void* node_table, void* context_table, int is_half, int first_column, uint64_t key,
           const float* node_scales, const float* context_scales, int row_quads, int centres,
           int positions, int strip_shift, const int32_t* block_groups, int blocks,
           int scores_in_shared, const float* weights, const int32_t* term_starts,
           const int32_t* terms, const int32_t* rows, const int32_t* slots,
           const uint64_t* slot_masses, const uint8_t* buffered, void* directions, int fixed_point,
           float* logits, const int32_t* shapes, float* losses, int phases, float rate, float cap) {
  // Shared memory: the strip, the scores if they fit, the positions, and a loss for each warp.
  float4* shared_scores = shared_memory + positions / 4 * ((4 << strip_shift) + 1);
  Position* at = reinterpret_cast<Position*>(shared_scores + (scores_in_shared ? 4 * blocks : 0));
  float* warp_losses = reinterpret_cast<float*>(at + positions);

  const int number = blockIdx.x;  // as an int64_t, it makes sm_90 spill a register
  for (int position = threadIdx.x; position < positions; position += kThreads) {
    const int64_t use = int64_t{number} * positions + position;
    Position own{rows[use], 0, {0}};
    if (own.row >= 0 && buffered[slots[use]]) {
      own.rate = -1, own.slot = slots[use];
    } else if (own.row >= 0) {
      const float* scales = position < centres ? node_scales : context_scales;
      own.rate = damped(rate, cap, slot_masses[use]) * (scales ? scales[own.row] : 1.0f);
      const int table = position >= centres && context_table != node_table;
      if (is_half) own.phase = pgl::rounding_phase(key, table, own.row, first_column);
    }
    at[position] = own;
  }
  __syncthreads();

  const int2* groups = reinterpret_cast<const int2*>(block_groups);
  const Terms by_group{term_starts, reinterpret_cast<const int2*>(terms)};
  const Directions buffer{directions, fixed_point != 0};
  const float4* own_weights =
      reinterpret_cast<const float4*>(weights) + int64_t{shapes[number]} * 4 * blocks;
  float4* own_logits =
      logits ? reinterpret_cast<float4*>(logits) + int64_t{blockIdx.x} * 4 * blocks : nullptr;
  const auto step = [&](auto* nodes, auto* contexts) {
    const Tile tile{nodes, contexts, row_quads, centres, positions, strip_shift, shared_memory, at};
    // Two calls, so that the usual one is compiled with the faster loads of shared memory.
    if (scores_in_shared) {
      step_tile(tile, {shared_scores, groups, blocks}, own_logits, own_weights, by_group, buffer,
                phases, warp_losses, losses + number);
    } else {
      step_tile(tile, {own_logits, groups, blocks}, own_logits, own_weights, by_group, buffer,
                phases, warp_losses, losses + number);
    }
  };
  if (is_half) {
    step(static_cast<HalfQuad*>(node_table), static_cast<HalfQuad*>(context_table));
  } else {
    step(static_cast<float4*>(node_table), static_cast<float4*>(context_table));
  }
}

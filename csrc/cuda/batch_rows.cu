// Before and after tile_step.cu: finds a batch's distinct rows, and applies their directions.
//
// A use is one position of one tile. The use that claims a row first gives the row its slot. Both
// kernels cost what the batch costs, since the second clears exactly what the first has set.
#include "cuda/directions.cuh"
#include "cuda/table.cuh"

constexpr int kSgd = 0, kAdagrad = 1;  // and 2 is Adam

// `claims` is -1 for each row of the node table, and from `context_claims` on for each context row.
// `columns` gives each position's column of `nodes`, and `masses` its weight by shape.
PGL_KERNEL(256, 1)
claim_rows(const int32_t* nodes, const int32_t* shapes, int node_columns, int uses, int centres,
           int positions, const int32_t* columns, const float* masses, int32_t* claims,
           int64_t context_claims, int optimizer, int32_t* rows, int32_t* slots,
           uint64_t* slot_masses, uint8_t* buffered) {
  if (thread_number() >= uses) return;
  const int use = static_cast<int>(thread_number()), position = use % positions;
  const int64_t tile = use / positions;
  const float mass = masses[int64_t{shapes[tile]} * positions + position];
  if (mass == 0) {
    rows[use] = slots[use] = -1;
    return;
  }
  const int32_t row = rows[use] = nodes[tile * node_columns + columns[position]];
  const int32_t earlier =
      atomicCAS(claims + (position < centres ? 0 : context_claims) + row, -1, use);
  const int32_t slot = slots[use] = earlier < 0 ? use : earlier;
  atomicAdd(slot_masses + slot, static_cast<uint64_t>(mass * (1 / kMassUnit)));
  if (earlier >= 0 || optimizer != kSgd) buffered[slot] = 1;
}

struct Row {
  AnyTable table;
  int64_t first;  // quad
  unsigned phase;

  __device__ float4 quad(int quad) const { return table.get_quad(first + quad); }
  __device__ void set_quad(int quad, const float4& value) const {
    table.set_quad(first + quad, value, phase + 4 * quad * pgl::kPhaseStep);
  }
  __device__ void add(int column, float change) const {
    const int64_t at = 4 * first + column;
    table.set_rounded(at, table.get(at) + change, phase + column * pgl::kPhaseStep);
  }
};

// The functions below update one row with a whole warp. `first` is its first quad of `directions`.

__device__ inline void sgd_row(Directions directions, int64_t first, int quads, float rate,
                               Row row) {
  for (int quad = lane_number(); quad < quads; quad += kWarp) {
    float4 value = row.quad(quad);
    add_scaled(value, rate, directions.take_quad(first + quad));
    row.set_quad(quad, value);
  }
}

__device__ inline void adagrad_row(Directions directions, int64_t first, const int32_t* bounds,
                                   int blocks, float rate, float epsilon, Row row, float* squares) {
  for (int block = 0; block < blocks; ++block) {
    const int begin = bounds[block], end = bounds[block + 1];
    float sum = 0;
    for (int column = begin + lane_number(); column < end; column += kWarp) {
      const float direction = directions.read(4 * first + column);
      sum += direction * direction;
    }
    float total = warp_sum(sum) / static_cast<float>(end - begin);
    if (lane_number() == 0) total = squares[block] += total;
    const float scale = rate / (sqrtf(__shfl_sync(kAllLanes, total, 0)) + epsilon);
    for (int column = begin + lane_number(); column < end; column += kWarp) {
      row.add(column, scale * directions.take(4 * first + column));
    }
  }
}

struct Adam {
  float rate, beta1, beta2, epsilon;

  __device__ void step(float direction, float& value, float& mean, float& square) const {
    mean += (1 - beta1) * (direction - mean);
    square += (1 - beta2) * (direction * direction - square);
    value += rate * mean / (sqrtf(square) + epsilon);
  }
};

__device__ inline void adam_row(Directions directions, int64_t first, int quads, Adam adam, Row row,
                                float4* means, float4* squares) {
  for (int quad = lane_number(); quad < quads; quad += kWarp) {
    float4 value = row.quad(quad), mean = means[quad], square = squares[quad];
    const float4 direction = directions.take_quad(first + quad);
    adam.step(direction.x, value.x, mean.x, square.x);
    adam.step(direction.y, value.y, mean.y, square.y);
    adam.step(direction.z, value.z, mean.z, square.z);
    adam.step(direction.w, value.w, mean.w, square.w);
    row.set_quad(quad, value), means[quad] = mean, squares[quad] = square;
  }
}

__device__ inline float4* quads_of(float* table, int64_t row, int row_quads) {
  return reinterpret_cast<float4*>(table) + row * row_quads;
}

// Each lane looks at one use, and then the warp updates the buffered rows among them in turn.
// `*_state` is Adagrad's sums or Adam's means, and `*_squares` is Adam's squares.
PGL_KERNEL(256, 1)
apply_rows(void* node_table, void* context_table, int is_half, int first_column, uint64_t key,
           float* node_state, float* context_state, float* node_squares, float* context_squares,
           const float* node_scales, const float* context_scales, int row_quads,
           const int32_t* bounds, int column_blocks, int uses, int centres, int positions,
           int32_t* claims, int64_t context_claims, int optimizer, const int32_t* rows,
           const int32_t* slots, uint64_t* slot_masses, uint8_t* buffered, void* directions,
           int fixed_point, float rate, float cap, float beta1, float beta2, float epsilon) {
  const int64_t use = thread_number();
  const int is_centre = static_cast<int>(use % positions) < centres;
  int32_t own_row = -1;
  float own_rate = 0;
  bool pending = false;
  if (use < uses && slots[use] == use) {
    own_row = rows[use];
    const float* scales = is_centre ? node_scales : context_scales;
    own_rate = optimizer == kSgd ? damped(rate, cap, slot_masses[use]) : rate;
    own_rate *= scales ? scales[own_row] : 1.0f;
    pending = buffered[use];
    claims[(is_centre ? 0 : context_claims) + own_row] = -1;
    slot_masses[use] = 0;
    buffered[use] = 0;
  }

  const Directions buffer{directions, fixed_point != 0};
  for (unsigned lanes = __ballot_sync(kAllLanes, pending); lanes; lanes &= lanes - 1) {
    const int lane = __ffs(lanes) - 1;
    const int64_t row = __shfl_sync(kAllLanes, own_row, lane);
    const float row_rate = __shfl_sync(kAllLanes, own_rate, lane);
    const bool centre = __shfl_sync(kAllLanes, is_centre, lane);
    const int64_t first = (use - lane_number() + lane) * row_quads;
    const int table = !centre && context_table != node_table;
    const Row values{{centre ? node_table : context_table, is_half != 0},
                     row * row_quads,
                     is_half ? pgl::rounding_phase(key, table, row, first_column) : 0};
    float* state = centre ? node_state : context_state;
    if (optimizer == kSgd) {
      sgd_row(buffer, first, row_quads, row_rate, values);
    } else if (optimizer == kAdagrad) {
      adagrad_row(buffer, first, bounds, column_blocks, row_rate, epsilon, values,
                  state + row * ((column_blocks + 3) / 4 * 4));
    } else {
      adam_row(buffer, first, row_quads, {row_rate, beta1, beta2, epsilon}, values,
               quads_of(state, row, row_quads),
               quads_of(centre ? node_squares : context_squares, row, row_quads));
    }
  }
}

// The buffer in which tiles add up the descent directions of rows that several of them use.
#pragma once

#include "cuda/prelude.cuh"

// A row's mass is kept as an integer, so that its sum does not depend on the order of the atomics.
constexpr float kMassUnit = 0x1p-24f;

// The rule of pgl_dist/embedding/rule.py, for a `cap` of max(STEP_CAP, rate * FREE_MASS).
__device__ inline float damped(float rate, float cap, uint64_t mass) {
  return fminf(rate, cap / (static_cast<float>(mass) * kMassUnit));
}

// Float sums depend on the order in which blocks happen to run. With `fixed_point` the buffer
// holds 64-bit integers instead, whose sums do not, so a seed gives the same bytes each time.
struct Directions {
  static constexpr float kUnit = 0x1p-36f;

  void* values;
  bool fixed_point;

  __device__ float* floats() const { return static_cast<float*>(values); }
  __device__ uint64_t* integers() const { return static_cast<uint64_t*>(values); }

  __device__ void add(int64_t at, float value) const {
    if (fixed_point) {
      atomicAdd(integers() + at, static_cast<uint64_t>(__float2ll_rn(value * (1 / kUnit))));
    } else {
      atomicAdd(floats() + at, value);
    }
  }

  __device__ void add_quad(int64_t quad, const float4& value) const {
#if __CUDA_ARCH__ >= 900
    if (!fixed_point) {
      atomicAdd(static_cast<float4*>(values) + quad, value);
      return;
    }
#endif
    add(4 * quad, value.x);
    add(4 * quad + 1, value.y);
    add(4 * quad + 2, value.z);
    add(4 * quad + 3, value.w);
  }

  __device__ float read(int64_t at) const {
    if (!fixed_point) return floats()[at];
    return static_cast<float>(static_cast<int64_t>(integers()[at])) * kUnit;
  }

  // Taking a value leaves a zero, ready for the next step.
  __device__ float take(int64_t at) const {
    const float value = read(at);
    if (fixed_point) {
      integers()[at] = 0;
    } else {
      floats()[at] = 0;
    }
    return value;
  }

  __device__ float4 take_quad(int64_t quad) const {
    if (fixed_point) {
      return make_float4(take(4 * quad), take(4 * quad + 1), take(4 * quad + 2),
                         take(4 * quad + 3));
    }
    const float4 value = static_cast<float4*>(values)[quad];
    static_cast<float4*>(values)[quad] = zero_quad();
    return value;
  }
};

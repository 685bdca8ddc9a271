// A table of float32 or float16, which kernels read and write as floats.
#pragma once

#include "base/rounding.h"
#include "cuda/prelude.cuh"

typedef unsigned short Half;

#if defined(__CUDACC_VER_MAJOR__)  // the emulator brings its own
__device__ inline float from_half(Half half) {
  float value;
  asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(half));
  return value;
}
__device__ inline Half nearest_half(float value) {
  Half half;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(half) : "f"(value));
  return half;
}
__device__ inline Half cut_to_half(float value) {
  Half half;
  asm("cvt.rz.f16.f32 %0, %1;" : "=h"(half) : "f"(value));
  return half;
}
#endif

struct alignas(8) HalfQuad {
  Half x, y, z, w;
};

__device__ inline float4 widen(const float4& quad) { return quad; }
__device__ inline float4 widen(const HalfQuad& quad) {
  return make_float4(from_half(quad.x), from_half(quad.y), from_half(quad.z), from_half(quad.w));
}

// By base/rounding.h, with the phase of the value's own column.
__device__ inline Half rounded(float value, unsigned phase) {
  return cut_to_half(__uint_as_float(__float_as_uint(value) + (phase >> (32 - pgl::kDroppedBits))));
}

// Stores a step's result. `phase` is that of the quad's first column.
__device__ inline void store_quad(float4& to, const float4& value, unsigned) { to = value; }
__device__ inline void store_quad(HalfQuad& to, const float4& value, unsigned phase) {
  constexpr unsigned kStep = pgl::kPhaseStep;
  to = {rounded(value.x, phase), rounded(value.y, phase + kStep),
        rounded(value.z, phase + 2 * kStep), rounded(value.w, phase + 3 * kStep)};
}

// For kernels whose speed does not depend on knowing the type when they are compiled.
struct AnyTable {
  void* values;
  bool is_half;

  __device__ Half* halves() const { return static_cast<Half*>(values); }
  __device__ float* floats() const { return static_cast<float*>(values); }

  __device__ float get(int64_t at) const {
    return is_half ? from_half(halves()[at]) : floats()[at];
  }

  __device__ void set_nearest(int64_t at, float value) const {
    is_half ? void(halves()[at] = nearest_half(value)) : void(floats()[at] = value);
  }

  __device__ void set_rounded(int64_t at, float value, unsigned phase) const {
    is_half ? void(halves()[at] = rounded(value, phase)) : void(floats()[at] = value);
  }

  __device__ float4 get_quad(int64_t quad) const {
    return is_half ? widen(static_cast<HalfQuad*>(values)[quad])
                   : static_cast<float4*>(values)[quad];
  }

  __device__ void set_quad(int64_t quad, const float4& value, unsigned phase) const {
    is_half ? store_quad(static_cast<HalfQuad*>(values)[quad], value, phase)
            : store_quad(static_cast<float4*>(values)[quad], value, phase);
  }
};

// What every CUDA kernel uses. NVRTC compiles these files for the user's card, and tests/cuda
// compiles the same text for an emulator.
#pragma once

#include "base/host_device.h"

// Declares a kernel, with the threads of its blocks and how many blocks should fit a
// multiprocessor. pgl_dist/devices/kernel.py reads this line and the parameters after it.
// Before sm_90, shared memory holds two of the usual tiles at most, so two blocks may take all the
// registers.
#define PGL_KERNEL(threads, blocks)                     \
  extern "C" __global__ void __launch_bounds__(threads, \
                                               __CUDA_ARCH__ < 900 && blocks > 2 ? 2 : blocks)

// A block's shared memory, of the size that its launch asks for.
extern __shared__ float4 shared_memory[];

constexpr int kWarp = 32;
constexpr unsigned kAllLanes = 0xffffffffu;

__device__ inline int64_t thread_number() { return int64_t{blockIdx.x} * blockDim.x + threadIdx.x; }
__device__ inline int lane_number() { return threadIdx.x % kWarp; }

// Every lane of the warp must call it, and all get the sum.
__device__ inline float warp_sum(float value) {
  for (int distance = kWarp / 2; distance; distance /= 2) {
    value += __shfl_xor_sync(kAllLanes, value, distance);
  }
  return value;
}

// A quad is four neighbouring columns of a row, which one instruction loads.
__device__ inline float4 zero_quad() { return make_float4(0, 0, 0, 0); }

__device__ inline void add_scaled(float4& sum, float scale, const float4& quad) {
  sum.x += scale * quad.x;
  sum.y += scale * quad.y;
  sum.z += scale * quad.z;
  sum.w += scale * quad.w;
}

__device__ inline void add_dot(float& sum, const float4& a, const float4& b) {
  sum += a.x * b.x;
  sum += a.y * b.y;
  sum += a.z * b.z;
  sum += a.w * b.w;
}

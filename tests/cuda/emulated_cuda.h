// Stands in for NVRTC's built-ins, so that g++ compiles a kernel's source unchanged. Like NVRTC it
// includes no standard header. fibers.cpp runs the threads.
#pragma once

#define __CUDACC_RTC__
#define __global__
#define __device__
#define __forceinline__ inline __attribute__((always_inline))
#define __launch_bounds__(threads, blocks)
// These turn `extern __shared__ float4 shared_memory[]` into a pointer that each block sets.
#define __shared__ __thread
#define shared_memory (*emulated_shared_memory)

struct alignas(16) float4 {
  float x, y, z, w;
};
struct alignas(8) int2 {
  int x, y;
};
struct Index {
  unsigned x;
};

extern "C" {
extern __thread Index threadIdx, blockIdx, blockDim, gridDim;
extern __shared__ float4 shared_memory[];
void __syncthreads();
// Waits for the whole warp, and returns the values that its 32 lanes gave.
const unsigned long long* emulated_exchange(unsigned mask, unsigned long long value);
[[noreturn]] void emulated_fault(const char* what);
}

inline float4 make_float4(float x, float y, float z, float w) { return {x, y, z, w}; }

template <class T>
T min(T a, T b) {
  return a < b ? a : b;
}
template <class T>
T max(T a, T b) {
  return a > b ? a : b;
}

inline float fabsf(float x) noexcept { return __builtin_fabsf(x); }
inline float fminf(float a, float b) noexcept { return a != a || b < a ? b : a; }
inline float fmaxf(float a, float b) noexcept { return a != a || b > a ? b : a; }
inline float sqrtf(float x) noexcept { return __builtin_sqrtf(x); }
inline float rsqrtf(float x) { return 1 / __builtin_sqrtf(x); }
inline float __expf(float x) { return __builtin_expf(x); }
inline float __logf(float x) { return __builtin_logf(x); }
inline float __fdividef(float a, float b) { return a / b; }
inline long long __float2ll_rn(float x) { return __builtin_llrintf(x); }
inline unsigned __float_as_uint(float x) { return __builtin_bit_cast(unsigned, x); }
inline float __uint_as_float(unsigned x) { return __builtin_bit_cast(float, x); }
// For the three PTX conversions of cuda/table.cuh, by the CPU's own instructions.
inline float from_half(unsigned short half) {
  typedef short Halves __attribute__((vector_size(16)));
  return __builtin_ia32_vcvtph2ps(Halves{static_cast<short>(half)})[0];
}
template <int kMode>
unsigned short emulated_half(float x) {
  typedef float Floats __attribute__((vector_size(16)));
  return __builtin_ia32_vcvtps2ph(Floats{x}, kMode)[0];
}
inline unsigned short nearest_half(float x) { return emulated_half<0>(x); }
inline unsigned short cut_to_half(float x) { return emulated_half<3>(x); }
inline int __ffs(int x) { return __builtin_ffs(x); }
inline unsigned long long __umul64hi(unsigned long long a, unsigned long long b) {
  return static_cast<unsigned long long>(static_cast<unsigned __int128>(a) * b >> 64);
}

template <class T>
T __shfl_sync(unsigned mask, T value, int lane) {
  unsigned long long bits = 0;
  __builtin_memcpy(&bits, &value, sizeof(T));
  __builtin_memcpy(&value, emulated_exchange(mask, bits) + (lane & 31), sizeof(T));
  return value;
}
template <class T>
T __shfl_xor_sync(unsigned mask, T value, int distance) {
  return __shfl_sync(mask, value, threadIdx.x % 32 ^ distance);
}
template <class T>
T __shfl_up_sync(unsigned mask, T value, unsigned distance) {
  const unsigned lane = threadIdx.x % 32;
  return __shfl_sync(mask, value, lane < distance ? lane : lane - distance);
}
inline unsigned __ballot_sync(unsigned mask, int vote) {
  const unsigned long long* votes = emulated_exchange(mask, vote != 0);
  unsigned result = 0;
  for (int lane = 0; lane < 32; ++lane) result |= static_cast<unsigned>(votes[lane]) << lane;
  return result;
}
inline void __syncwarp(unsigned mask = 0xffffffffu) { emulated_exchange(mask, 0); }

// Blocks may run on several of the host's threads, so these are real atomics.
inline int atomicCAS(int* at, int expected, int value) {
  __atomic_compare_exchange_n(at, &expected, value, false, __ATOMIC_RELAXED, __ATOMIC_RELAXED);
  return expected;
}
template <class T>
T atomicAdd(T* at, T value) {
  T before, after;
  __atomic_load(at, &before, __ATOMIC_RELAXED);
  do {
    after = before + value;
  } while (
      !__atomic_compare_exchange(at, &before, &after, true, __ATOMIC_RELAXED, __ATOMIC_RELAXED));
  return before;
}
#if __CUDA_ARCH__ >= 900
template <>
inline float4 atomicAdd(float4* at, float4 value) {
  return {atomicAdd(&at->x, value.x), atomicAdd(&at->y, value.y), atomicAdd(&at->z, value.z),
          atomicAdd(&at->w, value.w)};
}
#endif

// Calls a kernel with a pointer to each argument, as cuLaunchKernel does.
template <class... Parameters>
void emulated_call(void (*kernel)(Parameters...), void** arguments) {
  [&]<int... kAt>() {
    kernel(*static_cast<Parameters*>(arguments[kAt])...);
  }.template operator()<__integer_pack(sizeof...(Parameters))...>();
}

template <class... Parameters>
int emulated_sizes(void (*)(Parameters...), int* sizes) {
  int count = 0;
  ((sizes[count++] = sizeof(Parameters)), ...);
  return count;
}

#define EMULATED_KERNEL(name)                                                       \
  extern "C" void call_##name(void** arguments) { emulated_call(name, arguments); } \
  extern "C" int sizes_##name(int* sizes) { return emulated_sizes(name, sizes); }

// Lets a header serve both the C++ compiler and NVRTC, which has no standard library.
#pragma once

#if defined(__CUDACC_RTC__)
typedef unsigned char uint8_t;
typedef int int32_t;
typedef long long int64_t;
typedef unsigned long long uint64_t;
#define PGL_HOST_DEVICE __device__ inline
#else
#include <cstdint>
#define PGL_HOST_DEVICE inline
#endif

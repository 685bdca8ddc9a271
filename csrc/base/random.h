// Counter-keyed random numbers. A stream depends on what it is for, never on the thread or rank
// that happens to draw it, so results do not change with the degree of parallelism.
#pragma once

#include "base/host_device.h"

namespace pgl {

class Random {
 public:
  Random() = default;

  // `key` names the seed, the purpose and the epoch (pgl_dist.sampling.keys); `item` the walk or
  // row.
  PGL_HOST_DEVICE Random(uint64_t key, uint64_t item) : state_(mix(key ^ mix(item + kGolden))) {}

  // SplitMix64.
  PGL_HOST_DEVICE uint64_t next() { return mix(state_ += kGolden); }

  // Jumps over `count` numbers, so that threads can share one stream.
  PGL_HOST_DEVICE void skip(uint64_t count) { state_ += count * kGolden; }

  // Uniform on [0, n). The bias is below n / 2^64.
  PGL_HOST_DEVICE uint64_t below(uint64_t n) {
#if defined(__CUDACC_RTC__)
    return __umul64hi(next(), n);
#else
    return static_cast<uint64_t>((static_cast<unsigned __int128>(next()) * n) >> 64);
#endif
  }

  // Uniform on [0, 1).
  PGL_HOST_DEVICE float unit() {
    return static_cast<float>(static_cast<int32_t>(next() >> 40)) * 0x1p-24f;
  }

 private:
  static constexpr uint64_t kGolden = 0x9e3779b97f4a7c15ULL;

  PGL_HOST_DEVICE static uint64_t mix(uint64_t x) {
    x = (x ^ (x >> 30)) * 0xbf58476d1ce4e5b9ULL;
    x = (x ^ (x >> 27)) * 0x94d049bb133111ebULL;
    return x ^ (x >> 31);
  }

  uint64_t state_ = 0;
};

}  // namespace pgl

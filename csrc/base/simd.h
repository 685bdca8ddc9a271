// The vector paths, and which of them this CPU runs. simd_each.h compiles a kernel for each.
#pragma once

#include <cmath>
#include <cstdint>
#include <cstring>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

namespace pgl {

// The floats in the widest vector, which is also one cache line.
constexpr int kMaxLanes = 16;

// Best first.
inline std::vector<std::string> simd_paths() {
  std::vector<std::string> paths;
#if defined(__x86_64__)
  const bool avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
  if (avx2 && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq")) {
    paths.push_back("avx512");
  }
  if (avx2) paths.push_back("avx2");
#endif
  paths.push_back("portable");
  return paths;
}

inline const std::string& require_simd_path(const std::string& path) {
  for (const auto& known : simd_paths()) {
    if (known == path) return path;
  }
  throw std::invalid_argument("this CPU has no vector path '" + path + "'");
}

}  // namespace pgl

// The copy of `symbol` that was compiled for `path`.
#if defined(__x86_64__)
#define PGL_SIMD_PICK(path, symbol)                               \
  (pgl::require_simd_path(path) == "avx512" ? pgl::avx512::symbol \
   : (path) == "avx2"                       ? pgl::avx2::symbol   \
                                            : pgl::portable::symbol)
#else
#define PGL_SIMD_PICK(path, symbol) (pgl::require_simd_path(path), pgl::portable::symbol)
#endif

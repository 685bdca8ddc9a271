// Compiles the file named by PGL_SIMD_KERNEL once for each vector path, each in its own namespace,
// with simd_vector.inc in scope. Include every other header first: a library function that was
// first seen in here could be compiled for a vector width that the CPU lacks.
#include "base/simd.h"

#define PGL_PRAGMA(text) _Pragma(#text)
#if defined(__clang__)
#define PGL_TARGET_BEGIN(isa) \
  PGL_PRAGMA(clang attribute push(__attribute__((target(isa))), apply_to = function))
#define PGL_TARGET_END PGL_PRAGMA(clang attribute pop)
#else
#define PGL_TARGET_BEGIN(isa) PGL_PRAGMA(GCC push_options) PGL_PRAGMA(GCC target(isa))
#define PGL_TARGET_END PGL_PRAGMA(GCC pop_options)
#endif

namespace pgl::portable {
constexpr int kLanes = 4;
#include "base/simd_vector.inc"
#include PGL_SIMD_KERNEL
}  // namespace pgl::portable

#if defined(__x86_64__)
PGL_TARGET_BEGIN("avx2,fma")
namespace pgl::avx2 {
constexpr int kLanes = 8;
#include "base/simd_vector.inc"
#include PGL_SIMD_KERNEL
}  // namespace pgl::avx2
PGL_TARGET_END

PGL_TARGET_BEGIN("avx512f,avx512dq,avx2,fma")
namespace pgl::avx512 {
constexpr int kLanes = 16;
#include "base/simd_vector.inc"
#include PGL_SIMD_KERNEL
}  // namespace pgl::avx512
PGL_TARGET_END
#endif

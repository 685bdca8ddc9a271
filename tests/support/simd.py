import pytest

from pgl_dist._native.graph import simd_paths

# For parametrize: each vector path of the kernels, skipped where this CPU lacks it.
SIMD_PATHS = [
    pytest.param(path, marks=pytest.mark.skipif(path not in simd_paths(), reason=f"needs {path}"))
    for path in ("avx512", "avx2", "portable")
]

from dataclasses import replace

import numpy as np
import pytest
from scipy import sparse

from pgl_dist.spectral.sparse import SparseMatrix
from pgl_dist.spectral.svd import truncated_svd
from tests.support.simd import SIMD_PATHS


def random_matrix(rows, columns, density=0.05):
    """With an empty first row and a full second one."""
    random = np.random.default_rng(rows)
    dense = random.random((rows, columns)) * (random.random((rows, columns)) < density)
    dense[0], dense[1] = 0, 0.5
    return SparseMatrix.from_scipy(sparse.csr_matrix(dense)), dense


@pytest.mark.parametrize("path", SIMD_PATHS)
@pytest.mark.parametrize("width", [1, 7, 32, 43, 255])
def test_the_product_matches_numpy(path, width, monkeypatch):
    monkeypatch.setenv("PGL_DIST_SIMD", path)
    matrix, dense = random_matrix(700, 300)
    x = np.random.default_rng(0).standard_normal((300, width), np.float32)
    np.testing.assert_allclose(matrix.multiply(x), dense @ x, atol=1e-4)
    np.testing.assert_array_equal(matrix.multiply(x, threads=3), matrix.multiply(x))
    ones = replace(matrix, values=None)
    np.testing.assert_allclose(ones.multiply(x), (dense > 0) @ x, atol=1e-4)


def test_scaling_and_adding_work_in_place_on_some_columns():
    matrix, dense = random_matrix(90, 90)
    means = replace(matrix, diagonal=0.25).row_means()
    dense += 0.25 * np.eye(90)
    dense /= dense.sum(axis=1, keepdims=True)
    x, table = np.random.default_rng(0).standard_normal((2, 90, 50), np.float32)
    expected = table.copy()
    expected[:, 3:44] = -2 * dense @ x[:, :41] + 0.5 * table[:, 3:44]
    means.multiply(x[:, :41], out=table[:, 3:44], factor=-2, add=table[:, 3:44], add_factor=0.5)
    np.testing.assert_allclose(table, expected, atol=1e-5)
    np.testing.assert_allclose(means.transposed().multiply(x), dense.T @ x, atol=1e-5)


def test_arrays_that_do_not_fit_are_refused():
    matrix, _ = random_matrix(20, 10)
    x = np.ones((10, 4), np.float32)
    with pytest.raises(ValueError, match="dense has the wrong shape"):
        matrix.multiply(x[:9])
    with pytest.raises(ValueError, match="must be contiguous"):
        matrix.multiply(x, out=np.empty((4, 20), np.float32).T)
    with pytest.raises(ValueError, match="square"):
        replace(matrix, diagonal=1).multiply(x)
    with pytest.raises(IndexError, match="indices"):
        replace(matrix, columns=9).multiply(x[:9])
    with pytest.raises(ValueError, match="own input"):
        random_matrix(10, 10)[0].multiply(x, out=x)


@pytest.mark.parametrize("shape", [(2500, 60), (60, 2500)])
def test_the_svd_matches_lapack_at_any_thread_count(shape):
    matrix, dense = random_matrix(*shape)
    found, again = (
        truncated_svd(matrix, 5, np.random.default_rng(1), iterations=40, threads=threads)
        for threads in (1, 3)
    )
    left, values, right = np.linalg.svd(dense, full_matrices=False)
    np.testing.assert_allclose(found.values, values[:5], rtol=1e-4)
    best = left[:, :5] * values[:5] @ right[:5]
    np.testing.assert_allclose(dense @ found.right @ found.right.T, best, atol=0.01)
    for part, repeated in zip(found, again, strict=True):
        np.testing.assert_array_equal(part, repeated)


def test_directions_beyond_the_rank_are_zero():
    dense = np.kron(np.diag([3.0, 1.0]), np.ones((4, 3)))
    matrix = SparseMatrix.from_scipy(sparse.csr_matrix(dense))
    values, right = truncated_svd(matrix, 50, np.random.default_rng(0))
    assert (values > 0).tolist() == [True, True, False, False, False, False]
    assert not right[:, 2:].any()
    np.testing.assert_allclose(dense @ right @ right.T, dense, atol=1e-5)


@pytest.mark.parametrize("path", SIMD_PATHS)
@pytest.mark.parametrize("width", [16, 48, 144])
def test_a_float16_product_is_rounded_to_a_neighbour_without_bias(path, width, monkeypatch):
    monkeypatch.setenv("PGL_DIST_SIMD", path)
    matrix, dense = random_matrix(300, 300)
    x = np.random.default_rng(0).uniform(1, 2, (300, width)).astype(np.float16)
    exact, out = 0.5 * dense @ x + x, np.empty_like(x)
    matrix.multiply(x, 2, out=out, factor=0.5, add=x, rounding=(1, 0))
    errors = (out - exact) / np.spacing(out)
    assert 0.6 < np.abs(errors).max() < 1.01 and abs(errors.mean()) < 0.02
    assert (out != matrix.multiply(x, out=out.copy(), factor=0.5, add=x, rounding=(2, 0))).any()

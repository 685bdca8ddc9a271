"""The truncated SVD of a sparse matrix, by subspace iteration (Halko et al., SIAM Review 2011)."""

from typing import NamedTuple

import numpy as np

from pgl_dist.spectral.dense import gram, orthonormal, principal_axes, serial_blas, transform
from pgl_dist.spectral.sparse import SparseMatrix

_SPARE_COLUMNS = 16  # the last wanted directions converge faster with more behind them
_SHIFT = 1e-10  # of the energy. It lets a Gram matrix of less than full rank be factored.


class Svd(NamedTuple):
    """Directions beyond the matrix's own rank are zero."""

    values: np.ndarray  # float32 [rank], falling
    right: np.ndarray  # float32 [columns, rank]: the right singular vectors


def truncated_svd(
    matrix: SparseMatrix,
    rank: int,
    start: np.random.Generator | np.ndarray,
    *,
    iterations: int = 8,
    threads: int = 1,
) -> Svd:
    """The `rank` strongest directions, or as many as the shorter side has.

    `start` draws the first guess, or is one: the right singular vectors of a like matrix.
    """
    # The basis lives on the shorter side, where it is cheaper to keep orthonormal.
    is_wide, flipped = matrix.shape[0] < matrix.shape[1], matrix.transposed()
    tall, wide = (flipped, matrix) if is_wide else (matrix, flipped)
    if isinstance(start, np.ndarray):
        basis = matrix.multiply(start, threads) if is_wide else start
    else:
        width = min(rank + _SPARE_COLUMNS, tall.columns)
        basis = start.random((tall.columns, width), np.float32) - np.float32(0.5)
    for left in reversed(range(iterations)):
        basis = wide.multiply(tall.multiply(basis, threads), threads)
        basis = _separated(basis, threads) if left else orthonormal(basis, threads)
    image = tall.multiply(basis, threads)
    values, axes = (part[..., :rank] for part in principal_axes(gram(image, threads)))
    if is_wide:
        right = transform(image, axes / np.where(values > 0, values, np.inf), threads)
    else:
        right = transform(basis, axes * (values > 0), threads)
    return Svd(values.astype(np.float32), right)


def _separated(tall: np.ndarray, threads: int) -> np.ndarray:
    """Nearly orthonormal columns with the same span, by Cholesky QR, which is quick."""
    products = gram(tall, threads)
    products += np.eye(len(products)) * (_SHIFT * products.trace() or 1)
    with serial_blas():
        inverse = np.linalg.inv(np.linalg.cholesky(products))
    return transform(tall, inverse.T, threads)

"""The truncated SVD of a sparse matrix, by subspace iteration (Halko et al., SIAM Review 2011)."""

from typing import NamedTuple

import numpy as np

from pgl_dist.spectral.dense import gram, orthonormal, principal_axes, transform
from pgl_dist.spectral.sparse import SparseMatrix

_SPARE_COLUMNS = 16  # the last wanted directions converge faster with more behind them


class Svd(NamedTuple):
    """Directions beyond the matrix's own rank are zero."""

    values: np.ndarray  # float32 [rank], falling
    right: np.ndarray  # float32 [columns, rank]: the right singular vectors


def truncated_svd(
    matrix: SparseMatrix,
    rank: int,
    random: np.random.Generator,
    *,
    iterations: int = 8,
    threads: int = 1,
) -> Svd:
    """The `rank` strongest directions, or as many as the shorter side has."""
    # The basis lives on the shorter side, where it is cheaper to keep orthonormal.
    is_wide, flipped = matrix.shape[0] < matrix.shape[1], matrix.transposed()
    tall, wide = (flipped, matrix) if is_wide else (matrix, flipped)
    width = min(rank + _SPARE_COLUMNS, tall.columns)
    basis = orthonormal(random.standard_normal((tall.columns, width), np.float32), threads)
    for _ in range(iterations):
        basis = orthonormal(wide.multiply(tall.multiply(basis, threads), threads), threads)
    image = tall.multiply(basis, threads)
    values, axes = (part[..., :rank] for part in principal_axes(gram(image, threads)))
    if is_wide:
        right = transform(image, axes / np.where(values > 0, values, np.inf), threads)
    else:
        right = transform(basis, axes * (values > 0), threads)
    return Svd(values.astype(np.float32), right)

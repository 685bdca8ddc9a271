"""Products of tall matrices on all threads.

A BLAS that divides a product among its threads rounds differently for each count of them. Here
the rows are cut into fixed blocks, and one thread gives each block to a BLAS of one thread.
"""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from functools import cache
from typing import Any, TypeVar

import numpy as np
from numpy.typing import DTypeLike
from threadpoolctl import ThreadpoolController

BLOCK_ROWS = 2048
_ALIGNMENT = 128
# Of the strongest direction's energy. Below it, float32 rows hold only rounding.
_NULL_ENERGY = 1e-12

Result = TypeVar("Result")


def aligned_empty(rows: int, columns: int, dtype: DTypeLike = np.float32) -> np.ndarray:
    """It starts on a pair of cache lines, so that a row touches no more lines than it must."""
    size = rows * columns * np.dtype(dtype).itemsize
    memory = np.empty(size + _ALIGNMENT, np.uint8)
    first = -memory.ctypes.data % _ALIGNMENT
    return memory[first : first + size].view(dtype).reshape(rows, columns)


def scale_to_unit(rows: np.ndarray, length: float | np.ndarray = 1) -> np.ndarray:
    """Gives each row that length in place, and returns those they had. Zeros stay as they are."""
    lengths = np.sqrt(np.einsum("ij,ij->i", rows, rows))
    rows *= (length / np.where(lengths > 0, lengths, 1))[:, None]
    return np.asarray(lengths)


@cache
def _loaded_libraries() -> ThreadpoolController:
    return ThreadpoolController()


def serial_blas() -> AbstractContextManager[Any]:
    """Inside it, NumPy's products and factorisations keep to the thread that calls them."""
    return _loaded_libraries().limit(limits=1, user_api="blas")


def map_blocks(action: Callable[[slice], Result], rows: int, threads: int) -> Iterator[Result]:
    """The results of `action` on each block of rows, in the order of the blocks."""
    blocks = [slice(start, min(start + BLOCK_ROWS, rows)) for start in range(0, rows, BLOCK_ROWS)]
    with serial_blas(), ThreadPoolExecutor(threads) as pool:
        yield from (pool.map if threads > 1 else map)(action, blocks)


def for_blocks(action: Callable[[slice], object], rows: int, threads: int) -> None:
    for _ in map_blocks(action, rows, threads):
        pass


def take_rows(source: np.ndarray, rows: np.ndarray, out: np.ndarray, threads: int) -> None:
    """out[:] = source[rows]."""

    def take(block: slice) -> None:
        source.take(rows[block], axis=0, out=out[block], mode="clip")  # "raise" would copy `out`

    for_blocks(take, len(rows), threads)


def gram(tall: np.ndarray, threads: int = 1) -> np.ndarray:
    """tall.T @ tall, in float64."""

    def of_block(block: slice) -> np.ndarray:
        rows = tall[block].astype(np.float64)
        return rows.T @ rows

    return sum(map_blocks(of_block, len(tall), threads), np.zeros((tall.shape[1],) * 2))


def transform(tall: np.ndarray, small: np.ndarray, threads: int = 1) -> np.ndarray:
    """tall @ small, in float32."""
    out, small = aligned_empty(len(tall), small.shape[1]), np.asarray(small, np.float32)
    for_blocks(lambda at: np.matmul(tall[at], small, out=out[at]), len(tall), threads)
    return out


def principal_axes(gram_matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The singular values and right singular vectors (as columns) behind a Gram matrix.

    The strongest come first, and values that are only rounding become zero.
    """
    with serial_blas():
        energies, axes = np.linalg.eigh(gram_matrix)
    energies[energies < _NULL_ENERGY * energies.max(initial=0)] = 0
    return np.sqrt(energies[::-1].clip(min=0)), axes[:, ::-1]


def orthonormal(tall: np.ndarray, threads: int = 1) -> np.ndarray:
    """Orthonormal columns with the span of `tall`'s. Those beyond its rank are zero."""
    values, axes = principal_axes(gram(tall, threads))
    return transform(tall, axes / np.where(values > 0, values, np.inf), threads)

"""A float32 row for each node, as `Rows` in host memory, and the cache in front of them.

Features that are held as a CSR matrix are read as one.
"""

from collections.abc import Iterable

import numpy as np

from pgl_dist.graph.features import Matrix, is_sparse
from pgl_dist.storage.chunks import Rows


def holds_sparse_rows(source: Rows) -> bool:
    return is_sparse(getattr(source, "array", None))


def held_width(source: Rows) -> int:
    """How many floats a row takes in memory, on average. A sparse one takes fewer than it has."""
    held: Matrix = getattr(source, "array", None)
    return 1 + 4 * held.nnz // max(held.shape[0], 1) if is_sparse(held) else source.shape[1]


def listed(rows: slice | np.ndarray, count: int) -> np.ndarray:
    return np.arange(*rows.indices(count), dtype=np.int32) if isinstance(rows, slice) else rows


class ArrayRows:
    """Over an array, which may be a map of a file that the host's ranks share."""

    def __init__(self, array: Matrix) -> None:
        self.array = array if is_sparse(array) else np.asarray(array)
        self.shape, self.dtype = array.shape, array.dtype

    def read(self, rows: slice | np.ndarray) -> Matrix:
        if is_sparse(self.array) or isinstance(rows, slice):
            return self.array[rows]
        return self.array.take(rows, axis=0)


class HotRows:
    """Which rows a cache holds, and where."""

    def __init__(self, rows: np.ndarray, num_nodes: int) -> None:
        self.rows = rows
        self._slots = np.full(num_nodes, -1, np.int32)
        self._slots[rows] = np.arange(len(rows))

    def find(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each row's slot, or -1, and the places in `rows` of those that are not held."""
        slots = self._slots.take(rows)
        return slots, np.flatnonzero(slots < 0)

    def fill(self, source: Rows, runs: Iterable[slice]) -> np.ndarray:
        """Reads the rows that the cache holds, one slice of `runs` at a time."""
        values = np.empty((len(self.rows), source.shape[1]), np.float32)
        for run in runs:
            values[run] = source.read(self.rows[run])
        return values


class CachedRows:
    """Holds hot rows in this process's memory. Each read makes one read of the rows behind."""

    def __init__(self, behind: Rows, hot: HotRows, values: np.ndarray) -> None:
        self.shape, self.dtype = behind.shape, behind.dtype
        self.last_misses = 0  # of the latest read
        self._behind, self._hot, self._values = behind, hot, values

    def read(self, rows: slice | np.ndarray) -> np.ndarray:
        rows = listed(rows, self.shape[0])
        slots, missed = self._hot.find(rows)
        self.last_misses = len(missed)
        fetched = self._behind.read(rows[missed])
        if len(missed) == len(rows):
            return fetched
        found = self._values.take(slots, axis=0, mode="clip")
        found[missed] = fetched
        return found

"""Stores of input rows in host memory, and the cache in front of them."""

from collections.abc import Iterable
from typing import Any, Protocol

import numpy as np

from pgl_dist.graph.features import Matrix, is_sparse


class Store(Protocol):
    """A float32 row for each node."""

    width: int

    def read(self, rows: np.ndarray) -> Matrix:
        """A new array [len(rows), width], or a CSR matrix if the store holds one."""


def held_width(store: Store) -> int:
    """How many floats a row takes in memory, on average. A sparse row takes fewer than `width`."""
    held: Any = getattr(store, "array", getattr(store, "values", None))
    return 1 + 4 * held.nnz // max(held.shape[0], 1) if is_sparse(held) else store.width


def holds_sparse_rows(store: Store) -> bool:
    return is_sparse(getattr(store, "array", getattr(store, "values", None)))


class ArrayStore:
    """Over an array, which may be a map of a file that the host's ranks share."""

    def __init__(self, array: Matrix) -> None:
        self.array = array if is_sparse(array) else np.asarray(array)
        self.width: int = array.shape[1]

    def read(self, rows: np.ndarray) -> Matrix:
        return self.array[rows] if is_sparse(self.array) else self.array.take(rows, axis=0)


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

    def fill(self, store: Store, runs: Iterable[slice]) -> np.ndarray:
        """Reads the rows that the cache holds, one slice of `runs` at a time."""
        values = np.empty((len(self.rows), store.width), np.float32)
        for run in runs:
            values[run] = store.read(self.rows[run])
        return values


class CachedStore:
    """Holds hot rows in this process's memory. Each read makes one read of the store behind."""

    def __init__(self, behind: Store, hot: HotRows, values: np.ndarray) -> None:
        self.width = behind.width
        self.last_misses = 0  # of the latest read
        self._behind, self._hot, self._values = behind, hot, values

    def read(self, rows: np.ndarray) -> np.ndarray:
        slots, missed = self._hot.find(rows)
        self.last_misses = len(missed)
        fetched = self._behind.read(rows[missed])
        if len(missed) == len(rows):
            return fetched
        found = self._values.take(slots, axis=0, mode="clip")
        found[missed] = fetched
        return found

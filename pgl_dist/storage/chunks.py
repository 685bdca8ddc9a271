"""Goes through a large array in chunks of rows, so that no whole copy of it is ever needed."""

import math
from collections.abc import Iterator
from typing import Any, Protocol

import numpy as np

CHUNK_BYTES = 1 << 24


class Rows(Protocol):
    """Rows of floats that are only read, wherever they are: in a file, on a GPU, on other ranks."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    @property
    def dtype(self) -> np.dtype[Any]: ...

    def read(self, rows: slice | np.ndarray, /) -> np.ndarray:
        """A run of rows, or the listed ones. The result may be a view, or read-only."""


RowArray = np.ndarray | Rows


def read_rows(array: RowArray, rows: slice | np.ndarray) -> np.ndarray:
    return array[rows] if isinstance(array, np.ndarray) else array.read(rows)


def as_run(rows: slice | np.ndarray) -> slice | np.ndarray:
    """Listed rows as a slice, if they follow each other."""
    if isinstance(rows, np.ndarray) and len(rows) and (np.diff(rows) == 1).all():
        return slice(int(rows[0]), int(rows[-1]) + 1)
    return rows


def row_runs(rows: int, row_bytes: int) -> Iterator[slice]:
    """Covers `rows` rows in runs that are small enough to hold."""
    step = max(1, CHUNK_BYTES // max(1, row_bytes))
    return (slice(start, min(start + step, rows)) for start in range(0, rows, step))


def runs_of(array: RowArray) -> Iterator[slice]:
    return row_runs(array.shape[0], math.prod(array.shape[1:]) * array.dtype.itemsize)


def chunks(array: RowArray) -> Iterator[np.ndarray]:
    """The array's rows in order. A single number counts as one row."""
    if not array.shape:
        return iter([np.atleast_1d(np.asarray(array))])
    return (read_rows(array, run) for run in runs_of(array))

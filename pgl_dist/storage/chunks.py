"""Goes through a large array in chunks of rows, so that no whole copy of it is ever needed."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, Protocol, runtime_checkable

import numpy as np

CHUNK_BYTES = 1 << 24
ALL = slice(None)


class Rows(Protocol):
    """Rows of floats that are only read, wherever they are: in a file, on a GPU, on other ranks."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    @property
    def dtype(self) -> np.dtype[Any]: ...

    def read(self, rows: slice | np.ndarray, /) -> np.ndarray:
        """A run of rows, or the listed ones. The result may be a view, or read-only."""


RowArray = np.ndarray | Rows


@runtime_checkable
class Streamed(Protocol):
    """Rows that have their own way to be read from start to end."""

    def stream(self, runs: Iterable[slice] | None = None) -> Iterator[np.ndarray]:
        """Those runs, or all rows in order. Each may be overwritten once the next is asked for."""


@dataclass(frozen=True)
class Columns:
    """Some columns of other Rows. A checkpoint reads a source once for all its Columns."""

    source: Rows
    place: slice

    @property
    def shape(self) -> tuple[int, int]:
        return self.source.shape[0], self.place.stop - self.place.start

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.source.dtype

    def read(self, rows: slice | np.ndarray) -> np.ndarray:
        return self.source.read(rows)[:, self.place]


@dataclass(frozen=True)
class ChosenRows:
    """Some rows of other Rows."""

    source: Rows
    rows: np.ndarray

    @property
    def shape(self) -> tuple[int, ...]:
        return len(self.rows), *self.source.shape[1:]

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.source.dtype

    def read(self, rows: slice | np.ndarray) -> np.ndarray:
        return self.source.read(self.rows[rows])


def read_rows(array: RowArray, rows: slice | np.ndarray) -> np.ndarray:
    return array[rows] if isinstance(array, np.ndarray) else array.read(rows)


def as_run(rows: slice | np.ndarray) -> slice | np.ndarray:
    """Listed rows as a slice, if they follow each other."""
    if isinstance(rows, np.ndarray) and len(rows) and (np.diff(rows) == 1).all():
        return slice(int(rows[0]), int(rows[-1]) + 1)
    return rows


def row_runs(rows: int, row_bytes: int, chunks_a_run: float = 1) -> Iterator[slice]:
    """Covers `rows` rows in runs that are small enough to hold."""
    step = max(1, int(CHUNK_BYTES * chunks_a_run) // max(1, row_bytes))
    return (slice(start, min(start + step, rows)) for start in range(0, rows, step))


def runs_of(array: RowArray) -> Iterator[slice]:
    return row_runs(array.shape[0], math.prod(array.shape[1:]) * array.dtype.itemsize)


def chunks(array: RowArray, runs: Iterable[slice] | None = None) -> Iterator[np.ndarray]:
    """Those runs, or all the array's rows in order. A single number counts as one row."""
    if not array.shape:
        return iter([np.atleast_1d(np.asarray(array))])
    if isinstance(array, Streamed):
        return array.stream(runs)
    return (read_rows(array, run) for run in runs or runs_of(array))


def all_finite(array: RowArray) -> bool:
    return all(np.isfinite(chunk).all() for chunk in chunks(array))

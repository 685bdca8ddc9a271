"""A matrix in a scratch file, for rows that the memory has no room for."""

import os
import tempfile
import weakref
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path

import numpy as np
from numpy.typing import DTypeLike

_AHEAD_BYTES = 1 << 17  # Linux may cut a longer request to read ahead short


def scratch_file(folder: Path, nbytes: int) -> int:
    """Zeros with no name, so that a killed job leaves nothing behind. A full disk fails here."""
    with tempfile.TemporaryFile(dir=folder) as file:
        if hasattr(os, "posix_fallocate"):
            os.posix_fallocate(file.fileno(), 0, nbytes)
        file.truncate(nbytes)
        return os.dup(file.fileno())


class DiskRows:
    """Rows that follow each other move in one call, and none stays in this process's memory."""

    def __init__(self, folder: Path, shape: tuple[int, int], dtype: DTypeLike) -> None:
        self.shape = shape
        self.dtype = np.dtype(dtype)
        self._row_bytes = shape[1] * self.dtype.itemsize
        self._file = scratch_file(folder, max(1, shape[0] * self._row_bytes))
        weakref.finalize(self, os.close, self._file)

    def read(self, rows: slice | np.ndarray, out: np.ndarray | None = None) -> np.ndarray:
        if out is None:
            count = len(range(self.shape[0])[rows]) if isinstance(rows, slice) else len(rows)
            out = np.empty((count, self.shape[1]), self.dtype)
        data = out.reshape(-1).view(np.uint8).data
        for offset, start, stop in self._spans(rows):
            while start < stop:
                done = os.preadv(self._file, [data[start:stop]], offset)
                offset, start = offset + done, start + done
        return out

    def write(self, rows: slice | np.ndarray, values: np.ndarray) -> None:
        data = np.ascontiguousarray(values, self.dtype).reshape(-1).view(np.uint8).data
        for offset, start, stop in self._spans(rows):
            while start < stop:
                done = os.pwrite(self._file, data[start:stop], offset)
                offset, start = offset + done, start + done

    def read_ahead(self, rows: slice | np.ndarray) -> None:
        """Has the system bring the rows into its cache."""
        if not hasattr(os, "posix_fadvise"):
            return
        for offset, start, stop in self._spans(rows):
            for done in range(0, stop - start, _AHEAD_BYTES):
                size = min(_AHEAD_BYTES, stop - start - done)
                os.posix_fadvise(self._file, offset + done, size, os.POSIX_FADV_WILLNEED)

    def _spans(self, rows: slice | np.ndarray) -> Iterator[tuple[int, int, int]]:
        """For each run of consecutive rows, in bytes: its offset, and its place among `rows`."""
        size = self._row_bytes
        if isinstance(rows, slice):
            run = range(self.shape[0])[rows]
            yield run.start * size, 0, len(run) * size
        elif len(rows):
            if not 0 <= rows.min() <= rows.max() < self.shape[0]:
                raise IndexError(f"a row is outside the {self.shape[0]} rows of the table")
            breaks = np.flatnonzero(np.diff(rows) != 1) + 1
            for start, stop in pairwise([0, *breaks.tolist(), len(rows)]):
                yield int(rows[start]) * size, start * size, stop * size

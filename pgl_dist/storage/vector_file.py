"""Reads embeddings.npy in pieces. Unlike a pass over a memory map, that leaves nothing resident."""

import os
import weakref
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from pgl_dist.storage.checksums import Damaged
from pgl_dist.storage.chunks import as_run

# As text, a piece takes some ten times its size.
_PIECE_BYTES = 1 << 21


class VectorFile:
    dtype = np.dtype(np.float32)

    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            mapped = np.load(path, mmap_mode="r")
            if mapped.ndim != 2 or mapped.dtype != np.float32 or not mapped.flags.c_contiguous:
                raise ValueError("it is not a float32 matrix in C order")
        except (ValueError, EOFError) as error:
            raise Damaged(path, str(error)) from None
        self.mapped: np.ndarray = np.asarray(mapped)
        self.rows, self.columns = map(int, mapped.shape)
        self.shape = (self.rows, self.columns)
        self._offset = int(mapped.offset)
        # Held open, so that the pieces and the map agree even if the run is overwritten.
        self._descriptor = os.open(path, os.O_RDONLY)
        weakref.finalize(self, os.close, self._descriptor)

    def read(self, rows: slice | np.ndarray) -> np.ndarray:
        rows = as_run(rows)
        if not isinstance(rows, slice):
            return np.asarray(self.mapped[rows])
        start, stop, _ = rows.indices(self.rows)
        row_bytes = 4 * self.columns
        at = self._offset + start * row_bytes
        raw = os.pread(self._descriptor, (stop - start) * row_bytes, at)
        return np.frombuffer(raw, np.float32).reshape(stop - start, self.columns)

    def pieces(self, piece_bytes: int | None = None) -> Iterator[tuple[slice, np.ndarray]]:
        """Each run of rows in order, with its vectors."""
        step = max(1, (piece_bytes or _PIECE_BYTES) // (4 * self.columns))
        for start in range(0, self.rows, step):
            run = slice(start, min(start + step, self.rows))
            yield run, self.read(run)

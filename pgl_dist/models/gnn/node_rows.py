"""A float32 row for each node, as `Rows` in a host's memory.

Features that are held as a CSR matrix are read as one.
"""

import os
import tempfile
from contextlib import ExitStack

import numpy as np

from pgl_dist.distributed.group import Group
from pgl_dist.errors import JobError
from pgl_dist.graph.features import Matrix, is_sparse
from pgl_dist.storage.chunks import Rows

_MOST_BYTES_IN_MEMORY = 1 << 27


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


class HostRows(ArrayRows):
    """Rows that the ranks of one host fill together, in a temporary file that they all map."""

    def __init__(self, rows: int, width: int, group: Group) -> None:
        self._group = group
        if group.size == 1 and 4 * rows * width <= _MOST_BYTES_IN_MEMORY:
            super().__init__(np.empty((rows, width), np.float32))
            return
        # The file is unlinked as soon as it is mapped, so a killed job does not leave it behind.
        with ExitStack() as stack:
            own = _new_file(4 * rows * width, stack) if group.local_rank == 0 else None
            path = group.gather_json(own)[group.rank - group.local_rank]
            super().__init__(np.memmap(path, np.float32, "r+", shape=(rows, width)))
            group.wait()

    def write(self, rows: np.ndarray, values: np.ndarray) -> None:
        self.array[rows] = values

    def seal(self) -> None:
        self._group.wait()


def _new_file(size: int, stack: ExitStack) -> str:
    try:
        file = stack.enter_context(tempfile.NamedTemporaryFile(prefix="pgl-dist-"))  # noqa: SIM115
        file.truncate(size)
        if hasattr(os, "posix_fallocate"):  # or a full disk would be a SIGBUS
            os.posix_fallocate(file.fileno(), 0, size)
    except OSError as error:
        raise JobError(
            f"A layer's output needs {size / 2**20:,.0f} MB in {tempfile.gettempdir()}: "
            f"{error.strerror}. Set TMPDIR to a folder with room."
        ) from None
    return file.name

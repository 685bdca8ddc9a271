"""Tables in the host's memory, where the CPU's kernels work on them in place."""

import mmap
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from pgl_dist._native.embedding import fill_uniform
from pgl_dist.devices.half import as_type
from pgl_dist.storage.chunks import ALL
from pgl_dist.tables.store import TableStore


class HostTables(TableStore[np.ndarray]):
    def read_rows(self, name: str, rows: slice | np.ndarray, columns: slice = ALL) -> np.ndarray:
        if columns == ALL and isinstance(rows, np.ndarray):
            return self.arrays[name].take(rows, axis=0)  # which is faster than indexing
        return self.arrays[name][rows, columns]

    def write_rows(
        self, name: str, rows: slice | np.ndarray, values: np.ndarray, columns: slice = ALL
    ) -> None:
        table = self.arrays[name]
        if table.dtype == np.float16 and np.ndim(values) == 2:
            values = as_type(np.ascontiguousarray(values), np.float16)
        table[rows, columns] = values

    def _zeros(self, columns: int, dtype: np.dtype[Any]) -> np.ndarray:
        return zero_table(self.num_rows, columns, dtype)

    def fill_uniform(self, name: str, limit: float, key: int) -> None:
        if self.dtype == np.float32:  # in place, on all threads
            corner = self.spec.first_row, self.columns.start
            fill_uniform(self.arrays[name], *corner, limit, key, self._threads)
        else:
            super().fill_uniform(name, limit, key)


def zero_table(rows: int, columns: int, dtype: DTypeLike = np.float32) -> np.ndarray:
    """Page-aligned, so that rows start on cache lines, and on huge pages, since rows are read at
    random and would otherwise miss the TLB each time."""
    memory = mmap.mmap(
        -1, rows * columns * np.dtype(dtype).itemsize, flags=mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS
    )
    if hasattr(mmap, "MADV_HUGEPAGE"):
        with suppress(OSError):  # a kernel that is built without them
            memory.madvise(mmap.MADV_HUGEPAGE)
    return np.frombuffer(memory, dtype).reshape(rows, columns)

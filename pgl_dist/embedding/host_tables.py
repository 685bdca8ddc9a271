"""Tables in the host's memory, where the CPU engines work on them in place."""

import mmap
from contextlib import suppress

import numpy as np

from pgl_dist._native.embedding import fill_uniform
from pgl_dist.config.skipgram import ResolvedSkipGram
from pgl_dist.embedding.sharding import Sharding
from pgl_dist.embedding.tables import ALL, ModelPart, TableStore


class HostTables(TableStore[np.ndarray]):
    def __init__(
        self, num_nodes: int, config: ResolvedSkipGram, sharding: Sharding, part: ModelPart
    ) -> None:
        self._threads = config.threads
        super().__init__(num_nodes, config, sharding, part)

    def read_rows(self, name: str, rows: slice | np.ndarray, columns: slice = ALL) -> np.ndarray:
        if columns == ALL and isinstance(rows, np.ndarray):
            return self.arrays[name].take(rows, axis=0)  # which is faster than indexing
        return self.arrays[name][rows, columns]

    def write_rows(
        self, name: str, rows: slice | np.ndarray, values: np.ndarray, columns: slice = ALL
    ) -> None:
        self.arrays[name][rows, columns] = values

    def _zeros(self, columns: int) -> np.ndarray:
        return zero_table(self.num_nodes, columns)

    def _fill_node_table(self, limit: float, key: int) -> None:
        fill_uniform(self.node.values, 0, self.columns.start, limit, key, self._threads)


def zero_table(rows: int, columns: int) -> np.ndarray:
    """Page-aligned, so that rows start on cache lines, and on huge pages, since rows are read at
    random and would otherwise miss the TLB each time."""
    memory = mmap.mmap(-1, rows * columns * 4, flags=mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS)
    if hasattr(mmap, "MADV_HUGEPAGE"):
        with suppress(OSError):  # a kernel that is built without them
            memory.madvise(mmap.MADV_HUGEPAGE)
    return np.frombuffer(memory, np.float32).reshape(rows, columns)

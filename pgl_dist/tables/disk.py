"""Tables in scratch files, for a job that the memory cannot hold."""

import mmap
import os
from pathlib import Path
from typing import Any

import numpy as np

from pgl_dist.devices.half import as_type
from pgl_dist.storage.chunks import ALL
from pgl_dist.storage.disk_rows import DiskRows, scratch_file
from pgl_dist.tables.host import HostTables
from pgl_dist.tables.sharding import Sharding
from pgl_dist.tables.store import TableSpec, TableStore


class DiskTables(TableStore[DiskRows]):
    """No engine works on them. Their rows are taken into the memory in turns."""

    def __init__(self, spec: TableSpec, sharding: Sharding, threads: int, folder: Path) -> None:
        self._folder = folder
        super().__init__(spec, sharding, threads)

    def read_rows(self, name: str, rows: slice | np.ndarray, columns: slice = ALL) -> np.ndarray:
        return self.arrays[name].read(rows)[:, columns]

    def write_rows(
        self, name: str, rows: slice | np.ndarray, values: np.ndarray, columns: slice = ALL
    ) -> None:
        array = self.arrays[name]
        if values.shape[1] < array.shape[1]:
            given, values = values, array.read(rows)
            values[:, columns] = given
        array.write(rows, as_type(values, array.dtype))

    def read_ahead(self, rows: np.ndarray) -> None:
        for array in self.arrays.values():
            array.read_ahead(rows)

    def _zeros(self, columns: int, dtype: np.dtype[Any]) -> DiskRows:
        return DiskRows(self._folder, (self.num_rows, columns), dtype)


class MappedTables(HostTables):
    """The CPU's kernels work on them as on any others, and the system pages them in and out."""

    def __init__(self, spec: TableSpec, sharding: Sharding, threads: int, folder: Path) -> None:
        self._folder = folder
        super().__init__(spec, sharding, threads)

    def _zeros(self, columns: int, dtype: np.dtype[Any]) -> np.ndarray:
        nbytes = self.num_rows * columns * dtype.itemsize
        file = scratch_file(self._folder, nbytes)
        try:
            memory = mmap.mmap(file, nbytes)
        finally:
            os.close(file)
        return np.frombuffer(memory, dtype).reshape(self.num_rows, columns)

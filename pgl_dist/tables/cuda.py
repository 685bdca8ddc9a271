"""Tables in a CUDA device's memory."""

from typing import Any

import numpy as np

from pgl_dist.devices.device import Device, DeviceArray
from pgl_dist.devices.half import as_type
from pgl_dist.devices.kernel import Kernel
from pgl_dist.tables.sharding import Sharding
from pgl_dist.tables.store import ALL, TableSpec, TableStore


def padded(columns: int) -> int:
    """Kernels load four columns at once."""
    return -(-columns // 4) * 4


class CudaTables(TableStore[DeviceArray]):
    """Each array is [rows, padded(columns)], and its padding stays zero."""

    def __init__(self, spec: TableSpec, sharding: Sharding, threads: int, device: Device) -> None:
        self.device = device
        self._move_rows = Kernel(device, "table_rows.cu", "move_rows")
        super().__init__(spec, sharding, threads)

    def read_rows(self, name: str, rows: slice | np.ndarray, columns: slice = ALL) -> np.ndarray:
        packed = self.device.download(self._move(name, rows, columns, None))
        return as_type(packed, self.dtype_of(name))  # the kernel packs only float32

    def write_rows(
        self, name: str, rows: slice | np.ndarray, values: np.ndarray, columns: slice = ALL
    ) -> None:
        self._move(name, rows, columns, values)

    def _move(
        self, name: str, rows: slice | np.ndarray, columns: slice, values: np.ndarray | None
    ) -> DeviceArray:
        """Between the table and a packed array: into the table if there are `values`."""
        table, listed, first_row = self.arrays[name], None, 0
        if isinstance(rows, slice):
            span = _consecutive(rows, self.num_rows)
            first_row, count = span.start, len(span)
        elif len(rows) and not 0 <= rows.min() <= rows.max() < self.num_rows:
            raise IndexError(f"a row is outside the {self.num_rows} rows of {name}")
        else:
            listed, count = self.device.upload(rows.astype(np.int32)), len(rows)
        place = _consecutive(columns, self.width_of(name))
        packed = self.device.empty((count, len(place)), np.float32)
        if values is not None:
            self.device.write(packed, np.broadcast_to(values, packed.shape))
        self._move_rows.for_each(
            count * len(place),
            table=table,
            is_half=table.dtype == np.float16,
            pitch=table.shape[1],
            rows=listed,
            first_row=first_row,
            count=count,
            first_column=place.start,
            width=len(place),
            packed=packed,
            into_table=values is not None,
        )
        self.device.synchronize()  # before the arrays that it reads are freed
        return packed

    def _zeros(self, columns: int, dtype: np.dtype[Any]) -> DeviceArray:
        return self.device.zeros((self.num_rows, padded(columns)), dtype)

    def fill_uniform(self, name: str, limit: float, key: int) -> None:
        Kernel(self.device, "table_rows.cu", "fill_uniform").for_each(
            self.num_rows * self.width,
            table=self.arrays[name],
            is_half=self.dtype == np.float16,
            pitch=padded(self.width),
            rows=self.num_rows,
            width=self.width,
            first_column=self.columns.start,
            limit=limit,
            key=key,
        )


def _consecutive(part: slice, size: int) -> range:
    span = range(size)[part]
    if span.step != 1:
        raise IndexError("a slice of a table on a GPU takes no step")
    return span

"""Tables in a CUDA device's memory."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from pgl_dist.devices.device import Device, DeviceArray
from pgl_dist.devices.device_rows import ALL, DeviceRows
from pgl_dist.devices.kernel import Kernel
from pgl_dist.distributed.exchange import exchange_on_device
from pgl_dist.distributed.group import Group
from pgl_dist.tables.sharding import Sharding
from pgl_dist.tables.store import TableSpec, TableStore


def padded(columns: int) -> int:
    """Kernels load four columns at once."""
    return -(-columns // 4) * 4


class CudaTables(TableStore[DeviceArray]):
    """Each array is [rows, padded(columns)], and its padding stays zero."""

    def __init__(self, spec: TableSpec, sharding: Sharding, threads: int, device: Device) -> None:
        self.device = device
        super().__init__(spec, sharding, threads)

    def rows(self, name: str) -> DeviceRows:
        return DeviceRows(self.device, self.arrays[name], self.width_of(name))

    def read_rows(self, name: str, rows: slice | np.ndarray, columns: slice = ALL) -> np.ndarray:
        return self.rows(name).read(rows, columns)

    def write_rows(
        self, name: str, rows: slice | np.ndarray, values: np.ndarray, columns: slice = ALL
    ) -> None:
        self.rows(name).write(rows, values, columns)

    def stream(self, name: str, runs: Iterable[slice], columns: slice) -> Iterator[np.ndarray]:
        return self.rows(name).stream(runs, columns)

    def packed(self, name: str, rows: slice | np.ndarray, columns: slice) -> DeviceRows:
        packed = self.rows(name).packed(rows, columns)
        self.device.synchronize()  # since another queue may read it
        return packed

    def is_finite(self) -> bool:
        return all(self.rows(name).is_finite() for name in self.arrays)

    def swap_chunks(
        self, name: str, chunks: np.ndarray, size: int, counts: np.ndarray, group: Group
    ) -> None:
        """Each chunk moves as one long row, so the host lists no rows."""
        words = self.rows(name).as_words()
        by_chunk = words.reshape(self.num_rows // size, size * words.shape[1])
        sizes = counts * by_chunk.shape[1]
        outgoing = by_chunk.packed(chunks).array.reshape(int(sizes.sum()))
        by_chunk.unpack(exchange_on_device(group, outgoing, sizes, sizes), chunks)

    def send_columns(
        self, name: str, rows: np.ndarray, places: list[slice], counts: np.ndarray, group: Group
    ) -> DeviceRows:
        held = self.rows(name).packed(rows)
        widths = np.array([place.stop - place.start for place in places])
        sizes = len(rows) * widths
        outgoing = self.device.empty((int(sizes.sum()),), np.float32)
        for place, end, size in zip(places, np.cumsum(sizes), sizes, strict=True):
            held.pack(outgoing[int(end - size) : int(end)], ALL, place)
        width = int(widths[group.rank])
        received = exchange_on_device(group, outgoing, sizes, counts * width)
        return DeviceRows(self.device, received.reshape(int(counts.sum()), width))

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
            first_row=self.spec.first_row,
            first_column=self.columns.start,
            limit=limit,
            key=key,
        )

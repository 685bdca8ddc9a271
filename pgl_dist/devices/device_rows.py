"""A matrix in a CUDA device's memory, and the ways of its rows in and out."""

from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import Protocol, runtime_checkable

import numpy as np
from numpy.typing import DTypeLike

from pgl_dist.devices.device import Device, DeviceArray, Event
from pgl_dist.devices.kernel import Kernel

ALL = slice(None)
_FILE = "table_rows.cu"


@runtime_checkable
class Packable(Protocol):
    """Rows that may be on a GPU."""

    def packed(self, rows: slice | np.ndarray) -> "DeviceRows | None":
        """A float32 copy in the device's memory, or None if they are not there."""


class DeviceRows:
    """Rows move as *packed* arrays: contiguous, float32, and only of the columns asked for."""

    def __init__(self, device: Device, array: DeviceArray, columns: int | None = None) -> None:
        """`array` is float32 or float16. Past `columns`, it is padding."""
        self.device, self.array = device, array
        self.shape = (len(array), array.shape[1] if columns is None else columns)
        self.dtype = array.dtype
        self._table = {"table": array, "is_half": array.dtype == np.float16}

    @cached_property
    def _move_rows(self) -> Kernel:
        return Kernel(self.device, _FILE, "move_rows", pitch=self.array.shape[1], **self._table)

    @classmethod
    def empty(
        cls, device: Device, rows: int, columns: int, dtype: DTypeLike = np.float32
    ) -> "DeviceRows":
        return cls(device, device.empty((rows, columns), dtype))

    def read(
        self, rows: slice | np.ndarray, columns: slice = ALL, dtype: DTypeLike | None = None
    ) -> np.ndarray:
        """By default in the array's own type."""
        packed = self.packed(rows, columns)
        if np.dtype(dtype or self.dtype) == np.float32:
            return self.device.download(packed.array)
        narrow = DeviceRows.empty(self.device, *packed.shape, np.float16)
        narrow.unpack(packed.array, ALL)
        return self.device.download(narrow.array)

    def write(self, rows: slice | np.ndarray, values: np.ndarray, columns: slice = ALL) -> None:
        packed = self._room_for(rows, columns)
        self.device.write(packed, np.broadcast_to(values, packed.shape))
        self.unpack(packed, rows, columns)
        self.device.synchronize()  # before the packed array is freed

    def packed(self, rows: slice | np.ndarray, columns: slice = ALL) -> "DeviceRows":
        packed = self._room_for(rows, columns)
        self.pack(packed, rows, columns)
        return DeviceRows(self.device, packed)

    def reshape(self, rows: int, columns: int) -> "DeviceRows":
        return DeviceRows(self.device, self.array.reshape(rows, columns))

    def pack(self, packed: DeviceArray, rows: slice | np.ndarray, columns: slice = ALL) -> None:
        """Queues a copy to the start of `packed`. It waits only if the rows are listed."""
        self._move(packed, rows, columns, into_table=False)

    def unpack(self, packed: DeviceArray, rows: slice | np.ndarray, columns: slice = ALL) -> None:
        """The reverse of `pack`."""
        self._move(packed, rows, columns, into_table=True)

    def stream(
        self, runs: Iterable[slice] | None = None, columns: slice = ALL
    ) -> Iterator[np.ndarray]:
        """Through two pinned buffers in turn, so that one fills while the caller has the other."""
        runs = [slice(0, self.shape[0])] if runs is None else list(runs)
        longest = max(run.stop - run.start for run in runs)
        wanted = _consecutive(columns, self.shape[1])
        pinned = [self.device.pinned((longest, self.array.shape[1]), self.dtype) for _ in range(2)]

        def begin(number: int) -> tuple[np.ndarray, Event]:
            rows = self.array[runs[number]]
            buffer = pinned[number % 2][: len(rows)]
            self.device.receive(buffer, rows)
            return buffer, self.device.record()

        coming = begin(0)
        try:
            for number in range(len(runs)):
                buffer, arrived = coming
                if number + 1 < len(runs):
                    coming = begin(number + 1)
                arrived.synchronize()
                yield buffer[:, wanted.start : wanted.stop]
        finally:
            coming[1].synchronize()  # before the buffers are freed

    def is_finite(self) -> bool:
        found = self.device.zeros((1,), np.int32)
        count = self.array.nbytes // self.dtype.itemsize
        kernel = Kernel(self.device, _FILE, "find_not_finite", **self._table)
        kernel.for_each(count, count=count, found=found)
        return not self.device.download(found)[0]

    def as_words(self) -> "DeviceRows":
        """The same bytes, with padding, as float32. Float16 rows then travel at their own size."""
        array = self.array
        shape = (len(array), array.shape[1] * self.dtype.itemsize // 4)
        words = DeviceArray(array.address, shape, np.dtype(np.float32), array.memory)
        return DeviceRows(self.device, words)

    def _room_for(self, rows: slice | np.ndarray, columns: slice) -> DeviceArray:
        counted = _consecutive(rows, self.shape[0]) if isinstance(rows, slice) else rows
        width = len(_consecutive(columns, self.shape[1]))
        return self.device.empty((len(counted), width), np.float32)

    def _move(
        self, packed: DeviceArray, rows: slice | np.ndarray, columns: slice, into_table: bool
    ) -> None:
        listed, first_row = None, 0
        if isinstance(rows, slice):
            run = _consecutive(rows, self.shape[0])
            first_row, count = run.start, len(run)
        elif len(rows) and not 0 <= rows.min() <= rows.max() < self.shape[0]:
            raise IndexError(f"a row is outside the {self.shape[0]} rows of the table")
        else:
            listed, count = self.device.upload(rows.astype(np.int32)), len(rows)
        place = _consecutive(columns, self.shape[1])
        if packed.nbytes < 4 * count * len(place):
            raise ValueError(f"{packed.shape} cannot hold {count} rows of {len(place)} columns")
        self._move_rows.for_each(
            count * len(place),
            rows=listed,
            first_row=first_row,
            count=count,
            first_column=place.start,
            width=len(place),
            packed=packed,
            into_table=into_table,
        )
        if listed is not None:
            self.device.synchronize()  # before the list is freed


def _consecutive(part: slice, size: int) -> range:
    span = range(size)[part]
    if span.step != 1:
        raise IndexError("a slice of a table on a GPU takes no step")
    return span

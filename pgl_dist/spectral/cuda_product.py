"""The products of smoothing on a CUDA device, one strip of columns at a time."""

from functools import partial

import numpy as np

from pgl_dist.devices.device import Device
from pgl_dist.devices.device_rows import ALL, DeviceRows
from pgl_dist.devices.kernel import WARP, Kernel
from pgl_dist.distributed.group import Group
from pgl_dist.distributed.joint_upload import upload_jointly
from pgl_dist.spectral.locality import ReadRows
from pgl_dist.spectral.sparse import SparseMatrix, row_lengths

LONGEST_ROW = 512  # entries that one team of threads sums alone


def product_bytes(matrix: SparseMatrix, columns: int) -> int:
    """What a CudaProduct takes of the device's memory, for a table of so many columns."""
    entries = len(matrix.indices) * (4 if matrix.values is None else 8)
    return entries + (8 * min(columns, WARP) + 16) * matrix.columns


class CudaProduct:
    """Works between two float32 strips of at most a warp's columns."""

    def __init__(self, matrix: SparseMatrix, device: Device, group: Group | None = None) -> None:
        """With a `group`, make it on every rank."""
        self._device, self._nodes = device, matrix.columns
        upload = partial(upload_jointly, device, group=group or Group("gpu"))
        long_rows = np.flatnonzero(row_lengths(matrix.offsets) > LONGEST_ROW).astype(np.int32)
        self._long_rows = len(long_rows)
        self._multiply = Kernel(
            device,
            "smoothing.cu",
            "multiply_strip",
            offsets=upload(matrix.offsets),
            indices=upload(matrix.indices),
            values=None if matrix.values is None else upload(matrix.values),
            row_scales=None if matrix.row_scales is None else upload(matrix.row_scales),
            diagonal=matrix.diagonal,
            rows=self._nodes,
            long_rows=device.upload(long_rows),
            long_count=len(long_rows),
            longest=LONGEST_ROW,
        )

    def renumber(self, read: ReadRows) -> None:
        """A GPU hides the waits for memory behind its other threads."""

    def multiply(self, strip: np.ndarray, first_column: int, times: int, lazy: bool) -> None:
        """For a strip of the host, where the device has no room for the whole table."""
        table = DeviceRows(self._device, self._device.upload(strip))
        self.multiply_table(table, times, lazy)
        self._device.receive(strip, table.array)
        self._device.synchronize()

    def multiply_table(self, table: DeviceRows, times: int, lazy: bool) -> None:
        shape = (self._nodes, min(WARP, table.shape[1]))
        source, target = (self._device.empty(shape, np.float32) for _ in range(2))
        threads = self._multiply.threads
        for first in range(0, table.shape[1], WARP):
            width = min(WARP, table.shape[1] - first)
            lanes = 1 << (width - 1).bit_length()
            blocks = self._long_rows + -(-self._nodes * lanes // threads)
            table.pack(source, ALL, slice(first, first + width))
            for left in reversed(range(times)):
                given = {"in": source, "out": target, "lazy": lazy and not left}
                self._multiply.launch(blocks, 4 * threads, width=width, lanes=lanes, **given)
                source, target = target, source
            table.unpack(source, ALL, slice(first, first + width))
        self._device.synchronize()  # before the strips are freed

"""A shard in a CUDA device's memory. Only the small matrices of whitening are made on the host."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import DTypeLike

from pgl_dist.devices.device import Device, DeviceArray
from pgl_dist.devices.half import as_type
from pgl_dist.devices.kernel import WARP, Kernel
from pgl_dist.spectral.shard import Moments, RowMap, Shard
from pgl_dist.spectral.sparse import SparseMatrix
from pgl_dist.storage.chunks import CHUNK_BYTES, row_runs

LONGEST_ROW = 512  # entries that one warp sums alone
PART_ROWS = 512  # whose moments are summed in float32
_FILE = "smoothing.cu"
_TILE, _TILE_BYTES = 64, 2 * 16 * 64 * 4  # as in that file


def shard_bytes(matrix: SparseMatrix, own_columns: int, width: int, dtype: DTypeLike) -> int:
    """The most that a CudaShard takes of the device's memory."""
    entries = len(matrix.indices) * (4 if matrix.values is None else 8)
    by_node = np.dtype(dtype).itemsize * own_columns + 8 * WARP + 24
    run_bytes = min(CHUNK_BYTES, 4 * width * matrix.columns)
    parts = -(-run_bytes // (4 * width * PART_ROWS))
    return entries + by_node * matrix.columns + 3 * run_bytes + 4 * (parts + 3) * (width + 1) ** 2


class DeviceRows:
    """A device array as Rows, which are read as float32."""

    dtype = np.dtype(np.float32)

    def __init__(
        self, device: Device, rows: int, columns: int, stored: DTypeLike = np.float32
    ) -> None:
        self._device, self.shape = device, (rows, columns)
        self.array = device.empty(self.shape, stored)
        table = {"table": self.array, "pitch": columns, "is_half": np.dtype(stored) == np.float16}
        self._move = Kernel(device, "table_rows.cu", "move_rows", **table)

    def read(self, rows: slice | np.ndarray) -> np.ndarray:
        if isinstance(rows, slice):
            return as_type(self._device.download(self.array[rows]), np.float32)
        if len(rows) and not 0 <= rows.min() <= rows.max() < self.shape[0]:
            raise IndexError(f"a row is outside the {self.shape[0]} rows of the table")
        listed = self._device.upload(rows.astype(np.int32))
        packed = self._device.empty((len(rows), self.shape[1]), np.float32)
        self.move(packed, packed.shape, rows=listed)
        return self._device.download(packed)

    def move(
        self,
        packed: DeviceArray,
        shape: tuple[int, ...],
        first_column: int = 0,
        *,
        rows: DeviceArray | None = None,
        first_row: int = 0,
        back: bool = False,
    ) -> None:
        """Copies some columns of a run or a list of rows to `packed`, or `back` from it."""
        count, width = shape
        place = {"rows": rows, "first_row": first_row, "first_column": first_column, "width": width}
        self._move.for_each(count * width, count=count, packed=packed, into_table=back, **place)


class CudaShard(Shard):
    """Multiplies one strip of a warp's columns at a time, between two spare float32 strips."""

    def __init__(
        self,
        matrix: SparseMatrix,
        places: Sequence[slice],
        width: int,
        device: Device,
        dtype: DTypeLike = np.float32,
    ) -> None:
        self._device, self._nodes, self._width = device, matrix.columns, width
        self._tables = [
            (at, DeviceRows(device, self._nodes, at.stop - at.start, dtype)) for at in places
        ]
        self.pieces = self._tables
        long_rows = np.flatnonzero(np.diff(matrix.offsets) > LONGEST_ROW).astype(np.int32)
        arrays = {"offsets": matrix.offsets, "indices": matrix.indices, "values": matrix.values}
        arrays |= {"row_scales": matrix.row_scales, "long_rows": long_rows}
        self._multiply = Kernel(
            device,
            _FILE,
            "multiply_strip",
            diagonal=matrix.diagonal,
            rows=self._nodes,
            long_count=len(long_rows),
            longest=LONGEST_ROW,
            **{name: self._upload(array) for name, array in arrays.items()},
        )
        self._blocks = len(long_rows) + -(-self._nodes * WARP // self._multiply.threads)
        self._transform, self._scale, self._moments = (
            Kernel(device, _FILE, name, width=width)
            for name in ("transform_rows", "scale_rows", "moments_by_part")
        )
        self._add_parts = Kernel(device, _FILE, "add_parts", size=(width + 1) * width)

    def multiply(self, times: int, *, lazy: bool = False) -> None:
        source, target = (self._device.empty((self._nodes, WARP), np.float32) for _ in range(2))
        for _, table in self._tables:
            for first in range(0, table.shape[1], WARP):
                width = min(WARP, table.shape[1] - first)
                table.move(source, (self._nodes, width), first)
                for left in reversed(range(times)):
                    given = {"in": source, "out": target, "width": width, "lazy": lazy and not left}
                    self._multiply.launch(self._blocks, 4 * self._multiply.threads, **given)
                    source, target = target, source
                table.move(source, (self._nodes, width), first, back=True)
        self._device.synchronize()  # before the strips are freed

    def map_rows(
        self, run: slice, whole: np.ndarray | None, row_map: RowMap, weights: np.ndarray | None
    ) -> Moments:
        device, width = self._device, self._width
        source = None if whole is None else device.upload(whole)
        shift = np.zeros(width, np.float32) if row_map.shift is None else row_map.shift
        matrix = np.eye(width, dtype=np.float32) if row_map.matrix is None else row_map.matrix
        affine = {"shift": device.upload(shift), "matrix": device.upload(matrix)}
        last_column, on_device = (self._upload(a, run) for a in (row_map.last_column, weights))
        chunks = list(row_runs(run.stop - run.start, 4 * width))
        packed = device.empty((chunks[0].stop, width), np.float32)
        mapped = DeviceRows(device, chunks[0].stop, width)
        parts = device.empty((-(-chunks[0].stop // PART_ROWS), width + 1, width), np.float32)
        totals = device.zeros((width + 1, width), np.float64)
        for chunk in chunks:
            rows, first_row = chunk.stop - chunk.start, run.start + chunk.start
            if source is None:
                self._tables[0][1].move(packed, (rows, width), first_row=first_row)
            given = {
                "in": packed if source is None else source[chunk],
                "out": mapped.array,
                "rows": rows,
                **affine,
            }
            self._transform.launch(_tiles(rows, width), _TILE_BYTES, **given)
            given = {"table": mapped.array, "rows": rows}
            last = None if last_column is None else last_column[chunk]
            self._scale.for_each(rows * WARP, last_column=last, **given)
            for place, table in self._tables:
                mapped.move(packed, (rows, table.shape[1]), place.start)
                table.move(packed, (rows, table.shape[1]), first_row=first_row, back=True)
            if on_device is not None:
                count = -(-rows // PART_ROWS)
                given |= {"weights": on_device[chunk], "part_rows": PART_ROWS, "parts": parts}
                self._moments.launch(count * _tiles(width + 1, width), _TILE_BYTES, **given)
                self._add_parts.for_each(
                    (width + 1) * width, parts=parts, count=count, totals=totals
                )
        sums = device.download(totals)
        weight = 0.0 if weights is None else weights[run].sum(dtype=np.float64)
        return Moments(weight, sums[-1], sums[:-1])

    def _upload(self, values: np.ndarray | None, run: slice = slice(None)) -> DeviceArray | None:
        return None if values is None else self._device.upload(values[run])


def _tiles(rows: int, columns: int) -> int:
    return -(-rows // _TILE) * -(-columns // _TILE)

"""A shard in a CUDA device's memory. Only the small matrices of whitening are made on the host."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np
from numpy.typing import DTypeLike

from pgl_dist.devices.device import Device, DeviceArray
from pgl_dist.devices.device_rows import DeviceRows, Packable
from pgl_dist.devices.half import as_type
from pgl_dist.devices.kernel import WARP, Kernel
from pgl_dist.distributed.column_split import ColumnSplit, side_by_side_places
from pgl_dist.distributed.device_split import to_columns, to_rows
from pgl_dist.spectral.cuda_product import CudaProduct, product_bytes
from pgl_dist.spectral.shard import RowMap, Shard
from pgl_dist.spectral.sparse import SparseMatrix
from pgl_dist.storage import chunks
from pgl_dist.storage.chunks import RowArray, read_rows

CHUNKS_A_SHARE = 8  # of the rows that are mapped at once: enough that Python keeps ahead
_FILE = "smoothing.cu"
_TILE, _TILE_BYTES = 64, 2 * 16 * 64 * 4  # as in that file


def shard_bytes(matrix: SparseMatrix, own_columns: int, width: int, dtype: DTypeLike) -> int:
    """The most that a CudaShard takes of the device's memory."""
    table = (np.dtype(dtype).itemsize * own_columns + 4) * matrix.columns
    share = min(CHUNKS_A_SHARE * chunks.CHUNK_BYTES, 4 * width * matrix.columns)
    mapping = 7 * share + 4 * (width + 1) ** 2
    return table + product_bytes(matrix, own_columns) + mapping


class CudaShard(Shard):
    """Between ranks, its rows go from device to device."""

    def __init__(
        self,
        matrix: SparseMatrix,
        split: ColumnSplit,
        device: Device,
        dtype: DTypeLike = np.float32,
    ) -> None:
        self.split, self._device = split, device
        self._product = CudaProduct(matrix, device, split.group)
        nodes, width = split.shape
        self._table = DeviceRows.empty(device, nodes, split.width_of(split.group.rank), dtype)
        places = zip(split.own, side_by_side_places(split.own), strict=True)
        self.pieces = [(place, _DeviceColumns(self._table, own)) for place, own in places]
        self._transform = Kernel(device, _FILE, "transform_rows", width=width)
        self._scale = Kernel(device, _FILE, "scale_rows")

    def load(self, sources: Sequence[RowArray]) -> None:
        places = side_by_side_places([slice(0, source.shape[1]) for source in sources])
        for source, place in zip(sources, places, strict=True):
            for run in self.split.runs(CHUNKS_A_SHARE / self.split.group.size):
                packed = source.packed(run) if isinstance(source, Packable) else None
                if packed is None:
                    self._table.write(run, as_type(read_rows(source, run), np.float32), place)
                else:
                    self._table.unpack(packed.array, run, place)
                    self._device.synchronize()  # before the packed rows are freed

    def multiply(self, times: int, *, lazy: bool = False) -> None:
        self._product.multiply_table(self._table, times, lazy)

    def map_rows(self, row_map: RowMap) -> None:
        device, split, width = self._device, self.split, self.split.shape[1]
        matrix = np.eye(width, dtype=np.float32) if row_map.matrix is None else row_map.matrix
        affine = {"shift": device.upload(row_map.shift), "matrix": device.upload(matrix)}
        runs = list(split.runs(CHUNKS_A_SHARE))
        longest = -(-runs[0].stop // split.group.size)
        alone = split.group.size == 1
        whole, mapped = (DeviceRows.empty(device, longest, width) for _ in range(2))
        last_column = None if row_map.last_column is None else device.upload(row_map.last_column)
        for run in runs:
            share = split.own_share(run)
            rows = share.stop - share.start
            if alone:
                self._table.pack(whole.array, run)
            else:
                whole = to_rows(split, run, self._table.packed(run))
            self._scale_rows(whole, rows * row_map.parts, width // row_map.parts, None)
            given = {"in": whole.array, "out": mapped.array, "rows": rows}
            self._transform.launch(_tiles(rows, width), _TILE_BYTES, **given, **affine)
            if row_map.to_unit:
                last = None if last_column is None else last_column[share]
                self._scale_rows(mapped, rows, width, last)
            back = mapped.array if alone else to_columns(split, run, mapped.reshape(rows, width))
            self._table.unpack(back, run)
        device.synchronize()  # before the arrays are freed

    def _scale_rows(
        self, table: DeviceRows, rows: int, width: int, last: DeviceArray | None
    ) -> None:
        self._scale.for_each(
            rows * WARP, table=table.array, rows=rows, width=width, last_column=last
        )


class _DeviceColumns:
    """Some columns of a shard, as Rows."""

    def __init__(self, table: DeviceRows, place: slice) -> None:
        self._table, self._place = table, place
        self.shape = (table.shape[0], place.stop - place.start)
        self.dtype = table.dtype

    def read(self, rows: slice | np.ndarray) -> np.ndarray:
        return self._table.read(rows, self._place)

    def packed(self, rows: slice | np.ndarray) -> DeviceRows:
        return self._table.packed(rows, self._place)

    def stream(self, runs: Iterable[slice] | None = None) -> Iterator[np.ndarray]:
        return self._table.stream(runs or chunks.runs_of(self), self._place)


def _tiles(rows: int, columns: int) -> int:
    return -(-rows // _TILE) * -(-columns // _TILE)

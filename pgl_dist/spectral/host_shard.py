"""A shard in the host's memory, or on its disk."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
from numpy.typing import DTypeLike

from pgl_dist._native.spectral import RowMapper
from pgl_dist.devices.half import copy_rows, side_by_side
from pgl_dist.devices.host import simd_path
from pgl_dist.distributed.column_split import ColumnSplit, side_by_side_places
from pgl_dist.spectral.dense import aligned_empty, for_blocks
from pgl_dist.spectral.host_product import Product
from pgl_dist.spectral.shard import RowMap, Shard
from pgl_dist.storage.chunks import Columns, RowArray, chunks, read_rows
from pgl_dist.storage.disk_rows import DiskRows

# Of a row, at most. A product reads rows at random, and two cache lines cost little more than one.
STRIP_BYTES = 128
_BLOCK_CHUNKS = 1 / 16  # about one of the blocks that a thread maps
_HALF_COLUMNS = 16  # a float16 strip is padded to a multiple of them


@dataclass(frozen=True)
class _Strip:
    place: slice  # in the whole table
    own_place: slice  # among this rank's columns
    padded: np.ndarray | DiskRows

    @property
    def values(self) -> RowArray:
        columns = slice(0, self.place.stop - self.place.start)
        if isinstance(self.padded, DiskRows):
            return Columns(self.padded, columns)
        return self.padded[:, columns]

    def write(self, run: slice, values: np.ndarray) -> None:
        count, columns = values.shape
        if isinstance(self.padded, DiskRows):
            rows = np.zeros((count, self.padded.shape[1]), self.padded.dtype)
            copy_rows(values, rows[:, :columns])
            self.padded.write(run, rows)
        else:
            copy_rows(values, self.padded[run, :columns])


class HostShard(Shard):
    """Keeps its columns in narrow strips. With a `folder`, those are files there, of which one at
    a time is in the memory.

    Of each run of whole rows, a rank maps `blocks_a_share` blocks at once. That must be alike on
    all ranks.
    """

    def __init__(
        self,
        product: Product,
        split: ColumnSplit,
        threads: int,
        dtype: DTypeLike = np.float32,
        columns_a_strip: int | None = None,
        folder: Path | None = None,
        blocks_a_share: int = 1,
    ) -> None:
        self.split, self._product, self._threads = split, product, threads
        self._chunks_a_share = max(split.group.chunks_a_call, blocks_a_share * _BLOCK_CHUNKS)
        nodes = split.shape[0]
        step = columns_a_strip or STRIP_BYTES // np.dtype(dtype).itemsize
        unit = _HALF_COLUMNS if np.dtype(dtype) == np.float16 else 1
        self._strips: list[_Strip] = []
        for place, own_place in zip(split.own, side_by_side_places(split.own), strict=True):
            for start in range(place.start, max(place.stop, place.start + 1), step):
                columns = min(step, place.stop - start)
                shape = (nodes, -(-columns // unit) * unit)
                padded: np.ndarray | DiskRows
                if folder:
                    padded = DiskRows(folder, shape, dtype)
                else:
                    padded = aligned_empty(*shape, dtype)
                    padded[:, columns:] = 0
                own_start = own_place.start + start - place.start
                own = slice(own_start, own_start + columns)
                self._strips.append(_Strip(slice(start, start + columns), own, padded))
        self.pieces = [(strip.place, strip.values) for strip in self._strips]

    def load(self, sources: Sequence[RowArray]) -> None:
        def write(first: int, own: np.ndarray, block: slice) -> None:
            self._write(slice(first + block.start, first + block.stop), own[block])

        runs = list(self.split.runs())
        for run, *pieces in zip(runs, *(chunks(own, runs) for own in sources), strict=True):
            own = pieces[0] if len(pieces) == 1 else side_by_side(pieces, run.stop - run.start)
            for_blocks(partial(write, run.start, own), len(own), self._threads)

    def renumber(self) -> None:
        self._product.renumber(self._own_columns)

    def multiply(self, times: int, *, lazy: bool = False) -> None:
        strips = [strip for strip in self._strips if strip.padded.shape[1]]
        room = np.empty(0)
        for number, strip in enumerate(strips):
            padded = strip.padded
            if isinstance(padded, np.ndarray):
                self._product.multiply(padded, strip.place.start, times, lazy)
                continue
            size = padded.shape[0] * padded.shape[1]
            if len(room) < size:
                room = aligned_empty(*padded.shape, padded.dtype).reshape(-1)
            values = padded.read(slice(None), out=room[:size].reshape(padded.shape))
            for later in strips[number + 1 : number + 2]:
                assert isinstance(later.padded, DiskRows)
                later.padded.read_ahead(slice(None))
            self._product.multiply(values, strip.place.start, times, lazy)
            padded.write(slice(None), values)

    def map_rows(self, row_map: RowMap) -> None:
        split, last = self.split, row_map.last_column
        mapper = RowMapper(row_map.shift, row_map.matrix, row_map.parts, row_map.to_unit)
        simd = simd_path()

        def apply(strips: list[np.ndarray], at: slice) -> None:
            mapper.apply(strips, None if last is None else last[at], simd)

        def map_copy(at: slice) -> None:
            rows = self._own_columns(at)
            apply([rows], at)
            self._write(at, rows)

        def map_share(whole: np.ndarray, first: int) -> None:
            def map_block(block: slice) -> None:
                apply([whole[block]], slice(first + block.start, first + block.stop))

            for_blocks(map_block, len(whole), self._threads)

        if split.group.size > 1:
            split.group.wait()
            for run in split.runs(self._chunks_a_share):
                whole = split.to_rows(run, self._own_columns(run))
                map_share(whole, split.own_share(run).start)
                self._write(run, split.to_columns(run, whole))
            return
        arrays = [values for _, values in self.pieces if isinstance(values, np.ndarray)]
        if arrays and arrays[0].dtype == np.float32:
            for_blocks(lambda at: apply([a[at] for a in arrays], at), split.shape[0], self._threads)
        else:
            for_blocks(map_copy, split.shape[0], self._threads)

    def _own_columns(self, at: slice | np.ndarray) -> np.ndarray:
        """float32: a copy of this rank's columns, side by side."""
        pieces = [read_rows(values, at) for _, values in self.pieces]
        return side_by_side(pieces, len(pieces[0]))

    def _write(self, run: slice, own_columns: np.ndarray) -> None:
        for strip in self._strips:
            strip.write(run, own_columns[:, strip.own_place])

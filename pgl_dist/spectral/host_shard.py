"""A shard in the host's memory, or on its disk."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
from numpy.typing import DTypeLike

from pgl_dist._native.spectral import RowMapper
from pgl_dist.devices.half import as_type, copy_rows, side_by_side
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
    all ranks, and so must `columns_a_strip`.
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
        self._by_strips = split.in_strips(step)
        self._strips: list[_Strip] = []
        places = self._by_strips.own
        for place, own_place in zip(places, side_by_side_places(places), strict=True):
            columns = place.stop - place.start
            shape = (nodes, -(-columns // unit) * unit)
            padded: np.ndarray | DiskRows
            if folder and columns:
                padded = DiskRows(folder, shape, dtype)
            else:
                padded = aligned_empty(*shape, dtype)
                padded[:, columns:] = 0
            self._strips.append(_Strip(place, own_place, padded))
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
        split, last = self._by_strips, row_map.last_column
        mapper = RowMapper(row_map.shift, row_map.matrix, row_map.parts, row_map.to_unit)
        simd = simd_path()

        def apply(pieces: list[np.ndarray], first: int, block: slice) -> None:
            floats = [as_type(piece[block], np.float32) for piece in pieces]
            mapper.apply(floats, None if last is None else last[first:][block], simd)
            for piece, values in zip(pieces, floats, strict=True):
                if piece.dtype != values.dtype:
                    copy_rows(values, piece[block])

        def map_alone(block: slice) -> None:
            with self._opened(block) as pieces:
                apply(pieces, block.start, slice(0, block.stop - block.start))

        if split.group.size == 1:
            for_blocks(map_alone, split.shape[0], self._threads)
            return
        split.group.wait()
        for run in split.runs(self._chunks_a_share):
            with self._opened(run) as own, split.borrowed_rows(run, own) as pieces:
                map_block = partial(apply, pieces, split.own_share(run).start)
                for_blocks(map_block, len(pieces[0]), self._threads)

    @contextmanager
    def _opened(self, run: slice) -> Iterator[list[np.ndarray]]:
        """Those rows of each strip, contiguous. Changes to them are kept."""
        pieces = [np.ascontiguousarray(read_rows(strip.values, run)) for strip in self._strips]
        yield pieces
        for strip, values in zip(self._strips, pieces, strict=True):
            if isinstance(strip.padded, DiskRows) or not np.may_share_memory(values, strip.padded):
                strip.write(run, values)

    def _own_columns(self, at: slice | np.ndarray) -> np.ndarray:
        """float32: a copy of this rank's columns, side by side."""
        pieces = [read_rows(values, at) for _, values in self.pieces]
        return side_by_side(pieces, len(pieces[0]))

    def _write(self, run: slice, own_columns: np.ndarray) -> None:
        for strip in self._strips:
            strip.write(run, own_columns[:, strip.own_place])

"""A shard in the host's memory, or on its disk."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import DTypeLike

from pgl_dist.devices.half import copy_rows, side_by_side
from pgl_dist.distributed.column_split import ColumnSplit, side_by_side_places
from pgl_dist.spectral.dense import aligned_empty, map_blocks, scale_to_unit
from pgl_dist.spectral.host_product import Product
from pgl_dist.spectral.shard import Moments, RowMap, Shard
from pgl_dist.storage.chunks import Columns, RowArray, chunks, read_rows
from pgl_dist.storage.disk_rows import DiskRows

STRIP_BYTES = 128  # of a row, at most
_CACHE_BYTES = 1 << 24
_BLOCK_CHUNKS = 1 / 16  # about one of the blocks that a thread maps
_HALF_COLUMNS = 16  # a float16 strip is padded to a multiple of them


def strip_columns(nodes: int, dtype: DTypeLike = np.float32) -> int:
    """A product reads its rows at random, which is fastest if the whole strip fits the cache."""
    halved = _CACHE_BYTES // STRIP_BYTES < nodes <= 2 * _CACHE_BYTES // STRIP_BYTES
    return STRIP_BYTES // np.dtype(dtype).itemsize // (2 if halved else 1)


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
    all ranks, and decides how the moments are rounded.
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
        step = columns_a_strip or strip_columns(nodes, dtype)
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
        runs = list(self.split.runs())
        for run, *pieces in zip(runs, *(chunks(own, runs) for own in sources), strict=True):
            own = pieces[0] if len(pieces) == 1 else side_by_side(pieces, run.stop - run.start)
            self._write(run, own)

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

    def _map_own_share(self, row_map: RowMap, weights: np.ndarray | None) -> Moments:
        split = self.split
        if split.group.size == 1:  # then each block goes from the strips and back by itself
            everything = slice(0, split.shape[0])
            return self._map_blocks(everything, self._own_columns, self._write, row_map, weights)
        split.group.wait()
        moments = Moments.zero(split.shape[1])
        for run in split.runs(self._chunks_a_share):
            moments += self._map_share_of(run, row_map, weights)
        return moments

    def _map_share_of(self, run: slice, row_map: RowMap, weights: np.ndarray | None) -> Moments:
        share = self.split.own_share(run)
        whole = self.split.to_rows(run, self._own_columns(run))

        def read(at: slice) -> np.ndarray:
            return whole[at.start - share.start : at.stop - share.start]

        def write(at: slice, rows: np.ndarray) -> None:
            read(at)[:] = rows

        moments = self._map_blocks(share, lambda at: read(at).copy(), write, row_map, weights)
        self._write(run, self.split.to_columns(run, whole))
        return moments

    def _map_blocks(
        self,
        run: slice,
        read: Callable[[slice], np.ndarray],
        write: Callable[[slice, np.ndarray], None],
        row_map: RowMap,
        weights: np.ndarray | None,
    ) -> Moments:
        """`read` gives a copy of whole rows, and `write` takes them back."""

        def map_block(block: slice) -> Moments:
            at = slice(run.start + block.start, run.start + block.stop)
            rows = _mapped(read(at), at, row_map)
            write(at, rows)
            if weights is None:
                return zero
            roots = np.sqrt(weights[at])
            rows *= roots[:, None]
            return Moments(weights[at].sum(dtype=np.float64), roots @ rows, rows.T @ rows)

        zero = Moments.zero(self.split.shape[1])
        return sum(map_blocks(map_block, run.stop - run.start, self._threads), zero)

    def _own_columns(self, at: slice | np.ndarray) -> np.ndarray:
        """float32: a copy of this rank's columns, side by side."""
        pieces = [read_rows(values, at) for _, values in self.pieces]
        return side_by_side(pieces, len(pieces[0]))

    def _write(self, run: slice, own_columns: np.ndarray) -> None:
        for strip in self._strips:
            strip.write(run, own_columns[:, strip.own_place])


def _mapped(rows: np.ndarray, at: slice, row_map: RowMap) -> np.ndarray:
    """It changes `rows`."""
    if row_map.shift is not None:
        rows -= row_map.shift
    if row_map.matrix is not None:
        rows = rows @ row_map.matrix
    if row_map.parts > 1:
        scale_to_unit(rows.reshape(len(rows) * row_map.parts, -1))
    if row_map.last_column is not None:
        scale_to_unit(rows[:, :-1])
        rows[:, -1] = row_map.last_column[at]
    scale_to_unit(rows)
    return rows

"""A shard in the host's memory."""

import logging
from collections.abc import Sequence
from itertools import count

import numpy as np
from numpy.typing import DTypeLike

from pgl_dist.devices.half import copy_rows, side_by_side
from pgl_dist.spectral.dense import aligned_empty, map_blocks, scale_to_unit, take_rows
from pgl_dist.spectral.locality import Renumbering, renumbering
from pgl_dist.spectral.shard import Moments, RowMap, Shard
from pgl_dist.spectral.sparse import SparseMatrix
from pgl_dist.storage.spool import SpillFailed

log = logging.getLogger(__name__)

STRIP_BYTES = 128  # of a row, at most
_CACHE_BYTES = 1 << 24
_HALF_COLUMNS = 16  # a float16 strip is padded to a multiple of them


def strip_columns(nodes: int, dtype: DTypeLike = np.float32) -> int:
    """A product reads its rows at random, which is fastest if the whole strip fits the cache."""
    halved = _CACHE_BYTES // STRIP_BYTES < nodes <= 2 * _CACHE_BYTES // STRIP_BYTES
    return STRIP_BYTES // np.dtype(dtype).itemsize // (2 if halved else 1)


class HostShard(Shard):
    """Keeps its columns in narrow strips, and needs one spare strip beside them."""

    def __init__(
        self,
        matrix: SparseMatrix,
        places: Sequence[slice],
        width: int,
        threads: int,
        dtype: DTypeLike = np.float32,
    ) -> None:
        self._matrix, self._width, self._threads = matrix, width, threads
        nodes, step = matrix.columns, strip_columns(matrix.columns, dtype)
        unit = _HALF_COLUMNS if np.dtype(dtype) == np.float16 else 1
        self._strips: list[tuple[int, np.ndarray]] = []  # the first column, and the padded values
        self.pieces: list[tuple[slice, np.ndarray]] = []
        for whole in places:
            for start in range(whole.start, max(whole.stop, whole.start + 1), step):
                columns = min(step, whole.stop - start)
                strip = aligned_empty(nodes, -(-columns // unit) * unit, dtype)
                strip[:, columns:] = 0
                self._strips.append((start, strip))
                self.pieces.append((slice(start, start + columns), strip[:, :columns]))
        widest = max(strip.shape[1] for _, strip in self._strips)
        self._spare = aligned_empty(nodes, widest, dtype).reshape(-1)
        self._order: Renumbering | None = None
        self._calls = count()

    def renumber(self) -> None:
        """Only `multiply` sees the new numbers, and its sums stay the same to the last bit."""
        if order := renumbering(self._matrix, self._own_rows, self._threads):
            try:
                self._matrix = self._matrix.renumbered(
                    order.old_rows, order.new_rows, self._threads
                )
                self._order = order
            except SpillFailed as error:
                log.warning("Smoothing is slower, since the graph cannot be copied: %s.", error)

    def multiply(self, times: int, *, lazy: bool = False) -> None:
        call, order, threads = next(self._calls), self._order, self._threads
        for first_column, strip in self._strips:
            source, target = strip, self._spare[: strip.size].reshape(strip.shape)
            if order:
                take_rows(source, order.old_rows, target, threads)
                source, target = target, source
            for left in reversed(range(times)):
                factor, add = (0.5, source) if lazy and not left else (1.0, None)
                rounding = (call << 32 | left, first_column)
                self._matrix.multiply(
                    source,
                    threads,
                    out=target,
                    factor=factor,
                    add=add,
                    add_factor=0.5,
                    rounding=rounding,
                )
                source, target = target, source
            if order:
                take_rows(source, order.new_rows, target, threads)
                source = target
            if source is not strip:
                strip[:] = source

    def map_rows(
        self, run: slice, whole: np.ndarray | None, row_map: RowMap, weights: np.ndarray | None
    ) -> Moments:
        def map_block(block: slice) -> Moments:
            at = slice(run.start + block.start, run.start + block.stop)
            rows = self._own_rows(at) if whole is None else whole[block]
            if row_map.shift is not None:
                rows -= row_map.shift
            if row_map.matrix is not None:
                rows = rows @ row_map.matrix
            if row_map.last_column is not None:
                scale_to_unit(rows[:, :-1])
                rows[:, -1] = row_map.last_column[at]
            scale_to_unit(rows)
            for place, strip in self.pieces:
                copy_rows(rows[:, place], strip[at])
            if weights is None:
                return zero
            roots = np.sqrt(weights[at])
            rows *= roots[:, None]
            return Moments(weights[at].sum(dtype=np.float64), roots @ rows, rows.T @ rows)

        zero = Moments.zero(self._width)
        return sum(map_blocks(map_block, run.stop - run.start, self._threads), zero)

    def _own_rows(self, at: slice | np.ndarray) -> np.ndarray:
        """float32: this rank's columns, side by side."""
        pieces = [strip[at] for _, strip in self.pieces]
        return side_by_side(pieces, len(pieces[0]))

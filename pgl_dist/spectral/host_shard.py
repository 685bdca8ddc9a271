"""A shard in the host's memory."""

from collections.abc import Sequence

import numpy as np

from pgl_dist.spectral.dense import aligned_empty, map_blocks, scale_to_unit
from pgl_dist.spectral.shard import RowMap, Shard
from pgl_dist.spectral.sparse import SparseMatrix
from pgl_dist.spectral.whitening import Moments

_CACHE_BYTES = 1 << 24


def strip_columns(nodes: int) -> int:
    """A product reads its rows at random, which is fastest if the whole strip fits the cache."""
    return 16 if _CACHE_BYTES // 128 < nodes <= _CACHE_BYTES // 64 else 32


class HostShard(Shard):
    """Keeps its columns in narrow strips, and needs one spare strip beside them."""

    def __init__(
        self, matrix: SparseMatrix, places: Sequence[slice], width: int, threads: int
    ) -> None:
        self._matrix, self._width, self._threads = matrix, width, threads
        nodes, step = matrix.columns, strip_columns(matrix.columns)
        strips = [
            slice(start, min(start + step, place.stop))
            for place in places
            for start in range(place.start, max(place.stop, place.start + 1), step)
        ]
        self._strips = [(place, aligned_empty(nodes, place.stop - place.start)) for place in strips]
        self._spare = aligned_empty(nodes, min(step, width)).reshape(-1)
        self.pieces = self._strips

    def multiply(self, times: int, *, lazy: bool = False) -> None:
        for _, strip in self._strips:
            source, target = strip, self._spare[: strip.size].reshape(strip.shape)
            for left in reversed(range(times)):
                factor, add = (0.5, source) if lazy and not left else (1.0, None)
                self._matrix.multiply(
                    source, self._threads, out=target, factor=factor, add=add, add_factor=0.5
                )
                source, target = target, source
            if source is not strip:
                strip[:] = source

    def map_rows(
        self, run: slice, whole: np.ndarray | None, row_map: RowMap, weights: np.ndarray | None
    ) -> Moments:
        def map_block(block: slice) -> Moments:
            at = slice(run.start + block.start, run.start + block.stop)
            rows = np.hstack([s[at] for _, s in self._strips]) if whole is None else whole[block]
            if row_map.shift is not None:
                rows -= row_map.shift
            if row_map.matrix is not None:
                rows = rows @ row_map.matrix
            if row_map.last_column is not None:
                scale_to_unit(rows[:, :-1])
                rows[:, -1] = row_map.last_column[at]
            scale_to_unit(rows)
            for place, strip in self._strips:
                strip[at] = rows[:, place]
            if weights is None:
                return zero
            roots = np.sqrt(weights[at])
            rows *= roots[:, None]
            return Moments(weights[at].sum(dtype=np.float64), roots @ rows, rows.T @ rows)

        zero = Moments.zero(self._width)
        return sum(map_blocks(map_block, run.stop - run.start, self._threads), zero)

"""`sharding: replicated`: each rank trains a whole copy on its own walks, and the copies merge."""

from collections.abc import Iterator
from typing import Any, Literal

import numpy as np

from pgl_dist.devices.half import as_type
from pgl_dist.distributed.group import Group
from pgl_dist.models.skipgram.engine import Step
from pgl_dist.sampling.tiles import TileLayout, Tiles
from pgl_dist.tables.host import zero_table
from pgl_dist.tables.store import TableStore

# A merge works in runs of rows. Between local ranks a run stays in the cache; elsewhere it is
# large enough to hide the latency of a collective.
_RUN_BYTES, _REMOTE_RUN_BYTES = 2**18, 2**24
_NEARLY_ALL = 0.9


def merge_rule(name: str) -> Literal["mean", "sum", "combine"]:
    """What becomes of the ranks' changes to an array: a table, or its optimizer's state."""
    if name.endswith((".adam_mean", ".adam_square")):
        return "mean"
    return "sum" if name.endswith(".adagrad") else "combine"


def combine(changes: np.ndarray, group: Group) -> None:
    """Replaces each row of this rank's changes by one change for all ranks.

    A hub is driven the same way on every rank, so adding its changes overshoots. A rare row moves
    in unrelated ways, so averaging wastes most of its training. Scaling the sum by
    sum(|change|^2) / |sum|^2 averages changes that are equal, and adds those that are orthogonal.
    """
    apart = np.einsum("ij,ij->i", changes, changes)
    group.all_reduce(changes)
    group.all_reduce(apart)
    together = np.einsum("ij,ij->i", changes, changes)
    changes *= np.divide(apart, together, out=np.ones_like(apart), where=together > apart)[:, None]


def touched_anywhere(marks: np.ndarray, group: Group) -> np.ndarray:
    """int32: the rows that any rank has marked. Call it on every rank."""
    group.wait()
    bits = np.bitwise_or.reduce(group.all_gather(np.packbits(marks)))
    return np.flatnonzero(np.unpackbits(bits, count=len(marks))).astype(np.int32)


class Replica:
    """Wraps the step of one copy: it notes the rows that the step uses, and merges the copies."""

    def __init__(
        self, inner: Step, tables: TableStore[Any], layout: TileLayout, group: Group
    ) -> None:
        self._inner, self._tables, self._layout, self._group = inner, tables, layout, group
        self.tiles_per_call = inner.tiles_per_call
        # By table. The last mark is that of a walk's padding, which is -1.
        self._marks = {name: np.zeros(tables.num_rows + 1, bool) for name in tables.spec.names}
        self._merged = {
            name: zero_table(*tables.view(name).shape, tables.dtype_of(name))
            for name in tables.arrays
        }

    def begin(self) -> None:
        """Call it before the first step, when all copies are equal."""
        for name, merged in self._merged.items():
            for run in self._tables.runs():
                merged[run] = self._tables.read_rows(name, run)

    def train(self, tiles: Tiles, rates: np.ndarray, keys: np.ndarray) -> float:
        names = self._tables.spec.names
        self._marks[names[0]][tiles.nodes[:, : self._layout.walk_len]] = True
        self._marks[names[-1]][tiles.nodes] = True
        return self._inner.train(tiles, rates, keys)

    def merge(self) -> None:
        for table in self._tables.tables:
            marks = self._marks[table.name]
            touched = touched_anywhere(marks[:-1], self._group)
            marks[:] = False
            for name in table.arrays():
                for rows in self._pieces(touched, name):
                    self._merge_rows(name, rows)

    def _merge_rows(self, name: str, rows: slice | np.ndarray) -> None:
        merged = self._merged[name]
        before = as_type(merged[rows], np.float32)
        changes = as_type(self._tables.read_rows(name, rows), np.float32) - before
        if merge_rule(name) == "combine":
            combine(changes, self._group)
        else:
            self._group.all_reduce(changes)
        if merge_rule(name) == "mean":
            changes /= self._group.size
        changes += before
        merged[rows] = values = as_type(changes, merged.dtype)
        self._tables.write_rows(name, rows, values)

    def _pieces(self, touched: np.ndarray, name: str) -> Iterator[slice | np.ndarray]:
        """Runs of rows cost far less than lists, so if nearly all are touched, all are merged."""
        rows = self._tables.num_rows
        run_bytes = _RUN_BYTES if self._group.link else _REMOTE_RUN_BYTES
        length = max(1, run_bytes // (4 * self._tables.width_of(name)))
        if len(touched) > _NEARLY_ALL * rows:
            return (slice(first, min(first + length, rows)) for first in range(0, rows, length))
        return (touched[first : first + length] for first in range(0, len(touched), length))

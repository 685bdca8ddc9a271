"""`sharding: replicated`: each rank trains a whole copy on its own walks, and the copies merge."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from pgl_dist._native.embedding import mark_rows
from pgl_dist.devices.half import as_type
from pgl_dist.distributed.group import Group
from pgl_dist.models.skipgram.engine import Step
from pgl_dist.models.skipgram.tables import context_table
from pgl_dist.sampling.tiles import TileLayout, Tiles
from pgl_dist.tables.host import zero_table
from pgl_dist.tables.sharding import Sharding
from pgl_dist.tables.store import TableStore

# A merge works in runs of rows. Between local ranks a run stays in the cache; elsewhere it is
# large enough to hide the latency of a collective.
_RUN_BYTES, _REMOTE_RUN_BYTES = 2**17, 2**24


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


@dataclass
class _Touched:
    """The rows of one table that any rank has used since the last merge."""

    columns: int  # the first of a tile's nodes, which are rows of this table
    marks: np.ndarray  # bool, by row
    rows: np.ndarray  # in the order of `before`
    before: dict[str, np.ndarray]  # by array, as at the last merge. Unused room takes no memory.


class Replica:
    """Wraps the step of one copy: it gives the step this rank's walks, and merges the copies."""

    def __init__(
        self, inner: Step, tables: TableStore[Any], layout: TileLayout, sharding: Sharding
    ) -> None:
        self._inner, self._tables, self._group = inner, tables, sharding.group
        self._own_batch = sharding.batch_size
        self.tiles_per_call = 8192 * sharding.copies
        self._touched: list[_Touched] = []
        for table in tables.tables:
            columns = layout.walk_len + (layout.negatives if table is context_table(tables) else 0)
            before = {name: zero_table(*tables.view(name).shape) for name in table.arrays()}
            marks = np.zeros(tables.num_rows, bool)
            self._touched.append(_Touched(columns, marks, np.empty(0, np.int32), before))

    def train(self, tiles: Tiles, rates: np.ndarray, keys: np.ndarray) -> float:
        """Every rank is given all tiles, so all know which rows may change."""
        for touched in self._touched:
            known = len(touched.rows)
            new = np.sort(mark_rows(tiles.nodes, touched.columns, touched.marks))
            touched.rows = np.concatenate([touched.rows, new])
            for name, before in touched.before.items():
                for run in self._runs(known, len(touched.rows), before):
                    before[run] = self._read(name, touched.rows[run])
        mine = slice(self._group.rank, None, self._group.size)
        own = Tiles(np.ascontiguousarray(tiles.nodes[mine]), tiles.shapes[mine].copy())
        steps = -(-len(own) // self._own_batch)
        return self._inner.train(own, rates[:steps], keys[:steps]) if steps else 0.0

    def merge(self) -> None:
        for touched in self._touched:
            for name, before in touched.before.items():
                for run in self._runs(0, len(touched.rows), before):
                    self._merge_rows(name, touched.rows[run], before[run])
            touched.marks[touched.rows] = False
            touched.rows = touched.rows[:0]

    def _merge_rows(self, name: str, rows: np.ndarray, before: np.ndarray) -> None:
        changes = self._read(name, rows)
        changes -= before
        if merge_rule(name) == "mean":
            self._group.all_reduce(changes)
            changes /= self._group.size
        elif merge_rule(name) == "sum":
            self._group.all_reduce(changes)
        else:
            combine(changes, self._group)
        changes += before
        self._tables.write_rows(name, rows, changes)

    def _read(self, name: str, rows: np.ndarray) -> np.ndarray:
        return as_type(self._tables.read_rows(name, rows), np.float32)

    def _runs(self, begin: int, end: int, array: np.ndarray) -> Iterator[slice]:
        run_bytes = _RUN_BYTES if self._group.shares_memory else _REMOTE_RUN_BYTES
        length = max(1, run_bytes // array[0].nbytes)
        return (slice(first, min(first + length, end)) for first in range(begin, end, length))

"""`sharding: replicated`: each rank trains a whole copy on its own walks, and the copies merge."""

import numpy as np

from pgl_dist._native.embedding import number_rows
from pgl_dist.distributed.group import Group
from pgl_dist.embedding.engine import Engine
from pgl_dist.embedding.tables import Tables
from pgl_dist.sampling.tiles import Tiles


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


class ReplicatedEngine:
    """Wraps an engine that works alone, on batches of 1 / ranks of the size."""

    def __init__(
        self, inner: Engine, tables: Tables, batch_size: int, merge_every: int, group: Group
    ) -> None:
        self._inner, self._tables, self._group = inner, tables, group
        self._own_batch = -(-batch_size // group.size)
        self.tiles_a_call = merge_every * batch_size

    def train(self, tiles: Tiles, rates: np.ndarray) -> float:
        """Every rank is given all tiles, so all know which rows may change."""
        rows = np.sort(number_rows(tiles.nodes.ravel())[0])
        before = {name: self.read_rows(name, rows) for name in self._tables.arrays()}
        mine = slice(self._group.rank, None, self._group.size)
        own = Tiles(np.ascontiguousarray(tiles.nodes[mine]), tiles.shapes[mine].copy())
        loss = self._inner.train(own, rates[: -(-len(own) // self._own_batch)]) if len(own) else 0.0
        self._group.wait()
        for name, old in before.items():
            changes = self.read_rows(name, rows)
            changes -= old
            if name.endswith((".adam_mean", ".adam_square")):
                self._group.all_reduce(changes)
                changes /= self._group.size
            elif name.endswith(".adagrad"):
                self._group.all_reduce(changes)
            else:
                combine(changes, self._group)
            changes += old
            self.write_rows(name, rows, changes)
        total = np.array([loss])
        self._group.all_reduce(total)
        return float(total[0])

    def read_rows(self, name: str, rows: np.ndarray) -> np.ndarray:
        return self._inner.read_rows(name, rows)

    def write_rows(self, name: str, rows: np.ndarray, values: np.ndarray) -> None:
        self._inner.write_rows(name, rows, values)

    def to_host(self) -> None:
        self._inner.to_host()

    def from_host(self) -> None:
        self._inner.from_host()

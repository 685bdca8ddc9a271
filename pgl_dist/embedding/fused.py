"""The fused engine: the step as one SIMD kernel, working in the tables' own memory."""

import numpy as np

from pgl_dist._native.embedding import TileKernel
from pgl_dist.config.skipgram import SkipGramConfig
from pgl_dist.distributed.group import Group
from pgl_dist.embedding.rule import BETA1, BETA2, EPSILON, FREE_MASS, STEP_CAP, UpdateRule
from pgl_dist.embedding.tables import Tables
from pgl_dist.machine import simd_path
from pgl_dist.sampling.tiles import TileLayout, Tiles


class FusedEngine:
    def __init__(
        self,
        tables: Tables,
        layout: TileLayout,
        rule: UpdateRule,
        config: SkipGramConfig,
        group: Group,
    ) -> None:
        assert config.threads
        self.tiles_a_call = 8192 * min(config.threads, 8) if group.size == 1 else 16384
        self._batch_size, self._group = config.batch_size, group
        self._lock_free = group.size == 1 and not config.deterministic
        self._arrays = tables.arrays()
        self._kernel = TileKernel(
            tables=[[table.values, *table.states.values()] for table in tables.distinct],
            paces=[tables.paces.get(table.name) for table in tables.distinct],
            bounds=tables.bounds,
            walk=layout.walk_len,
            negatives=layout.negatives,
            usual=layout.weights(layout.num_shapes - 1),
            shapes=layout.all_weights(),
            optimizer=rule.optimizer,
            step_cap=STEP_CAP,
            free_mass=FREE_MASS,
            beta1=BETA1,
            beta2=BETA2,
            epsilon=EPSILON,
            simd=simd_path(),
            threads=config.threads,
        )

    def train(self, tiles: Tiles, rates: np.ndarray) -> float:
        if self._lock_free:
            by_tile = rates[np.arange(len(tiles)) // self._batch_size]
            return self._kernel.train_lock_free(tiles.nodes, tiles.shapes, by_tile)
        shape = (min(self._batch_size, len(tiles)), self._kernel.values_a_tile)
        room, loss = np.empty(shape, np.float32), 0.0
        for batch, rate in zip(tiles.batches(self._batch_size), rates, strict=True):
            logits = room[: len(batch)]
            self._kernel.score(batch.nodes, batch.shapes, logits)
            self._group.all_reduce(logits)
            loss += self._kernel.update(logits, rate)
        return loss / self._group.size

    def read_rows(self, name: str, rows: np.ndarray) -> np.ndarray:
        return self._arrays[name].take(rows, axis=0)

    def write_rows(self, name: str, rows: np.ndarray, values: np.ndarray) -> None:
        self._arrays[name][rows] = values

    def to_host(self) -> None:
        """The kernel works in the arrays themselves."""

    def from_host(self) -> None:
        """The kernel works in the arrays themselves."""

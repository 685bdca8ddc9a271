"""The fused engine: the step as one SIMD kernel, working in the tables' own memory."""

import numpy as np

from pgl_dist._native.embedding import TileKernel
from pgl_dist.config.skipgram import SkipGramConfig
from pgl_dist.devices.host import simd_path
from pgl_dist.distributed.even_split import even_slice
from pgl_dist.distributed.group import Group
from pgl_dist.embedding.rule import BETA1, BETA2, EPSILON, FREE_MASS, STEP_CAP, UpdateRule
from pgl_dist.embedding.tables import Tables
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
        self._arrays, self._room = tables.arrays(), np.empty((0, 0, 0), np.float32)
        self._kernel = TileKernel(
            tables=[[table.values, *table.states.values()] for table in tables.distinct],
            rate_scales=[tables.rate_scales.get(table.name) for table in tables.distinct],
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
        group, largest = self._group, min(self._batch_size, len(tiles))
        if largest > self._room.shape[1]:
            shape = (largest, self._kernel.values_a_tile)
            if group.shares_memory:
                self._room = group.shared_floats(group.size + 1, *shape)
            else:
                self._room = np.empty((1, *shape), np.float32)
        step = self._step_in_shared_memory if group.shares_memory else self._step
        return sum(map(step, tiles.batches(self._batch_size), rates), 0.0)

    def _step(self, batch: Tiles, rate: float) -> float:
        values = self._room[0, : len(batch)]
        self._kernel.score(batch.nodes, batch.shapes, values)
        self._group.all_reduce(values)
        loss = self._kernel.weigh(self._room, 0, len(batch), values)
        self._kernel.update(values, rate)
        return loss / self._group.size

    def _step_in_shared_memory(self, batch: Tiles, rate: float) -> float:
        """The same sums without copies. A rank adds up and weighs only its share of the tiles."""
        group, parts, values = self._group, self._room[:-1], self._room[-1, : len(batch)]
        self._kernel.score(batch.nodes, batch.shapes, parts[group.rank, : len(batch)])
        group.wait()
        own = even_slice(len(batch), group.rank, group.size)
        loss = self._kernel.weigh(parts, own.start, own.stop, values)
        group.wait()
        group.bytes_sent += group.reduce_cost(values.nbytes)
        self._kernel.update(values, rate)
        return loss

    def read_rows(self, name: str, rows: np.ndarray) -> np.ndarray:
        return self._arrays[name].take(rows, axis=0)

    def write_rows(self, name: str, rows: np.ndarray, values: np.ndarray) -> None:
        self._arrays[name][rows] = values

    def to_host(self) -> None:
        """The kernel works in the arrays themselves."""

    def from_host(self) -> None:
        """The kernel works in the arrays themselves."""

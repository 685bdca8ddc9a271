"""The fused step on a CPU: one SIMD kernel, working in the tables' own memory."""

from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor

import numpy as np

from pgl_dist._native.embedding import TileKernel
from pgl_dist.devices.host import simd_path
from pgl_dist.distributed.even_split import even_slice
from pgl_dist.models.skipgram.keys import ResolvedSkipGram
from pgl_dist.models.skipgram.rule import BETA1, BETA2, EPSILON, FREE_MASS, STEP_CAP
from pgl_dist.sampling.tiles import TileLayout, Tiles
from pgl_dist.tables.host import HostTables
from pgl_dist.tables.sharding import Sharding


def tile_kernel(
    tables: HostTables, layout: TileLayout, threads: int, simd: str | None = None
) -> TileKernel:
    return TileKernel(
        tables=[[table.values, *table.states.values()] for table in tables.tables],
        rate_scales=[tables.rate_scales.get(table.name) for table in tables.tables],
        bounds=tables.bounds,
        first_column=tables.columns.start,
        walk=layout.walk_len,
        negatives=layout.negatives,
        usual=layout.weights(layout.num_shapes - 1),
        shapes=layout.all_weights(),
        optimizer=tables.optimizer,
        step_cap=STEP_CAP,
        free_mass=FREE_MASS,
        beta1=BETA1,
        beta2=BETA2,
        epsilon=EPSILON,
        simd=simd or simd_path(),
        threads=threads,
    )


class FusedStep:
    def __init__(
        self,
        tables: HostTables,
        layout: TileLayout,
        config: ResolvedSkipGram,
        sharding: Sharding,
        simd: str | None = None,
    ) -> None:
        self._batch_size, self._group = sharding.batch_size, sharding.step_group
        alone = self._group.size == 1
        self.tiles_per_call = 8192 * min(config.threads, 8) if alone else 16384
        self._lock_free = alone and not config.deterministic
        self._logits = np.empty((0, 0, 0), np.float32)  # [parts, tiles, values of a tile]
        self._kernel = tile_kernel(tables, layout, config.threads, simd)
        # A float16 step writes back whole rows, and would undo the one that it overlaps.
        is_remote = not (alone or self._group.link)
        overlaps = is_remote and not config.deterministic and tables.dtype == np.float32
        self._next_kernel = tile_kernel(tables, layout, config.threads, simd) if overlaps else None

    def train(self, tiles: Tiles, rates: np.ndarray, keys: np.ndarray) -> float:
        if self._lock_free:
            steps, within = np.divmod(np.arange(len(tiles)), self._batch_size)
            tile_keys = keys[steps] + within.astype(np.uint64)
            return self._kernel.train_lock_free(tiles.nodes, tiles.shapes, rates[steps], tile_keys)
        group, largest = self._group, min(self._batch_size, len(tiles))
        if largest > self._logits.shape[1]:
            shape = (largest, self._kernel.values_per_tile)
            if group.link:
                self._logits = group.link.floats(group.size + 1, *shape)
            else:
                self._logits = np.empty((2 if self._next_kernel else 1, *shape), np.float32)
        batches = tiles.batches(self._batch_size)
        if self._next_kernel:
            return self._overlapped_steps([self._kernel, self._next_kernel], batches, rates, keys)
        step = self._step_in_shared_memory if group.link else self._step
        return sum(map(step, batches, rates, keys.tolist()), 0.0)

    def _overlapped_steps(
        self,
        kernels: list[TileKernel],
        batches: Iterator[Tiles],
        rates: np.ndarray,
        keys: np.ndarray,
    ) -> float:
        """A batch's scores cross the network while the last batch updates and the next is scored.

        Scores therefore miss the last step's change, as those of threads without locks do.
        """
        loss, summing = 0.0, deque[tuple[int, np.ndarray, Future[None]]]()

        def update() -> float:
            step, values, summed = summing.popleft()
            summed.result()
            kernel = kernels[step % 2]
            own_loss = kernel.weigh(values[None], 0, len(values), values)
            kernel.update(values, rates[step], int(keys[step]))
            return own_loss

        with ThreadPoolExecutor(1, "all_reduce") as network:
            for step, batch in enumerate(batches):
                values = self._logits[step % 2, : len(batch)]
                kernels[step % 2].score(batch.nodes, batch.shapes, values)
                summing.append((step, values, network.submit(self._group.all_reduce, values)))
                if step:
                    loss += update()
            if summing:
                loss += update()
        return loss / self._group.size

    def _step(self, batch: Tiles, rate: float, key: int) -> float:
        values = self._logits[0, : len(batch)]
        self._kernel.score(batch.nodes, batch.shapes, values)
        self._group.all_reduce(values)
        loss = self._kernel.weigh(self._logits, 0, len(batch), values)
        self._kernel.update(values, rate, key)
        return loss / self._group.size

    def _step_in_shared_memory(self, batch: Tiles, rate: float, key: int) -> float:
        """The same sums without copies. A rank adds up and weighs only its share of the tiles."""
        group, parts, values = self._group, self._logits[:-1], self._logits[-1, : len(batch)]
        self._kernel.score(batch.nodes, batch.shapes, parts[group.rank, : len(batch)])
        group.wait()
        own = even_slice(len(batch), group.rank, group.size)
        loss = self._kernel.weigh(parts, own.start, own.stop, values)
        group.wait()
        group.count_traffic(group.reduce_cost(values.nbytes))
        self._kernel.update(values, rate, key)
        return loss

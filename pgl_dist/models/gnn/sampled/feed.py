"""Brings each step its batch and its input rows, ahead of time where the layout allows."""

import logging
import time
from collections.abc import Generator, Iterator
from contextlib import ExitStack, closing
from dataclasses import dataclass

import numpy as np

from pgl_dist.config.sizes import rows_in
from pgl_dist.devices.memory import host_memory
from pgl_dist.distributed.group import Group
from pgl_dist.models.gnn.inference import Inference, summed_inputs
from pgl_dist.models.gnn.keys import ResolvedSampled
from pgl_dist.models.gnn.layouts import Layout
from pgl_dist.models.gnn.neighbor_sum import prepare_backward
from pgl_dist.models.gnn.network import Features
from pgl_dist.models.gnn.node_rows import holds_sparse_rows
from pgl_dist.models.gnn.sampled.batches import Batch, BatchMaker
from pgl_dist.models.gnn.sampled.cache import CacheFetch, RowCache, hottest_first
from pgl_dist.models.gnn.sampled.device import free_device_bytes
from pgl_dist.models.gnn.sparse_rows import SparseRows, model_input
from pgl_dist.sampling.ahead import ahead
from pgl_dist.sampling.blocks import Block
from pgl_dist.sampling.remote import SamplerProcesses
from pgl_dist.storage.chunks import Rows

log = logging.getLogger(__name__)

_AUTO_SHARE_OF_HOST = 0.25


@dataclass(frozen=True)
class LoadedBatch:
    """A batch with its inputs."""

    batch: Batch
    inputs: np.ndarray | SparseRows | CacheFetch
    blocks: list[Block | None]  # the first is None if `inputs` is already aggregated
    rows: np.ndarray  # of `inputs`
    misses: tuple[int, int]  # as `RowCache.last_misses`
    seconds: dict[str, float]


class Feed:
    def __init__(
        self, config: ResolvedSampled, layout: Layout, make: BatchMaker, group: Group
    ) -> None:
        self._config, self._layout, self._make, self._group = config, layout, make, group
        # Where sampling cannot overlap the step, it may as well use the step's threads.
        self._threads = config.threads if layout.collective else config.sample_workers
        self._inputs: Rows = layout.features
        self._cache: RowCache | None = None
        if config.preprocess:
            self._inputs = Inference(layout, group, config.threads).preprocessed(config)
        if config.data_device != "cpu":
            self.hold(np.arange(layout.num_nodes, dtype=np.int32), config.data_device)
        # Dropout on the inputs must come before their sum, and a GPU sums faster than its host.
        drops_inputs = config.dropout and config.input_dropout
        self._sums = group.device == "cpu" and config.sums_inputs_ahead and not drops_inputs
        self._sums = self._sums and not holds_sparse_rows(self._inputs)  # their sums would be dense

    def fill_cache(self, size: str | float, steps_per_epoch: int) -> None:
        """On a GPU, call this after a trial step, since `auto` takes the memory that is left."""
        config, layout, on_gpu = self._config, self._layout, self._group.device == "gpu"
        row_bytes = 4 * self._inputs.shape[1]
        if size == "auto":
            on_host = int(host_memory() * _AUTO_SHARE_OF_HOST / self._group.local_size)
            size = free_device_bytes() if on_gpu else on_host
        ranked = hottest_first(config.cache_policy, layout, self._make, steps_per_epoch)
        rows = np.sort(ranked[: rows_in(size, layout.num_nodes, row_bytes)])
        log.info(
            f"The cache holds {len(rows):,} of {len(ranked):,} rows "
            f"({len(rows) * row_bytes / 2**20:.1f} MB), chosen by {config.cache_policy}."
        )
        self.hold(rows, self._group.device)

    def hold(self, rows: np.ndarray, where: str) -> None:
        self._inputs = self._cache = RowCache(self._inputs, rows, self._layout, self._group, where)

    def stream(self, steps: range) -> Generator[LoadedBatch, None, None]:
        with ExitStack() as stack:
            batches: Iterator[Batch] = map(self._make, steps)
            if self._config.remote_sample:
                samplers = SamplerProcesses(self._make, steps, self._config.sample_workers)
                batches = stack.enter_context(closing(samplers)).batches()
            loaded: Iterator[LoadedBatch] = (self.load(batches) for _ in steps)
            # Collectives and the device's operators belong to the main thread.
            if not self._layout.collective and self._config.graph_device == "cpu":
                loaded = stack.enter_context(closing(ahead(loaded)))
            yield from loaded

    def load(self, batches: Iterator[Batch]) -> LoadedBatch:
        """Takes one batch, and reads its rows."""
        began = time.perf_counter()
        batch = next(batches)
        blocks: list[Block | None] = [None] if self._config.preprocess else []
        blocks += batch.blocks
        for block in blocks[1:]:
            if block and self._group.device == "cpu":
                prepare_backward(self._config, block)
        sampled = time.perf_counter()

        source, rows = self._inputs, batch.rows
        first = blocks[0]
        inputs: np.ndarray | SparseRows | CacheFetch
        if self._cache and self._cache.where != "cpu":
            inputs = self._cache.fetch(rows)
        elif self._sums and first:
            inputs = summed_inputs(self._config, first, source, self._threads)
            blocks[0], rows = None, first.destination_rows
        else:
            inputs = model_input(source.read(rows), rows)
        misses = self._cache.last_misses if self._cache else (0, 0)
        seconds = {"sample": sampled - began, "copy": time.perf_counter() - sampled}
        return LoadedBatch(batch, inputs, blocks, rows, misses, seconds)

    def inputs(self, loaded: LoadedBatch) -> Features:
        """Call this on the main thread."""
        if isinstance(loaded.inputs, CacheFetch):
            assert self._cache
            return self._cache.tensor(loaded.inputs)
        return loaded.inputs

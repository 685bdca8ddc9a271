"""Makes a job's vectors from its tables, and keeps them until a step changes the tables."""

import logging
from collections.abc import Sequence
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from pathlib import Path

from pgl_dist.devices import cuda
from pgl_dist.distributed.group import Group
from pgl_dist.graph.graph import Graph
from pgl_dist.models.skipgram.keys import ResolvedSkipGram
from pgl_dist.models.skipgram.smoothing import smooth
from pgl_dist.models.skipgram.vectors import Vectors
from pgl_dist.progress import phase
from pgl_dist.spectral.host_shard import HostShard
from pgl_dist.spectral.shard import Shard
from pgl_dist.spectral.sparse import SparseMatrix
from pgl_dist.storage.spool import SpillFailed, spilling_to

log = logging.getLogger(__name__)

# Of a table. A larger one is smoothed only once it is saved, and has given up its memory.
MOST_BYTES_BESIDE_TABLES = 1 << 27


class OutputVectors:
    def __init__(
        self, tables: Vectors, graph: Graph, config: ResolvedSkipGram, group: Group
    ) -> None:
        self._tables, self._graph, self._config, self._group = tables, graph, config, group
        self._made: Vectors | None = None
        self._begun: Future[Vectors] | None = None
        self._worker = ThreadPoolExecutor(1, "smoothing")
        self._closed = False

    def forget(self) -> None:
        self._made = None

    def begin(self) -> None:
        """Smooths beside the caller, who may now read the tables but never again change them.

        Collectives and a GPU's work must come from one thread, so those jobs wait for `get`.
        """
        nodes, width = self._tables.shape
        free = self._group.size == 1 and self._config.device == "cpu"
        small = 4 * nodes * width <= MOST_BYTES_BESIDE_TABLES
        if free and small and self._config.smooths and self._made is None:
            self._begun = self._worker.submit(self._make)

    def read_from(self, saved: Vectors) -> None:
        """Lets go of the tables, for a copy of them."""
        self._tables = saved

    def get(self) -> Vectors:
        """Call it on every rank."""
        if self._made is None:
            self._made = self._begun.result() if self._begun else self._make()
        return self._made

    def close(self) -> None:
        self._closed = True
        self._worker.shutdown()

    def _make(self) -> Vectors:
        config, graph = self._config, self._graph
        rounds, hops = config.smooth_rounds, config.smooth_hops
        if not rounds or not hops:
            return self._tables
        scratch = Path(config.output) if config.output else None
        with phase("Smoothing", rounds) as progress, spilling_to(scratch):

            def after_round() -> None:
                progress.advance()
                if self._closed:
                    raise CancelledError

            try:
                return smooth(self._tables, graph, rounds, hops, self._shard, after_round)
            except SpillFailed as error:  # a directed graph's copy: the job reports a full disk
                raise error.cause from None

    def _shard(self, matrix: SparseMatrix, places: Sequence[slice], width: int) -> Shard:
        dtype = self._config.table_dtype
        if self._config.runs_cuda_kernels:
            from pgl_dist.spectral.cuda_shard import CudaShard, shard_bytes

            device = cuda.open_device()
            needed = shard_bytes(matrix, sum(at.stop - at.start for at in places), width, dtype)
            if needed <= (free := device.free_bytes()):
                return CudaShard(matrix, places, width, device, dtype)
            log.warning(
                "Smoothing needs %s MB and the GPU has %s MB free, so it runs on the CPU.",
                *(f"{nbytes >> 20:,}" for nbytes in (needed, free)),
            )
        return HostShard(matrix, places, width, self._config.threads, dtype)

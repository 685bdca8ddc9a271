"""Makes the vectors that a job gives out from its node table."""

import logging
from collections.abc import Sequence
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from pgl_dist.devices import cuda
from pgl_dist.devices.memory import size_text
from pgl_dist.graph.graph import Graph
from pgl_dist.models.skipgram.keys import ResolvedSkipGram
from pgl_dist.models.skipgram.smoothing import smooth
from pgl_dist.progress import phase
from pgl_dist.spectral.host_shard import HostShard
from pgl_dist.spectral.shard import Shard
from pgl_dist.spectral.sparse import SparseMatrix
from pgl_dist.storage.spool import SpillFailed, spilling_to
from pgl_dist.tables.joined import JoinedRows

log = logging.getLogger(__name__)

# Of a table. A larger one is smoothed only once it is saved, and has given up its memory.
MOST_BYTES_BESIDE_TABLES = 1 << 27


@dataclass(frozen=True)
class PlainVectors(JoinedRows):
    """The node table, whose columns are those of one model or of LINE's two orders."""

    untrained: np.ndarray  # bool [nodes, models]

    def read(self, rows: slice | np.ndarray) -> np.ndarray:
        values = super().read(rows)
        models = np.hsplit(values, self.untrained.shape[1])
        for own, untrained in zip(models, self.untrained[rows].T, strict=True):
            own[untrained] = 0
            if len(models) > 1:  # the two orders differ in scale, and would not count alike
                lengths = np.sqrt(np.einsum("ij,ij->i", own, own, dtype=np.float64))
                own /= np.where(lengths > 0, lengths, 1).astype(own.dtype)[:, None]
        return values


@dataclass(frozen=True)
class SmoothedVectors(JoinedRows):
    """A lone node has no neighbours to take a vector from, so it keeps its plain one."""

    plain: PlainVectors
    lone: np.ndarray  # bool by row

    def read(self, rows: slice | np.ndarray) -> np.ndarray:
        values = super().read(rows)
        lone = self.lone[rows]
        if lone.any():
            values[lone] = self.plain.read(rows)[lone]
        return values


class Smoother:
    def __init__(self, graph: Graph, lone: np.ndarray, config: ResolvedSkipGram) -> None:
        self._graph, self._lone, self._config = graph, lone, config
        self._begun: Future[JoinedRows] | None = None
        self._worker = ThreadPoolExecutor(1, "smoothing")
        self._closed = False

    def begin(self, plain: PlainVectors) -> None:
        """Smooths beside the caller, who may now read the tables but never again change them.

        Collectives and a GPU's work must come from one thread, so those jobs wait for `vectors`.
        """
        nodes, width = plain.shape
        free = plain.group.size == 1 and self._config.device == "cpu"
        if free and 4 * nodes * width <= MOST_BYTES_BESIDE_TABLES:
            self._begun = self._worker.submit(self._smooth, plain)

    def vectors(self, plain: PlainVectors) -> JoinedRows:
        """Call it on every rank."""
        return self._begun.result() if self._begun else self._smooth(plain)

    def close(self) -> None:
        self._closed = True
        self._worker.shutdown()

    def _smooth(self, plain: PlainVectors) -> JoinedRows:
        config = self._config
        rounds, hops = config.smooth_rounds, config.smooth_hops
        if not rounds or not hops:
            return plain
        scratch = Path(config.output) if config.output else None
        with phase("Smoothing", rounds) as progress, spilling_to(scratch):

            def after_round() -> None:
                progress.advance()
                if self._closed:
                    raise CancelledError

            try:
                rows = smooth(plain, self._graph, rounds, hops, self._shard, after_round)
            except SpillFailed as error:  # a directed graph's copy: the job reports a full disk
                raise error.cause from None
        return SmoothedVectors(rows.own, rows.shape, rows.group, plain, self._lone)

    def _shard(self, matrix: SparseMatrix, places: Sequence[slice], width: int) -> Shard:
        dtype = self._config.table_dtype
        if self._config.runs_cuda_kernels:
            from pgl_dist.spectral.cuda_shard import CudaShard, shard_bytes

            device = cuda.open_device()
            needed = shard_bytes(matrix, sum(at.stop - at.start for at in places), width, dtype)
            free = device.free_bytes()
            if needed <= free:
                return CudaShard(matrix, places, width, device, dtype)
            log.warning(
                "Smoothing needs %s and the GPU has %s free, so it runs on the CPU.",
                size_text(needed),
                size_text(free),
            )
        return HostShard(matrix, places, width, self._config.threads, dtype)

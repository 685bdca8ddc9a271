"""Makes the vectors that a job gives out from its node table."""

import logging
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from pgl_dist.devices import cuda, memory
from pgl_dist.devices.memory import limited_to, size_text
from pgl_dist.distributed.column_split import ColumnSplit
from pgl_dist.graph.graph import Graph
from pgl_dist.models.skipgram.keys import ResolvedSkipGram
from pgl_dist.models.skipgram.layout import Layout
from pgl_dist.models.skipgram.schedule import Schedule
from pgl_dist.models.skipgram.smoothing import smooth, smoothing_matrix
from pgl_dist.progress import phase
from pgl_dist.spectral.host_product import HostProduct, Product
from pgl_dist.spectral.host_shard import HostShard
from pgl_dist.spectral.means import both_ways
from pgl_dist.spectral.shard import Shard
from pgl_dist.spectral.sparse import SparseMatrix
from pgl_dist.storage.spool import SpillFailed, spilling_to
from pgl_dist.tables.joined import JoinedRows

log = logging.getLogger(__name__)

# Of a table on the host. A larger one is smoothed only once it is saved, in the tables' place.
MOST_BYTES_BESIDE_TABLES = 1 << 27
_SHARE_BESIDE_TABLES = 1 / 32  # of the host's memory, at most
_GPU_STRIP_COLUMNS = (32, 16, 8, 4)  # that a GPU multiplies at once for a table on the host


@dataclass(frozen=True)
class PlainVectors(JoinedRows):
    """The node table, whose columns are those of one model or of LINE's two orders."""

    untrained: np.ndarray  # bool [nodes, models]

    def finished(self, rows: slice | np.ndarray, whole: np.ndarray) -> np.ndarray:
        untrained = self.untrained[rows]
        if untrained.shape[1] == 1 and not untrained.any():
            return whole
        values = whole.copy()
        models = np.hsplit(values, untrained.shape[1])
        for own, own_untrained in zip(models, untrained.T, strict=True):
            own[own_untrained] = 0
            if len(models) > 1:  # the two orders differ in scale, and would not count alike
                lengths = np.sqrt(np.einsum("ij,ij->i", own, own, dtype=np.float64))
                own /= np.where(lengths > 0, lengths, 1).astype(own.dtype)[:, None]
        return values


@dataclass(frozen=True)
class SmoothedVectors(JoinedRows):
    """A lone node has no neighbours to take a vector from, so it keeps its plain one."""

    lone: np.ndarray  # bool by row
    given_rows: np.ndarray  # the lone rows that `init_from` gave a vector. The others have zeros.
    given_vectors: np.ndarray

    def finished(self, rows: slice | np.ndarray, whole: np.ndarray) -> np.ndarray:
        lone = self.lone[rows]
        if not lone.any():
            return whole
        values = whole.copy()
        values[lone] = 0
        numbers = np.arange(*rows.indices(len(self.lone))) if isinstance(rows, slice) else rows
        is_given = np.isin(numbers, self.given_rows)
        values[is_given] = self.given_vectors[np.searchsorted(self.given_rows, numbers[is_given])]
        return values


class Smoother:
    def __init__(
        self, graph: Graph, lone: np.ndarray, config: ResolvedSkipGram, layout: Layout
    ) -> None:
        self._graph, self._lone, self._config, self._layout = graph, lone, config, layout
        self._folder = Path(str(config.output))
        self._begun: Future[JoinedRows] | None = None
        self._worker = ThreadPoolExecutor(1, "smoothing")
        self._closed = False

    def begin(self, plain: PlainVectors) -> None:
        """Smooths beside the caller if there is room, unless that would take collectives."""
        config, (nodes, width) = self._config, plain.shape
        if self._layout != Layout() or not config.smooth_rounds:
            return
        most_bytes = min(MOST_BYTES_BESIDE_TABLES, _SHARE_BESIDE_TABLES * memory.host_memory())
        is_small = 4 * nodes * width <= most_bytes and not config.memory
        if not (config.runs_cuda_kernels or is_small):
            return
        with self._within_limits():
            graph = both_ways(self._graph)
            matrix, split = smoothing_matrix(graph), plain.split()
            if config.runs_cuda_kernels:
                shard = self._shard_on_gpu(matrix, split, beside=True)
            else:
                shard = self._shard(matrix, split)
            if shard:
                vectors = self._load(shard, plain)
                self._begun = self._worker.submit(self._smooth, shard, graph, vectors)

    def vectors(
        self, plain: PlainVectors, after_reading: Callable[[], None] = lambda: None
    ) -> JoinedRows:
        """Call it on every rank. `after_reading` may free the table."""
        if self._begun:
            return self._begun.result()
        if not self._config.smooth_rounds:
            return plain
        with self._within_limits():
            graph = both_ways(self._graph)
            shard = self._shard(smoothing_matrix(graph), plain.split())
            vectors = self._load(shard, plain)
        after_reading()
        return self._smooth(shard, graph, vectors)

    def close(self) -> None:
        self._closed = True
        self._worker.shutdown()

    @contextmanager
    def _within_limits(self) -> Iterator[None]:
        try:
            with spilling_to(self._folder), limited_to(self._config.memory_bytes):
                yield
        except SpillFailed as error:  # a directed graph's copy: the job reports a full disk
            raise error.cause from None

    def _load(self, shard: Shard, plain: PlainVectors) -> SmoothedVectors:
        """Returns what will be the vectors."""
        with phase("Reading the table for smoothing"):
            shard.load([columns for _, columns in plain.own])
        given = np.flatnonzero(self._lone & ~plain.untrained.all(axis=1))
        vectors = plain.read(given) if len(given) else np.empty((0, plain.shape[1]), np.float32)
        return SmoothedVectors(shard.pieces, plain.shape, plain.group, self._lone, given, vectors)

    def _smooth(self, shard: Shard, graph: Graph, vectors: SmoothedVectors) -> JoinedRows:
        config = self._config
        rounds = None if config.smooth_rounds == "auto" else config.smooth_rounds
        schedule = Schedule(rounds, config.smooth_hops, config.smooth_detail)
        models = 2 if config.joins_orders else 1
        with phase("Smoothing", schedule.expected_rounds) as progress, spilling_to(self._folder):

            def after_round() -> None:
                if len(schedule.taken) <= schedule.expected_rounds:
                    progress.advance()
                if self._closed:
                    raise CancelledError

            smooth(shard, graph, schedule, config.threads, models, after_round)
        return vectors

    def _shard(self, matrix: SparseMatrix, split: ColumnSplit) -> Shard:
        config, columns = self._config, self._layout.strip_columns
        folder = self._folder if columns else None
        product: Product = HostProduct(matrix, config.threads)
        if config.runs_cuda_kernels:
            on_gpu = self._shard_on_gpu(matrix, split)
            if on_gpu:
                return on_gpu
            product, columns = self._strips_on_gpu(matrix, columns) or (product, columns)
        threads = config.threads
        blocks = max(split.group.gather_json(threads))
        columns = min(filter(None, split.group.gather_json(columns)), default=0)
        return HostShard(product, split, threads, config.table_dtype, columns, folder, blocks)

    def _shard_on_gpu(
        self, matrix: SparseMatrix, split: ColumnSplit, *, beside: bool = False
    ) -> Shard | None:
        """None unless every rank's GPU has room. With `beside`, it is for another thread."""
        from pgl_dist.spectral.cuda_shard import CudaShard, shard_bytes

        device, dtype, group = cuda.open_device(), self._config.table_dtype, split.group
        needed = shard_bytes(matrix, split.width_of(group.rank), split.shape[1], dtype)
        if not all(group.gather_json(needed <= device.free_bytes())):
            return None
        return CudaShard(matrix, split, device.second_queue() if beside else device, dtype)

    def _strips_on_gpu(self, matrix: SparseMatrix, widest: int) -> tuple[Product, int] | None:
        """A product for strips of the host, with their columns. `widest` is 0 for any."""
        from pgl_dist.spectral.cuda_product import CudaProduct, product_bytes

        device = cuda.open_device()
        free = device.free_bytes()
        for columns in _GPU_STRIP_COLUMNS:
            padded = max(columns, 16) if self._config.table_dtype == "float16" else columns
            needed = product_bytes(matrix, padded) + 4 * padded * matrix.columns
            if needed <= free and columns <= (widest or columns):
                log.info("The GPU smooths %d columns at a time, since it is full.", padded)
                return CudaProduct(matrix, device), padded
        log.warning(
            "Smoothing needs %s and the GPU has %s free, so it runs on the CPU.",
            size_text(needed),
            size_text(free),
        )
        return None

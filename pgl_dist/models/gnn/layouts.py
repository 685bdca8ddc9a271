"""Where a sampled GNN finds the graph: whole on each host, or one part a rank.

Every row here is a row of the whole graph.
"""

import logging
from functools import cached_property
from typing import Protocol

import numpy as np

from pgl_dist.distributed.even_split import even_slice
from pgl_dist.distributed.exchange import all_to_all
from pgl_dist.distributed.group import Group
from pgl_dist.graph.features import Matrix
from pgl_dist.graph.graph import Graph
from pgl_dist.models.gnn.node_rows import ArrayRows, HostRows, OwnedRows, Router, by_row
from pgl_dist.partition.part import Part, roles_of
from pgl_dist.runs.folder import RunFolder
from pgl_dist.sampling.blocks import arcs_into, offsets_of, whole_graph_block
from pgl_dist.sampling.neighbors import Hop, HopSampler, NeighborSampler
from pgl_dist.storage.chunks import Rows, row_runs
from pgl_dist.training.part_outputs import write_run_outputs

log = logging.getLogger(__name__)

# The ranks fill them together: each writes its `own_rows`, and then all seal them.
WritableRows = HostRows | OwnedRows


class Layout(Protocol):
    """If `collective`, then `sample`, `arcs` and each `Rows.read` talk to the other ranks.

    All ranks then call them equally often, from the main thread, with no rows if need be.
    """

    collective: bool
    num_nodes: int
    num_arcs: int
    in_degree: np.ndarray  # float32 [nodes], summed weights
    out_degree: np.ndarray
    features: Rows
    classes: tuple[str, ...]  # empty without labels
    own_weights: np.ndarray | None  # of some arcs; the ranks' shares are disjoint, and cover all
    num_train: int  # over all ranks
    own_split: list[np.ndarray]  # by role, the labelled rows that this rank alone scores
    own_rows: np.ndarray  # int32, ascending: the rows that this rank computes in inference
    own_arc_counts: np.ndarray  # the number of arcs into each of `own_rows`

    def own_seeds(self, batch: np.ndarray) -> np.ndarray:
        """This rank's int32 rows of a batch. `batch` indexes the sorted training rows."""

    def labels(self, rows: np.ndarray) -> np.ndarray:
        """`Labels.values` of this rank's seeds, or of rows in `own_split`."""

    def arcs(self, batch: np.ndarray) -> np.ndarray:
        """int32 [2, len(batch)], sources and destinations, on every rank.

        Arcs are numbered by destination, and then by source.
        """

    def sample(self, rows: np.ndarray, fan_out: int, key: int) -> Hop:
        """What `NeighborSampler.sample` gives on the whole graph."""

    def cacheable_rows(self) -> np.ndarray:
        """The int32 rows that are worth a place in this rank's cache."""

    def new_rows(self, width: int) -> WritableRows:
        """Every rank calls this."""

    def write_outputs(self, folder: RunFolder, embeddings: Rows) -> None:
        """Writes the nodes, the labels and the embeddings. Every rank calls this."""


class ReplicatedLayout:
    """Every host has the whole graph, and ranks take equal shares of each batch."""

    collective = False

    def __init__(self, graph: Graph, group: Group, threads: int) -> None:
        self.graph, self._group = graph, group
        self.whole = whole = whole_graph_block(graph)
        self.sampler: HopSampler = NeighborSampler(
            whole.offsets, whole.sources, whole.weights, threads
        )
        self.num_nodes, self.num_arcs = graph.num_nodes, len(whole.sources)
        arcs = even_slice(self.num_arcs, group.rank, group.size)
        self.own_weights = None if whole.weights is None else whole.weights[arcs]
        self.in_degree, self.out_degree = whole.in_degree, whole.out_degree
        self.features: Rows = ArrayRows(graph.feature_matrix)

        labels = graph.labels
        self.classes = labels.classes if labels else ()
        roles = roles_of(graph) if labels else np.full(graph.num_nodes, -1)
        split = [graph.nodes[roles == role] for role in range(3)]
        self._train, self.num_train = split[0], len(split[0])
        self.own_split = [rows[even_slice(len(rows), group.rank, group.size)] for rows in split]

        # Each host computes every row, so that inference needs no traffic between hosts.
        work = whole.offsets + np.arange(self.num_nodes + 1)
        share = even_slice(int(work[-1]), group.local_rank, group.local_size)
        start, stop = np.searchsorted(work, [share.start, share.stop])
        self.own_rows = np.arange(start, stop, dtype=np.int32)
        self.own_arc_counts = np.diff(whole.offsets[start : stop + 1])

    def own_seeds(self, batch: np.ndarray) -> np.ndarray:
        return self._train[batch[even_slice(len(batch), self._group.rank, self._group.size)]]

    def labels(self, rows: np.ndarray) -> np.ndarray:
        assert self.graph.labels
        return np.asarray(self.graph.labels.values[rows])

    def arcs(self, batch: np.ndarray) -> np.ndarray:
        destinations = np.searchsorted(self.whole.offsets, batch, side="right") - 1
        return np.stack([self.whole.sources[batch], destinations.astype(np.int32)])

    def sample(self, rows: np.ndarray, fan_out: int, key: int) -> Hop:
        return self.sampler.sample(rows, fan_out, key)

    def cacheable_rows(self) -> np.ndarray:
        return self.graph.nodes

    def new_rows(self, width: int) -> HostRows:
        return HostRows(self.num_nodes, width, self._group)

    def write_outputs(self, folder: RunFolder, embeddings: Rows) -> None:
        if self._group.rank == 0:
            folder.write_nodes(self.graph.ids, self.graph.labels)
            width = embeddings.shape[1]
            runs = row_runs(self.num_nodes, 4 * width)
            folder.write_embeddings((self.num_nodes, width), map(embeddings.read, runs))


class ClosureLayout(ReplicatedLayout):
    """A rank trains on its own part's nodes, and so reads only the rows of their closure."""

    def __init__(
        self, graph: Graph, group: Group, threads: int, owners: np.ndarray, closure: np.ndarray
    ) -> None:
        """`owners` is the part of each training node, and `closure` this rank's rows."""
        super().__init__(graph, group, threads)
        self._is_own, self._closure = owners == group.rank, closure

    def own_seeds(self, batch: np.ndarray) -> np.ndarray:
        return self._train[batch[self._is_own[batch]]]

    def cacheable_rows(self) -> np.ndarray:
        return self._closure


class DistributedLayout:
    """A rank holds only its own part's arcs, features and labels, and trains on its own nodes.

    Of the others, it knows the owner and degrees.
    """

    collective = True

    def __init__(
        self, part: Part, features: Matrix, roles: np.ndarray, group: Group, threads: int
    ) -> None:
        """`features` are the own nodes' input rows, and `roles` is from `labelled_roles`."""
        self._part = part
        self._group, self._router = group, Router(part, group)
        self.num_nodes = part.num_nodes
        self.num_arcs = int(sum(group.gather_json(len(part.neighbors))))
        self.own_rows, self.own_arc_counts = part.rows[: part.size], np.diff(part.offsets)
        self.in_degree = by_row(part, part.in_degree[: part.size], group)
        self.out_degree = by_row(part, part.out_degree[: part.size], group)
        self.own_weights = part.weights
        self._sources = part.rows.take(part.neighbors)
        self._sampler = NeighborSampler(part.offsets, self._sources, part.weights, threads)
        self.features: Rows = (
            OwnedRows(features, self._router) if group.size > 1 else ArrayRows(features)
        )

        self.classes = part.labels.classes if part.labels else ()
        self.own_split = [self.own_rows[roles == role] for role in range(3)]
        self._train = np.flatnonzero(by_row(part, (roles == 0).astype(np.int32), group))
        self.num_train = len(self._train)
        sizes = ", ".join(f"{size:,}" for size in np.diff(part.starts))
        log.info("The ranks own %s nodes, and %s arcs in all.", sizes, f"{self.num_arcs:,}")

    def own_seeds(self, batch: np.ndarray) -> np.ndarray:
        rows = self._train[batch].astype(np.int32)
        return rows[self._router.locate(rows)[0] == self._group.rank]

    def labels(self, rows: np.ndarray) -> np.ndarray:
        assert self._part.labels
        return np.asarray(self._part.labels.values[self._router.locate(rows)[1]])

    def arcs(self, batch: np.ndarray) -> np.ndarray:
        destinations = np.searchsorted(self._offsets, batch, side="right") - 1
        owners, columns = self._router.locate(destinations)
        own = owners == self._group.rank
        places = batch[own] - self._offsets[destinations[own]] + self._part.offsets[columns[own]]
        sources = np.zeros(len(batch), np.int32)
        sources[own] = self._sources[places]
        self._group.all_reduce(sources)
        return np.stack([sources, destinations.astype(np.int32)])

    def sample(self, rows: np.ndarray, fan_out: int, key: int) -> Hop:
        request = self._router.ask(*self._router.locate(rows), own_too=True)
        wanted = self.own_rows[request.columns]
        drawn = self._sampler.sample(wanted, fan_out, key, lists=request.columns)

        # Floats travel beside the integers as their bits, which halves the number of exchanges.
        counts = np.diff(drawn.offsets).astype(np.int32)
        heads = request.answer(np.column_stack([counts, drawn.scale.view(np.int32)]))
        offsets = offsets_of(heads[:, 0])
        weights = [] if drawn.weights is None else [drawn.weights.view(np.int32)]
        arcs = all_to_all(
            self._group,
            np.column_stack([drawn.sources, *weights]),
            np.diff(drawn.offsets[np.cumsum(request.owed)], prepend=0),
            np.diff(offsets[np.cumsum(request.asked)], prepend=0),
        )

        answer_of = np.empty(len(rows), np.int64)
        answer_of[request.places] = np.arange(len(rows))
        offsets, places = arcs_into(offsets, answer_of)
        return Hop(
            rows,
            offsets,
            arcs[:, 0][places],
            arcs[:, 1][places].view(np.float32) if weights else None,
            heads[:, 1][answer_of].view(np.float32),
        )

    def cacheable_rows(self) -> np.ndarray:
        rows = np.arange(self.num_nodes, dtype=np.int32)
        return rows[self._router.locate(rows)[0] != self._group.rank]

    def new_rows(self, width: int) -> OwnedRows:
        return OwnedRows(np.empty((self._part.size, width), np.float32), self._router)

    def write_outputs(self, folder: RunFolder, embeddings: Rows) -> None:
        assert isinstance(embeddings, OwnedRows)
        write_run_outputs(folder, self._part, embeddings.array, self._group)

    @cached_property
    def _offsets(self) -> np.ndarray:
        """Those of the whole graph's in-arcs. The first use is a collective."""
        return offsets_of(by_row(self._part, self.own_arc_counts, self._group))

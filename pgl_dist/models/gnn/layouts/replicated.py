"""The layouts in which every host has the whole graph."""

import numpy as np

from pgl_dist.distributed.even_split import even_slice
from pgl_dist.distributed.group import Group
from pgl_dist.graph.graph import Graph
from pgl_dist.models.gnn.node_rows import ArrayRows, HostRows
from pgl_dist.partition.part import roles_of
from pgl_dist.runs.folder import RunFolder
from pgl_dist.sampling.blocks import whole_graph_block
from pgl_dist.sampling.neighbors import Hop, HopSampler, NeighborSampler
from pgl_dist.storage.chunks import Rows, row_runs


class ReplicatedLayout:
    """Ranks take equal shares of each batch."""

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

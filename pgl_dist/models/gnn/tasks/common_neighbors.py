"""The usual baseline of link prediction."""

import numpy as np
from scipy import sparse

from pgl_dist.graph.graph import Graph

_ENTRIES_A_RUN = 1 << 22


class CommonNeighbors:
    """Counts the other nodes that both ends of a pair have an edge with, in either direction."""

    def __init__(self, graph: Graph) -> None:
        arrays = (np.ones(len(graph.neighbors), bool), graph.neighbors, graph.offsets)
        linked = sparse.csr_matrix(arrays, (graph.num_nodes, graph.num_nodes))
        self._linked = linked + linked.T if graph.directed else linked

    def __call__(self, sources: np.ndarray, targets: np.ndarray) -> np.ndarray:
        degrees, counts = np.diff(self._linked.indptr), np.empty(len(sources), np.float32)
        entries = np.cumsum(degrees[sources] + degrees[targets] + 1, dtype=np.int64)
        cuts = np.flatnonzero(np.diff(entries // _ENTRIES_A_RUN)) + 1
        for run in np.split(np.arange(len(sources)), cuts):
            both = self._linked[sources[run]].multiply(self._linked[targets[run]])
            counts[run] = both.getnnz(axis=1)
        return counts

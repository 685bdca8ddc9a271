"""The matrix that takes each node's mean over its neighbours."""

import numpy as np

from pgl_dist.graph.graph import Graph, build_graph
from pgl_dist.spectral.sparse import SparseMatrix

# Means are summed in float32. Within these bounds, neither a row's sum nor its inverse overflows.
_SAFE_WEIGHTS = (1e-20, 1e25)
_LIGHTEST_OWN_WEIGHT = 1e-32


def both_ways(graph: Graph) -> Graph:
    """The graph with each arc as an undirected edge."""
    if not graph.directed:
        return graph
    sources = np.repeat(graph.nodes, graph.outdegree())
    return build_graph(graph.ids, sources, graph.neighbors, graph.weights)


def neighbor_means(graph: Graph, own_weight: float) -> SparseMatrix:
    """Arcs count by their weights, and each node counts in its own mean by `own_weight`."""
    weights = graph.weights
    heaviest = 0.0 if weights is None else float(weights.max(initial=0))
    if weights is not None and heaviest and not _SAFE_WEIGHTS[0] < heaviest < _SAFE_WEIGHTS[1]:
        weights, own_weight = weights / np.float32(heaviest), own_weight / heaviest
    diagonal = max(own_weight, _LIGHTEST_OWN_WEIGHT)
    sums = SparseMatrix(graph.offsets, graph.neighbors, weights, graph.num_nodes, diagonal=diagonal)
    return sums.row_means()

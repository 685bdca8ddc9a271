"""The matrix that takes each node's mean over its neighbours."""

import numpy as np

from pgl_dist.graph.graph import Graph, build_graph
from pgl_dist.spectral.sparse import SparseMatrix


def both_ways(graph: Graph) -> Graph:
    """The graph with each arc as an undirected edge."""
    if not graph.directed:
        return graph
    sources = np.repeat(graph.nodes, graph.outdegree())
    return build_graph(graph.ids, sources, graph.neighbors, graph.weights)


def neighbor_means(graph: Graph, own_weight: float) -> SparseMatrix:
    """Arcs count by their weights, and each node counts in its own mean by `own_weight`."""
    arcs = (graph.offsets, graph.neighbors, graph.weights)
    return SparseMatrix(*arcs, graph.num_nodes, diagonal=own_weight).row_means()

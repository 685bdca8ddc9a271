"""Vectors that serve as features, as another graph gets them."""

import logging
from collections.abc import Callable
from weakref import WeakKeyDictionary

import numpy as np

from pgl_dist.graph.graph import Graph
from pgl_dist.graph.neighbor_means import neighbor_means
from pgl_dist.sampling.blocks import reverse_graph

log = logging.getLogger(__name__)

VECTORS_FILE = "input_vectors.npy"
# A directed graph lists only its arcs out, so it is reversed, once.
_reversed: WeakKeyDictionary[Graph, Graph] = WeakKeyDictionary()


def inward(graph: Graph) -> Graph:
    if graph.directed and graph not in _reversed:
        _reversed[graph] = reverse_graph(graph)
    return _reversed.get(graph, graph)


def carried_vectors(
    vectors: np.ndarray,
    old_rows: Callable[[np.ndarray], np.ndarray],
    graph: Graph,
    rows: np.ndarray,
) -> np.ndarray:
    """For `rows` of a graph. `old_rows` gives the row of `vectors` for any of them, or -1.

    Vectors made anew would have other axes than the model learned. So a known node keeps its
    vector, and a new one takes the mean of its known neighbours.
    """
    old = old_rows(rows)
    carried = vectors[old]
    if len(new := np.flatnonzero(old < 0)):
        sides = [graph, inward(graph)] if graph.directed else [graph]
        carried[new], found = neighbor_means(sides, rows[new], old_rows, vectors)
        if lost := int((~found).sum()):
            log.warning("%d new node(s) have no neighbour with a vector, and get zeros.", lost)
    return carried

"""A vector for a new node, from those of its neighbours."""

from collections.abc import Callable, Sequence

import numpy as np

from pgl_dist.graph.graph import Graph
from pgl_dist.storage.chunks import Rows, read_rows, row_runs


def neighbor_means(
    sides: Sequence[Graph],
    rows: np.ndarray,
    places_of: Callable[[np.ndarray], np.ndarray],
    vectors: np.ndarray | Rows,
) -> tuple[np.ndarray, np.ndarray]:
    """The mean vector of each row's neighbours, by edge weight, and whether it has any.

    `sides` is the graph, and its reverse too if it is directed. `places_of` turns rows into
    places in `vectors`, with -1 for a node that has no vector. The cost follows the rows' edges.
    """
    from scipy import sparse

    sums = np.zeros((len(rows), vectors.shape[1]), np.float32)
    totals = np.zeros(len(rows))
    for graph in sides:
        counts = graph.offsets[rows + 1] - graph.offsets[rows]
        owners = np.repeat(np.arange(len(rows)), counts)
        arcs = np.repeat(graph.offsets[rows + 1] - np.cumsum(counts), counts)
        arcs += np.arange(len(arcs))
        places = places_of(graph.neighbors[arcs])
        known = places >= 0
        weights = np.ones(len(arcs), np.float32) if graph.weights is None else graph.weights[arcs]
        needed, columns = np.unique(places[known], return_inverse=True)
        shares = sparse.csc_matrix(
            (weights[known], (owners[known], columns)), (len(rows), len(needed))
        )
        for run in row_runs(len(needed), 4 * vectors.shape[1]):
            sums += shares[:, run] @ read_rows(vectors, needed[run])
        totals += np.bincount(owners[known], weights[known], len(rows))
    found = totals > 0
    sums[found] /= totals[found, None]
    return sums, found

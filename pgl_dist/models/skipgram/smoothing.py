"""Whitened smoothing: rounds of averaging over neighbours, with whitening between them.

Averaging removes the noise that a few walks leave, and whitening keeps the rows from all falling
onto the graph's strongest few directions. docs/embeddings.md gives the steps and their reasons.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from pgl_dist.graph.graph import Graph, out_weight
from pgl_dist.spectral.means import neighbor_means
from pgl_dist.spectral.shard import RowMap, Shard, whitening_matrix
from pgl_dist.spectral.sparse import SparseMatrix

# A node's weight in its own mean, as a share of the lightest edge's. It keeps a lone node's row. A
# full share would let nodes of low degree echo their own noise, which whitening then amplifies.
OWN_SHARE = 0.02
LAST_POWER = 0.3  # of the last whitening, which leaves the strong directions most of their lead
POPULARITY = 0.4  # the usual size of the last column, beside a length of 1 for the others
_NARROWEST_WITH_POPULARITY = 8
_FEWEST_TO_RENUMBER = 8  # products that are still to come


def smoothing_matrix(graph: Graph) -> SparseMatrix:
    """Of an undirected graph."""
    return neighbor_means(graph, OWN_SHARE * _lightest_edge(graph))


def smooth(
    shard: Shard,
    graph: Graph,
    rounds: int,
    hops: int,
    models: int = 1,
    after_round: Callable[[], None] = lambda: None,
) -> None:
    """Call it on every rank, with a loaded shard of the graph's `smoothing_matrix`.

    The columns are those of so many `models`, which count alike. `after_round` may raise to end
    the work.
    """
    degrees = graph.outdegree().astype(np.float32)
    weights = np.sqrt(degrees)
    if graph.weighted:  # a node whose edges all weigh 0 has an untrained row
        weights[out_weight(graph) == 0] = 0
    # Means over neighbours commute with an affine map of the rows. So each whitening waits until
    # the next round's means are taken, and a round goes over whole rows only once.
    pending = RowMap(shard.map_rows(RowMap(parts=models), weights).mean.astype(np.float32))
    for left in reversed(range(rounds)):
        if left == rounds - 2 and (left + 1) * hops >= _FEWEST_TO_RENUMBER:
            shard.renumber()
        # The last mean is half the row itself, or a bipartite graph's sides would stay unrelated.
        shard.multiply(hops, lazy=not left)
        moments = shard.map_rows(pending, weights)
        matrix = whitening_matrix(moments, 1 if left else LAST_POWER)
        pending = RowMap(moments.mean.astype(np.float32), matrix)
        after_round()
    if shard.split.shape[1] >= _NARROWEST_WITH_POPULARITY:
        pending = replace(pending, last_column=_popularity(degrees))
    shard.map_rows(pending, None)


def _lightest_edge(graph: Graph) -> float:
    if graph.weights is None or not graph.weights.any():
        return 1.0
    return float(graph.weights.min(where=graph.weights > 0, initial=np.inf))


def _popularity(degrees: np.ndarray) -> np.ndarray:
    """Whitening removes what all rows share, and with it the fact that hubs are likelier links."""
    logs = np.log1p(degrees)
    return logs * np.float32(POPULARITY / (np.sqrt(np.mean(logs**2, dtype=np.float64)) or 1))

"""Whitened smoothing: rounds of averaging over neighbours, with whitening between them.

Averaging removes the noise that a few walks leave, and whitening keeps the rows from all falling
onto the graph's strongest few directions. docs/embeddings.md gives the steps and their reasons.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from pgl_dist.graph.graph import Graph
from pgl_dist.spectral.means import both_ways, neighbor_means
from pgl_dist.spectral.shard import Moments, RowMap, Shard, whitening_matrix
from pgl_dist.spectral.sparse import SparseMatrix
from pgl_dist.storage.chunks import row_runs
from pgl_dist.tables.joined import JoinedRows

# A node's weight in its own mean, as a share of the lightest edge's. It keeps a lone node's row. A
# full share would let nodes of low degree echo their own noise, which whitening then amplifies.
OWN_SHARE = 0.02
LAST_POWER = 0.3  # of the last whitening, which leaves the strong directions most of their lead
POPULARITY = 0.4  # the usual size of the last column, beside a length of 1 for the others
_NARROWEST_WITH_POPULARITY = 8
_FEWEST_TO_RENUMBER = 8  # products that are still to come

# From the matrix, this rank's places among the columns, and the whole width.
MakeShard = Callable[[SparseMatrix, Sequence[slice], int], Shard]


def smooth(
    vectors: JoinedRows,
    graph: Graph,
    rounds: int,
    hops: int,
    make_shard: MakeShard,
    after_round: Callable[[], None] = lambda: None,
) -> JoinedRows:
    """Call it on every rank. `after_round` may raise to end the work."""
    graph = both_ways(graph)
    nodes, width = vectors.shape
    alone = vectors.group.size == 1
    places = [slice(0, width)] if alone else [place for place, _ in vectors.own]
    shard = make_shard(neighbor_means(graph, OWN_SHARE * _lightest_edge(graph)), places, width)
    smoothed = JoinedRows(shard.pieces, vectors.shape, vectors.group)
    degrees = graph.outdegree().astype(np.float32)
    weights: np.ndarray | None = np.sqrt(degrees)

    def map_rows(source: JoinedRows, row_map: RowMap) -> Moments:
        if alone and source is smoothed:
            return shard.map_rows(slice(0, nodes), None, row_map, weights)
        runs = row_runs(nodes, 4 * width)
        parts = (shard.map_rows(run, source.read(run), row_map, weights) for run in runs)
        return sum(parts, Moments.zero(width))

    # Means over neighbours commute with an affine map of the rows. So each whitening waits until
    # the next round's means are taken, and a round goes over whole rows only once.
    pending = RowMap(map_rows(vectors, RowMap()).mean.astype(np.float32))
    for left in reversed(range(rounds)):
        if left == rounds - 2 and (left + 1) * hops >= _FEWEST_TO_RENUMBER:
            shard.renumber()
        # The last mean is half the row itself, or a bipartite graph's sides would stay unrelated.
        shard.multiply(hops, lazy=not left)
        moments = map_rows(smoothed, pending)
        matrix = whitening_matrix(moments, 1 if left else LAST_POWER)
        pending = RowMap(moments.mean.astype(np.float32), matrix)
        after_round()
    if width >= _NARROWEST_WITH_POPULARITY:
        pending = replace(pending, last_column=_popularity(degrees))
    weights = None
    map_rows(smoothed, pending)
    return smoothed


def _lightest_edge(graph: Graph) -> float:
    if graph.weights is None or not graph.weights.any():
        return 1.0
    return float(graph.weights.min(where=graph.weights > 0, initial=np.inf))


def _popularity(degrees: np.ndarray) -> np.ndarray:
    """Whitening removes what all rows share, and with it the fact that hubs are likelier links."""
    logs = np.log1p(degrees)
    return logs * np.float32(POPULARITY / (np.sqrt(np.mean(logs**2, dtype=np.float64)) or 1))

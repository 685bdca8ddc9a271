"""Whitened smoothing: rounds of averaging over neighbours, with whitening between them.

Averaging removes the noise that a few walks leave, and whitening keeps the rows from all falling
onto the graph's strongest few directions. docs/embeddings.md gives the steps and their reasons.
"""

import logging
import math
from collections.abc import Callable

import numpy as np

from pgl_dist._native.spectral import in_tiny_components
from pgl_dist.graph.graph import Graph, out_weight
from pgl_dist.models.skipgram.schedule import Schedule
from pgl_dist.spectral.dense import scale_to_unit
from pgl_dist.spectral.means import neighbor_means
from pgl_dist.spectral.shard import RowMap, Shard
from pgl_dist.spectral.sparse import SparseMatrix, row_lengths
from pgl_dist.spectral.whitening import moments_of, whitening_matrix
from pgl_dist.tables.joined import JoinedRows

log = logging.getLogger(__name__)

# A node's weight in its own mean, as a share of the lightest edge's. It keeps a lone node's row. A
# full share would let nodes of low degree echo their own noise, which whitening then amplifies.
OWN_SHARE = 0.02
SPREAD = 0.8  # that whitening leaves between rounds
# Each pair is for a detail of 0 and of 1.
_CEILINGS = (2, 0.5)  # times the mean variance, which whitening leaves the strongest directions
_DEGREE_POWERS = (0, 0.5)  # by which a row counts in whitening, beyond the root of its degree
_POPULARITIES = (0.4, 0.5)  # the usual size of the last column, beside a length of 1 for the others
SAMPLED_ROWS = 1 << 13  # that whitening is fitted to
_SAMPLED_ROWS_A_COLUMN = 16  # at least
# The rows of a tiny component are soon all alike, and then never change. At their full weight, many
# of them would hide from whitening that the rest of the graph is falling onto one direction. Where
# the rest mixes slowly it is in no such danger, and they count in full.
TINY_NODES, _TINY_WEIGHT = 32, 1e-4
NARROWEST_WITH_POPULARITY = 8
_FEWEST_TO_RENUMBER = 8  # products that are still to come


def smoothing_matrix(graph: Graph) -> SparseMatrix:
    """Of an undirected graph."""
    return neighbor_means(graph, OWN_SHARE * _lightest_edge(graph))


def smooth(
    shard: Shard,
    graph: Graph,
    schedule: Schedule,
    threads: int = 1,
    models: int = 1,
    after_round: Callable[[], None] = lambda: None,
) -> None:
    """Call it on every rank, with a loaded shard of the graph's `smoothing_matrix`.

    The columns are those of so many `models`, which count alike. `after_round` may raise to end
    the work.
    """
    group, width = shard.split.group, shard.split.shape[1]
    table = JoinedRows(shard.pieces, shard.split.shape, group)
    sample, full_weights = _weighted_sample(graph, sampled_rows(width))
    is_tiny = in_tiny_components(graph.offsets, graph.neighbors, sample, TINY_NODES)
    weights = _as_shares(full_weights * np.where(is_tiny, _TINY_WEIGHT, 1))
    start = table.read(sample)
    scale_to_unit(start.reshape(len(sample) * models, -1))
    shard.map_rows(RowMap(np.einsum("i,ij->j", weights, start), parts=models))
    del start
    degrees = graph.offsets[sample + 1] - graph.offsets[sample]
    is_last = False
    while not is_last:
        is_last, hops = schedule.next_is_last(), schedule.next_hops()
        if (
            len(schedule.taken) == 1
            and (schedule.expected_rounds - 1) * hops >= _FEWEST_TO_RENUMBER
        ):
            shard.renumber()
        # The last mean is half the row itself, or a bipartite graph's sides would stay unrelated.
        shard.multiply(hops, lazy=is_last)
        shares = _as_shares(weights * degrees ** _by_detail(_DEGREE_POWERS, schedule))
        moments = moments_of(table.read(sample), shares, threads)
        # Ranks on other CPUs may round otherwise, and all must choose alike.
        schedule.record(hops, group.gather_json(moments.square_length)[0])
        ceiling = _CEILINGS[0] if is_last else _by_detail(_CEILINGS, schedule)
        matrix = whitening_matrix(moments.covariance, ceiling, math.inf if is_last else SPREAD)
        popularity = None
        if is_last and width >= NARROWEST_WITH_POPULARITY:
            popularity = _popularity(graph, _by_detail(_POPULARITIES, schedule))
        shard.map_rows(RowMap(moments.mean, matrix, to_unit=is_last, last_column=popularity))
        if schedule.mixes_slowly():
            weights = full_weights
        after_round()
    rounds, hops, detail = len(schedule.taken), sum(schedule.taken), schedule.chosen_detail()
    log.info("Smoothed in %d round(s), of %d hops in all, at detail %.2f.", rounds, hops, detail)


def sampled_rows(width: int) -> int:
    return max(SAMPLED_ROWS, _SAMPLED_ROWS_A_COLUMN * width)


def sampled_arcs(graph: Graph, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Sources and places of all arcs, or of one in each of `count` equal stretches of them."""
    total = len(graph.neighbors)
    arcs = np.arange(min(count, total))
    if total > count:
        places = (arcs + np.random.default_rng(0).random(count)) * (total / count)
        arcs = places.astype(np.int64).clip(max=total - 1)
    return np.searchsorted(graph.offsets, arcs, "right") - 1, arcs


def _by_detail(ends: tuple[float, float], schedule: Schedule) -> float:
    return ends[0] + (ends[1] - ends[0]) * schedule.chosen_detail()


def _weighted_sample(graph: Graph, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Rows, and weights by which they stand for all rows, each weighed by its degree's root."""
    if graph.num_nodes <= count or not len(graph.neighbors):
        rows = graph.nodes[:count]
        weights = np.sqrt(graph.offsets[rows + 1] - graph.offsets[rows])
    else:  # by arcs, so that lone nodes take no place in it
        rows, draws = np.unique(sampled_arcs(graph, count)[0], return_counts=True)
        weights = draws / np.sqrt(graph.offsets[rows + 1] - graph.offsets[rows])
    if graph.weighted:  # a node whose edges all weigh 0 has an untrained row
        weights[out_weight(graph)[rows] == 0] = 0
    return rows, _as_shares(weights)


def _as_shares(weights: np.ndarray) -> np.ndarray:
    return np.asarray(weights / (weights.sum() or 1), np.float32)


def _lightest_edge(graph: Graph) -> float:
    if graph.weights is None or not graph.weights.any():
        return 1.0
    return float(graph.weights.min(where=graph.weights > 0, initial=np.inf))


def _popularity(graph: Graph, size: float) -> np.ndarray:
    """Whitening removes what all rows share, and with it the fact that hubs are likelier links."""
    logs = np.log1p(row_lengths(graph.offsets))
    linked = np.count_nonzero(logs) or 1  # lone nodes would make the others' column too large
    mean_square = np.einsum("i,i", logs, logs, dtype=np.float64) / linked
    logs *= np.float32(size / (np.sqrt(mean_square) or 1))
    return logs

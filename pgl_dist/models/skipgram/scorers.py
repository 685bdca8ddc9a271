"""The score of a link under a skip-gram model, for its trainer and for a finished run."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from pgl_dist.graph.graph import Graph
from pgl_dist.models.skipgram.link_fit import fitted_scorer
from pgl_dist.ranking.scorers import DotScorer
from pgl_dist.sampling.negatives import DEGREE_POWER, capped, node_weights
from pgl_dist.storage.chunks import Rows, row_runs

# By neg_sample_type: a node is drawn as a negative in proportion to this power of its degree.
_NEGATIVES_POWER = {"average": 0.0, "outdegree": DEGREE_POWER, "inbatch": 1.0}
_DEGREE_BESIDE_COSINE = 0.1


def link_scorer(
    keys: Mapping[str, Any], graph: Graph, vectors: Rows, tables: Callable[[], Sequence[Rows]]
) -> DotScorer:
    """`keys` are the run's. `tables` gives the node table, and the context table if it has one.

    Tables that were smoothed may have seen only a few walks, so the vectors score in their place.
    Otherwise training has fitted node . context to log(P(target | source) / P(negative)), which
    prefers rare targets unless log P(negative) is added (Levy and Goldberg, NIPS 2014).
    """
    outdegrees = node_weights(graph, DEGREE_POWER)
    if keys["smooth_rounds"] and keys["link_score"] == "fitted" and len(graph.neighbors):
        log_out = _logs(outdegrees)
        log_in = _logs(_indegrees(graph)) if graph.directed else log_out
        return fitted_scorer(vectors, graph, log_out, log_in)
    if keys["smooth_rounds"]:
        return DotScorer(vectors.read, vectors.read, _logs(outdegrees, _DEGREE_BESIDE_COSINE))
    trained = tables()
    # LINE's two orders each fit that ratio with half of the columns, so take their mean.
    share = np.float32(0.5 if keys["order"] == "both" else 1)

    def sources(rows: np.ndarray) -> np.ndarray:
        has_vector = vectors.read(rows).any(axis=1, keepdims=True)
        return np.asarray(trained[0].read(rows) * share * has_vector)

    bias = _logs(outdegrees, _NEGATIVES_POWER[keys["neg_sample_type"]])
    return DotScorer(sources, trained[-1].read, bias)


def _indegrees(graph: Graph) -> np.ndarray:
    """As `node_weights`, of the arcs into each node."""
    sums = np.zeros(graph.num_nodes)
    for run in row_runs(len(graph.neighbors), 1):
        weights = None if graph.weights is None else graph.weights[run]
        sums += np.bincount(graph.neighbors[run], weights, graph.num_nodes)
    return capped(sums, DEGREE_POWER) if graph.weighted else sums


def _logs(degrees: np.ndarray, factor: float = 1) -> np.ndarray:
    least = degrees[degrees > 0].min() / 2 if degrees.any() else 1.0
    return np.asarray(factor * np.log(degrees.clip(min=least)), np.float32)

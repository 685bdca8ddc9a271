"""The score of a link under a skip-gram model."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from pgl_dist.graph.graph import Graph, out_weight
from pgl_dist.ranking.scorers import DotScorer, Reader

# By neg_sample_type: a node is drawn as a negative in proportion to this power of its degree.
_NEGATIVES_POWER = {"average": 0.0, "outdegree": 0.75, "inbatch": 1.0}
_DEGREE_BESIDE_COSINE = 0.1


def skipgram_scorer(
    nodes: Reader, contexts: Reader, graph: Graph, keys: Mapping[str, Any]
) -> DotScorer:
    """node . context + the log of the target's chance to be a negative.

    Training fits the product to log(P(target | source) / P(negative)), so by itself it prefers
    rare targets (Levy and Goldberg, NIPS 2014). `keys` are the run's.
    """
    bias = _NEGATIVES_POWER[keys["neg_sample_type"]] * _log_degrees(graph)
    # LINE's two orders each fit that ratio with half of the columns, so take their mean.
    share = np.float32(0.5 if keys["model"] == "line" and keys["order"] == "both" else 1)
    return DotScorer(lambda rows: nodes(rows) * share, contexts, bias.astype(np.float32))


def smoothed_scorer(vectors: Reader, graph: Graph) -> DotScorer:
    """For a run that ends with smoothing rounds, whose tables may have seen only a few walks."""
    bias = _DEGREE_BESIDE_COSINE * _log_degrees(graph)
    return DotScorer(vectors, vectors, bias.astype(np.float32))


def _log_degrees(graph: Graph) -> np.ndarray:
    degrees = out_weight(graph)
    least = degrees[degrees > 0].min(initial=np.inf) / 2 if degrees.any() else 1.0
    return np.log(degrees.clip(min=least))

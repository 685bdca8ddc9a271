"""Scores a model by link prediction: against sampled non-edges, and among all targets."""

from collections.abc import Callable

import numpy as np

from pgl_dist.evaluation.holdout import LinkTest
from pgl_dist.evaluation.recall import ranking_metrics
from pgl_dist.graph.graph import Graph
from pgl_dist.ranking.relation import choose_relation
from pgl_dist.ranking.scorers import Reader, Scorer, cosine_scorer

HITS = (1, 10, 50)

PairScore = Callable[[np.ndarray, np.ndarray], np.ndarray]  # from sources and targets, as rows


def link_metrics(
    test: LinkTest, trained_on: Graph, read: Reader, scorer: Scorer, threads: int
) -> dict[str, float]:
    """The sampled scores by the cosine of `read`'s vectors, and recall and NDCG by `scorer`."""
    return predict_links(read, test) | list_metrics(test, trained_on, scorer, threads)


def list_metrics(
    test: LinkTest, trained_on: Graph, scorer: Scorer, threads: int
) -> dict[str, float]:
    """Empty if no edge of the ranked relation was held out."""
    if test.wanted is None or not len(test.wanted):
        return {}
    relation = choose_relation(trained_on, {}, test.relation)
    return ranking_metrics(scorer, relation, test.wanted, threads)


def predict_links(read: Reader, test: LinkTest) -> dict[str, float]:
    """`pair_metrics` of the cosine of two vectors."""
    return pair_metrics(cosine_scorer(read).pairs, test)


def pair_metrics(score: PairScore, test: LinkTest) -> dict[str, float]:
    """AUC, MRR and hits. Ties count half, so scores that are all alike do as well as chance."""

    def first_with_others(lines: np.ndarray) -> np.ndarray:
        firsts = np.repeat(lines[:, 0], lines.shape[1] - 1)
        return np.asarray(score(firsts, lines[:, 1:].ravel())).reshape(len(lines), -1)

    edges, non_edges = first_with_others(test.edges), first_with_others(test.non_edges)
    non_edges = np.sort(non_edges[:, 0])
    beaten = sum(np.searchsorted(non_edges, edges, side).mean() for side in ("left", "right")) / 2
    true, others = np.hsplit(first_with_others(test.rankings), [1])
    ranks = 1 + ((others > true).sum(axis=1) + (others >= true).sum(axis=1)) / 2
    scores = {"auc": beaten / len(non_edges), "mrr": (1 / ranks).mean()}
    scores |= {f"hits@{k}": (ranks <= k).mean() for k in HITS}
    return {name: round(float(value), 4) for name, value in scores.items()}

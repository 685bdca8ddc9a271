"""Recall and NDCG of each source's list, in which all of its unseen targets compete."""

import logging
from collections.abc import Mapping
from typing import Any

import numpy as np

from pgl_dist.ranking.lists import RowSets
from pgl_dist.ranking.relation import Relation
from pgl_dist.ranking.scorers import Scorer, fixed_scorer, ranked_blocks
from pgl_dist.sampling.keys import generator

log = logging.getLogger(__name__)

TOP = 20
RECALL, NDCG = f"recall@{TOP}", f"ndcg@{TOP}"
_DISCOUNTS = 1 / np.log2(np.arange(TOP) + 2)
# If the sources have more pairs than this with the targets, a fixed sample of them is scored.
MOST_PAIRS, FEWEST_SOURCES = 1 << 31, 1000


def ranking_metrics(
    scorer: Scorer, relation: Relation, wanted: np.ndarray, threads: int
) -> dict[str, float]:
    """The scorer's figures, and beside them those of ranking by popularity.

    `relation` holds the training edges, and `wanted` [n, 2] the test edges, as in LinkTest.
    """
    sources = np.unique(wanted[:, 0])
    most = max(FEWEST_SOURCES, MOST_PAIRS // len(relation.targets))
    if len(sources) > most:
        sources = np.sort(generator(0, "ranked sources").choice(sources, most, replace=False))
    counts, known = np.bincount(wanted[:, 0]), wanted[wanted[:, 1] >= 0]
    found = RowSets.of_pairs(known[:, 0], known[:, 1], len(counts))
    metrics = {}
    for prefix, one in (("", scorer), ("popularity_", fixed_scorer(relation.popularity))):
        blocks = ranked_blocks(one, sources, relation.targets, relation.seen, TOP, threads)
        hits = np.concatenate([found.take(rows).contains(best.targets) for rows, best in blocks])
        for name, values in recall_and_ndcg(hits, counts[sources]).items():
            metrics[prefix + name] = round(float(values.mean()), 4)
    return metrics


def recall_and_ndcg(hits: np.ndarray, counts: np.ndarray) -> dict[str, np.ndarray]:
    """By source. `hits` is bool [sources, places], and `counts` each source's test edges."""
    hits = hits[:, :TOP]
    dcg = hits @ _DISCOUNTS[: hits.shape[1]]
    return {RECALL: hits.sum(axis=1) / counts, NDCG: dcg / ideal_dcg(counts)}


def ideal_dcg(counts: np.ndarray) -> np.ndarray:
    """Of the best possible list, for sources with that many test edges."""
    return np.asarray(np.cumsum(_DISCOUNTS)[np.minimum(counts, TOP) - 1])


def popularity_warning(metrics: Mapping[str, Any], trainer: str) -> str | None:
    """What to tell the user of a run whose lists are worse than popularity's."""
    own, popular = metrics.get(RECALL, 0), metrics.get(f"popularity_{RECALL}", 0)
    if own >= popular:
        return None
    advice = "The recipe `recommend` is made for this: pgl-dist train recommend, on the same data."
    if trainer == "recommender":
        advice = "These edges say too little of what each source prefers: list the most popular."
    return (
        f"This run recommends worse than popularity does: {RECALL} is {own:.4f}, and "
        f"{popular:.4f} if every source is given the most popular targets. {advice}"
    )


def warn_if_below_popularity(metrics: Mapping[str, Any], trainer: str = "") -> None:
    warning = popularity_warning(metrics, trainer)
    if warning:
        log.warning("%s", warning)

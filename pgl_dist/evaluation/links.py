"""A test of link prediction, and its scores: against sampled non-edges, and among all targets."""

import logging
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from pgl_dist.errors import UserError
from pgl_dist.graph.graph import Graph, arc_sources, link_keys
from pgl_dist.ranking.lists import RowSets
from pgl_dist.ranking.popularity import has_times, recent_popularity
from pgl_dist.ranking.relation import Relation, choose_relation
from pgl_dist.ranking.scorers import Reader, Scorer, cosine_scorer, fixed_scorer, ranked_blocks
from pgl_dist.sampling.keys import generator

log = logging.getLogger(__name__)

MOST_EDGES = 20_000  # that are scored against non-edges
CANDIDATES = 100  # that each target is ranked among
HITS = (1, 10, 50)
_REDRAWS, _REDRAWS_AMONG_LIKE = 200, 20

PairScore = Callable[[np.ndarray, np.ndarray], np.ndarray]  # from sources and targets, as rows

TOP = 20
RECALL, NDCG = f"recall@{TOP}", f"ndcg@{TOP}"
_DISCOUNTS = 1 / np.log2(np.arange(TOP) + 2)
# If the sources have more pairs than this with the targets, a fixed sample of them is scored.
MOST_PAIRS, FEWEST_SOURCES = 1 << 31, 1000


@dataclass(frozen=True)
class LinkTest:
    """The arrays are int32 rows. A pair with no non-edge to be found is left out of its array."""

    edges: np.ndarray  # [edges, 2]: the held-out edges, or a sample of them
    non_edges: np.ndarray  # [about as many, 2]: pairs of the same types that have no edge
    rankings: np.ndarray  # [about as many, 2 + CANDIDATES]: an edge, then other targets
    # [any, 2]: every source and target that a list should find. A target that is no node is -1.
    wanted: np.ndarray
    relation: str | None = None  # the name of the relation that `wanted` is ranked in


def draw_test(
    graph: Graph,
    held: np.ndarray,
    relation: Relation,
    random: np.random.Generator,
    trained_on: Graph | None = None,
) -> LinkTest:
    """The test of the arcs `held` [n, 2], which may or may not be in the whole `graph`.

    A node with no edge in `trained_on` is mostly there because it has a test edge. So that this
    tells a model nothing, non-edges have such nodes just where the test edges do.
    """
    is_new = np.zeros(graph.num_nodes, bool)
    if trained_on is not None:
        is_new = trained_on.outdegree() == 0
        is_new[trained_on.neighbors] = False
    arcs = random.permutation(held[held[:, 1] >= 0])
    pairs = link_keys(*arcs.T)
    # One arc of each pair, so an undirected edge is ranked from either end with equal chance.
    edges = arcs[np.sort(np.unique(pairs, return_index=True)[1])[:MOST_EDGES]]
    linked = link_keys(arc_sources(graph), graph.neighbors)
    draws = _NonEdges(graph, np.sort(np.concatenate([linked, pairs])), is_new, random)

    non_edges = draws.instead_of(edges, slice(0, 2))
    non_edges = non_edges[non_edges[:, 0] >= 0]
    # A source that is linked to nearly all nodes drops out at its first failure.
    rankings = np.pad(edges, [(0, 0), (0, CANDIDATES)])
    usable = np.arange(len(edges))
    for column in range(2, 2 + CANDIDATES):
        targets = draws.instead_of(edges[usable], slice(1, 2))[:, 1]
        rankings[usable, column] = targets
        usable = usable[targets >= 0]
    if not len(non_edges) or not len(usable):
        raise UserError(
            "Nearly all pairs of nodes are linked, so there are no non-edges to score the "
            "held-out edges against. Train without holdout and test_edges."
        )
    wanted = held[relation.holds(held[:, 0], held[:, 1]) | (held[:, 1] < 0)]
    return LinkTest(edges, non_edges, rankings[usable], wanted, relation.name)


def link_metrics(
    test: LinkTest, trained_on: Graph, read: Reader, scorer: Scorer, threads: int
) -> dict[str, float]:
    """Every figure is by `scorer`, but for those named `cosine_`, which are by `read`'s vectors."""
    scores = pair_metrics(partial(scorer.pairs, threads=threads), test)
    return scores | cosine_metrics(read, test) | list_metrics(test, trained_on, scorer, threads)


def cosine_metrics(read: Reader, test: LinkTest) -> dict[str, float]:
    scores = pair_metrics(cosine_scorer(read).pairs, test)
    return {"cosine_auc": scores["auc"], "cosine_mrr": scores["mrr"]}


def list_metrics(
    test: LinkTest, trained_on: Graph, scorer: Scorer, threads: int
) -> dict[str, float]:
    """Empty if no edge of the ranked relation was held out."""
    if not len(test.wanted):
        return {}
    relation = choose_relation(trained_on, {}, test.relation)
    return ranking_metrics(scorer, relation, test.wanted, threads)


def pair_metrics(score: PairScore, test: LinkTest) -> dict[str, float]:
    """AUC, MRR and hits. Ties count half, so scores that are all alike do as well as chance."""
    # One call, since some scorers pay by the source and not by the pair.
    parts = (test.edges, test.non_edges, test.rankings)
    sources = np.concatenate([np.repeat(part[:, 0], part.shape[1] - 1) for part in parts])
    targets = np.concatenate([part[:, 1:].ravel() for part in parts])
    cuts = np.cumsum([len(test.edges), len(test.non_edges)])
    edges, non_edges, ranked = np.split(np.asarray(score(sources, targets)), cuts)

    non_edges = np.sort(non_edges)
    beaten = sum(np.searchsorted(non_edges, edges, side).mean() for side in ("left", "right")) / 2
    true, others = np.hsplit(ranked.reshape(len(test.rankings), -1), [1])
    ranks = 1 + ((others > true).sum(axis=1) + (others >= true).sum(axis=1)) / 2
    scores = {"auc": beaten / len(non_edges), "mrr": (1 / ranks).mean()}
    scores |= {f"hits@{k}": (ranks <= k).mean() for k in HITS}
    return {name: round(float(value), 4) for name, value in scores.items()}


class _NonEdges:
    def __init__(
        self, graph: Graph, pairs: np.ndarray, is_new: np.ndarray, random: np.random.Generator
    ) -> None:
        self._pairs, self._random = pairs, random
        # The nodes of type t are the groups 2t, and 2t + 1 if they are new.
        self._groups = is_new + (0 if graph.types is None else 2 * graph.types.values.astype(int))
        self._rows = np.argsort(self._groups, kind="stable")
        self._bounds = np.cumsum(np.bincount(self._groups + 1, minlength=self._groups.max() + 3))

    def instead_of(self, edges: np.ndarray, columns: slice) -> np.ndarray:
        """Replaces those ends of each edge by uniform nodes of their groups, until the two ends
        differ and have no edge. A pair that has too few such choices becomes -1."""
        result, pending = edges.copy(), np.arange(len(edges))
        for attempt in range(_REDRAWS):
            low = self._groups[edges[pending, columns]]
            high = low + 1
            if attempt >= _REDRAWS_AMONG_LIKE:  # the group is too small, so take the whole type
                low = low - low % 2
                high = low + 2
            places = self._random.integers(self._bounds[low], self._bounds[high])
            result[pending, columns] = self._rows[places]
            first, second = result[pending].T
            wanted = link_keys(first, second)
            found = self._pairs.take(np.searchsorted(self._pairs, wanted), mode="clip")
            pending = pending[(found == wanted) | (first == second)]
            if not len(pending):
                break
        result[pending] = -1
        return result


def ranking_metrics(
    scorer: Scorer, relation: Relation, wanted: np.ndarray, threads: int
) -> dict[str, float]:
    """The scorer's figures, beside those of popularity and, with times, of recent popularity.

    These are recall and NDCG of each source's list, in which all of its unseen targets compete.
    `relation` holds the training edges, and `wanted` [n, 2] the test edges, as in LinkTest.
    """
    sources = np.unique(wanted[:, 0])
    most = max(FEWEST_SOURCES, MOST_PAIRS // len(relation.targets))
    if len(sources) > most:
        sources = np.sort(generator(0, "ranked sources").choice(sources, most, replace=False))
    counts, known = np.bincount(wanted[:, 0]), wanted[wanted[:, 1] >= 0]
    found = RowSets.of_pairs(known[:, 0], known[:, 1], len(counts))
    metrics = {}
    scorers = {"": scorer, "popularity_": fixed_scorer(relation.popularity)}
    if has_times(relation):
        scorers["recent_popularity_"] = fixed_scorer(recent_popularity(relation))
    for prefix, one in scorers.items():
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
    own, always = metrics.get(RECALL, 0), metrics.get(f"popularity_{RECALL}", 0)
    popular = max(always, metrics.get(f"recent_popularity_{RECALL}", 0))
    if own >= popular:
        return None
    advice = "The recipe `recommend` is made for this: pgl-dist train recommend, on the same data."
    if trainer == "recommender":
        advice = "These edges say too little of what each source prefers: list the most popular."
    return (
        f"This run recommends worse than popularity does: {RECALL} is {own:.4f}, and "
        f"{popular:.4f} if every source is given the most popular targets"
        f"{' of late' if popular > always else ''}. {advice}"
    )


def warn_if_below_popularity(metrics: Mapping[str, Any], trainer: str = "") -> None:
    warning = popularity_warning(metrics, trainer)
    if warning:
        log.warning("%s", warning)

"""Chooses a filter's constants on edges that are held out of the training graph."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np
from scipy import sparse

from pgl_dist.evaluation.holdout import last_edges, latest_edges, random_edges, without
from pgl_dist.evaluation.links import NDCG, ideal_dcg, recall_and_ndcg
from pgl_dist.models.recommend.filter import HALF_HOP, HOP_TERMS, Constants, Filter, Scaling
from pgl_dist.models.recommend.histories import Interactions
from pgl_dist.models.recommend.scorer import FilterScorer, TunedFilter, in_blocks
from pgl_dist.models.recommend.smooth_ndcg import Shortlists, fit_constants
from pgl_dist.ranking.relation import Relation
from pgl_dist.sampling.keys import generator, stream_key

# An epoch tries the next of these.
SCALINGS = (
    Scaling(0.5, 0.5, 8),
    Scaling(0.3, 0.3, 2),
    Scaling(0.5, 0.5, 1),
    Scaling(0.5, 0.5, 30),
    Scaling(0.4, 0.2, 5),
    Scaling(0.15, 0.15, 0),
)
SHARE = 0.1  # of the training edges, in each fold
_USERS, _EDGES, _MOST_FOLDS = 4000, 15_000, 5  # folds are added until there are that many of either
_SHORTLIST, _TRIES = 96, 3
# A fold after a cut-off is short, since it stands for the days until the next run.
_SHARE_AFTER_CUT, _FEWEST_USERS_AFTER_CUTS = 0.05, 100
TREND_POWERS = (0.0, 0.5, 1.0)


@dataclass(frozen=True)
class Fold:
    interactions: Interactions  # without the held-out edges
    users: np.ndarray  # rows of the graph
    wanted: sparse.csr_matrix  # [users, rows of the graph]: the interest of each held-out edge

    def gains(self, rows: np.ndarray) -> np.ndarray:
        """What each place of the users' lists `rows` is worth."""
        found = self.wanted[np.arange(len(rows))[:, None], rows.clip(min=0)].toarray()
        return np.asarray(found * (rows >= 0))


class Trial(NamedTuple):
    """Constants, and how they did when all items were ranked."""

    filters: Sequence[Filter]  # by fold
    constants: Constants
    ndcg: float
    shortlists: Sequence[np.ndarray]  # by fold, int32 [users, n] rows, padded with -1


def make_folds(
    relation: Relation, seed: int, by: Literal["random", "latest", "time"]
) -> list[Fold]:
    """`by` is as the key holdout_by. Empty if the graph is too small to hold anything out."""
    folds: list[Fold] = []
    whole = relation
    for number in range(1 if by == "latest" else _MOST_FOLDS):
        random = generator(seed, "validation", number)
        if by == "time":
            choice = last_edges(relation, min(_SHARE_AFTER_CUT, 2 * _EDGES / whole.graph.num_edges))
        elif by == "latest":
            choice = latest_edges(relation, SHARE)
        else:
            choice = random_edges(relation, SHARE, stream_key(seed, "validation", number))
        held = choice.arcs
        if not len(held):
            break
        interactions = Interactions(without(relation, choice))
        users = np.unique(held[:, 0])
        users = users[interactions.items.sizes[users - relation.sources.start] > 0]
        room = _USERS - sum(len(fold.users) for fold in folds)
        users = np.sort(random.permutation(users)[:room])
        if len(users):
            folds.append(Fold(interactions, users, _interest(held, relation, interactions)[users]))
        if len(users) == room or sum(fold.wanted.nnz for fold in folds) >= _EDGES:
            break
        if by == "time":  # the next fold is the stretch before this one
            relation = interactions.relation
    if by == "time" and sum(len(fold.users) for fold in folds) < _FEWEST_USERS_AFTER_CUTS:
        return make_folds(whole, seed, "latest")
    return folds


def _interest(
    held: np.ndarray, relation: Relation, interactions: Interactions
) -> sparse.csr_matrix:
    """A heavy edge is worth more. Or else many light edges would teach a taste for light ones."""
    graph, values = relation.own_graph, np.ones(len(held))
    shape = (graph.num_nodes, graph.num_nodes)
    if graph.weights is not None:
        weights = sparse.csr_matrix((graph.weights, graph.neighbors, graph.offsets), shape)
        values = interactions.interest(np.asarray(weights[held[:, 0], held[:, 1]]).ravel())
        values /= values.mean() or 1
    return sparse.csr_matrix((values, (held[:, 0], held[:, 1])), shape)


def first_constants(filter: Filter, *, with_hops: bool) -> Constants:
    """Near GF-CF's, with bands that fade so that no choice of rank is far wrong."""
    views, bands = len(filter.interactions.views), len(filter.band_shapes)
    hops, gains = np.zeros((views, HOP_TERMS)), np.zeros((views, bands))
    hops[:2, 0] = 0.5 * with_hops
    hops[:2, HALF_HOP] = 0.5 * (with_hops and filter.users_are_items)
    gains[1] = np.linspace(0.4, 0.1, bands)
    if "weight" in filter.interactions.views:
        weight = filter.interactions.views.index("weight")
        for values in (hops, gains):
            values[weight] = values[:2].sum(axis=0)
            values[:2] = 0
    power = filter.scaling.item_power
    return Constants(hops, gains, np.array([1e-4 * with_hops]), np.array([power - 0.3, power]))


class Tuner:
    def __init__(self, folds: Sequence[Fold], rank: int, seed: int, threads: int) -> None:
        self._folds, self._rank, self._seed, self._threads = folds, rank, seed, threads
        self.users = sum(len(fold.users) for fold in folds)

    def filters(self, scaling: Scaling, trend_power: float) -> list[Filter]:
        """By fold. Each starts from its own fold's first, since another's has seen its test."""
        filters = self._first_filters
        if scaling != SCALINGS[0]:
            rank, threads = self._rank, self._threads
            filters = [Filter.fit(f.interactions, scaling, rank, f.basis, threads) for f in filters]
        return [filter.with_trend(trend_power) for filter in filters]

    def first_trial(self) -> Trial:
        """Of the first scaling, at the best power of the trend if there are times."""
        has_times = "recent" in self._folds[0].interactions.views
        powers = TREND_POWERS if has_times else TREND_POWERS[:1]
        start = first_constants(self._first_filters[0], with_hops=True)
        trials = (self.trial(self.filters(SCALINGS[0], power), start) for power in powers)
        best = max(trials, key=lambda trial: trial.ndcg)
        return self.challenge(best, best.filters, start)

    def tune_vectors(self, filters: Sequence[Filter]) -> Trial:
        start = first_constants(filters[0], with_hops=False)
        return self.challenge(self.trial(filters, start), filters, start)

    def challenge(self, best: Trial, filters: Sequence[Filter], start: Constants) -> Trial:
        """Fits constants for `filters` to the shortlists of `best`. Returns the better trial."""
        parts = [
            self._shortlists(*of_fold, with_hops=bool(start.neighbors.any()))
            for of_fold in zip(self._folds, filters, best.shortlists, strict=True)
        ]
        blocks = [block for part in parts for block in part]
        if not blocks:
            return best
        lists = Shortlists(*map(np.concatenate, zip(*blocks, strict=True)))
        constants = fit_constants(lists, start, self._threads)
        if "weight" in self._folds[0].interactions.views:  # more weight is never less interest
            weight = self._folds[0].interactions.views.index("weight")
            for values in (constants.neighbors, constants.bands):
                values[weight] = values[weight].clip(min=0)
        for _ in range(_TRIES):
            # Constants that lose on the shortlists are not worth a ranking of all items.
            if lists.ndcg(constants) > best.ndcg * self.users:
                fitted = self.trial(filters, constants)
                if fitted.ndcg > best.ndcg:
                    return fitted
            # They may favour items outside the shortlists, or be clipped, so halve the change.
            pairs = zip(constants, start, strict=True)
            constants = Constants(*((new + old) / 2 for new, old in pairs))
        return best

    def trial(self, filters: Sequence[Filter], constants: Constants) -> Trial:
        shortlists, values = [], []
        for fold, filter in zip(self._folds, filters, strict=True):
            relation = fold.interactions.relation
            scorer = FilterScorer.of(TunedFilter(filter, constants))
            seen = relation.seen(fold.users)
            rows, _ = scorer.best(fold.users, relation.targets, seen, _SHORTLIST, self._threads)
            shortlists.append(rows)
            values.append(recall_and_ndcg(fold.gains(rows), fold.wanted.getnnz(axis=1))[NDCG])
        return Trial(filters, constants, float(np.concatenate(values).mean()), shortlists)

    @cached_property
    def _first_filters(self) -> list[Filter]:
        random = generator(self._seed, "svd")
        return [
            Filter.fit(fold.interactions, SCALINGS[0], self._rank, random, self._threads)
            for fold in self._folds
        ]

    def _shortlists(
        self, fold: Fold, filter: Filter, rows: np.ndarray, *, with_hops: bool
    ) -> list[tuple[np.ndarray, ...]]:
        """The arrays of Shortlists, in blocks, for the users whose shortlists have a hit."""
        relation, hits = fold.interactions.relation, fold.gains(rows)
        ideal = ideal_dcg(fold.wanted.getnnz(axis=1))
        gains, useful = (hits / ideal[:, None]).astype(np.float32), np.flatnonzero(hits.any(axis=1))

        def block(run: np.ndarray) -> tuple[np.ndarray, ...]:
            lines = useful[run]
            histories = fold.interactions.histories(fold.users[lines] - relation.sources.start)
            filled = (rows[lines] >= 0).astype(np.float32)
            items = (rows[lines] - relation.targets.start).clip(min=0)
            terms = filter.terms(histories, items, with_hops=with_hops) * filled[:, None]
            return terms, filter.log_degrees[items] * filled, filled, gains[lines]

        return in_blocks(block, len(useful), self._threads)

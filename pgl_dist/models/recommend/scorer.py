"""Lists and scores by a filter: a product of vectors, plus the hops where they reach."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TypeVar

import numpy as np

from pgl_dist._native.ranking import Panels, SparseRows, TopLists
from pgl_dist.devices.host import simd_path
from pgl_dist.models.recommend.filter import Constants, Filter
from pgl_dist.models.recommend.histories import Histories
from pgl_dist.ranking.lists import Lists, RowSets
from pgl_dist.ranking.relation import within
from pgl_dist.ranking.scorers import runs_of_rows
from pgl_dist.spectral.dense import serial_blas

_MOST_USERS_AT_ONCE, _HOP_SCORES_AT_ONCE = 96, 1 << 23
_ITEMS_A_PIECE = 2048  # a multiple of every vector path's panel
_FEWEST_TRIED = 64  # items, whose scores set the bar for one user's list
_USUAL_COSINE = 0.1  # of a user's and an item's vector, to guess which items to try
_MOST_SCORED = 1 / 5  # of the items. For more, a pass over all the panels is quicker.

Result = TypeVar("Result")


def in_blocks(
    action: Callable[[np.ndarray], Result],
    count: int,
    threads: int,
    step: int = _MOST_USERS_AT_ONCE,
) -> list[Result]:
    """The results of `action` on runs of 0 ... count - 1."""
    runs = list(runs_of_rows(range(count), step))
    if count == 1:  # one user's list takes less time than starting threads does
        return [action(runs[0])]
    with serial_blas(), ThreadPoolExecutor(threads) as pool:
        return list(pool.map(action, runs))


@dataclass(frozen=True, eq=False)
class TunedFilter:
    """Items are numbered from 0. What it works out for all of them is kept for later questions."""

    filter: Filter
    constants: Constants
    listed: np.ndarray | None = None  # bool by item: whether a list may hold it. Default: all.

    def user_vectors(self, histories: Histories) -> np.ndarray:
        """The last column weighs popularity, which is all that a user with no history gets."""
        sizes = histories.items.sizes
        shares = np.where(sizes > 0, self.constants.popularity * sizes, 1).astype(np.float32)
        return np.column_stack([self.filter.tastes(histories, self.constants), shares])

    def item_vectors(self, items: np.ndarray) -> np.ndarray:
        bands = self.filter.basis[items] * self._band_factors[items, None]
        return np.column_stack([bands, self.filter.popularity[items]])

    def hops(self, histories: Histories) -> SparseRows | None:
        if not self.constants.neighbors.any():
            return None
        weights = self.constants.neighbors.astype(np.float32)
        return self.filter.neighborhoods.scores(*histories.arrays, weights, self._hop_factors)

    def lists(self, histories: Histories, excluded: RowSets, top: int) -> Lists:
        vectors, hops = self.user_vectors(histories), self.hops(histories)
        lone = self._lone_list(vectors, hops, excluded, top) if len(vectors) == 1 else None
        if lone is not None:
            return lone
        lists = excluded.empty_lists(top)
        for first, panels in self.panels.items():
            lists.offer_products(vectors, panels, first, hops, 1)
        return Lists(*lists.best())

    def _lone_list(
        self, vectors: np.ndarray, hops: SparseRows | None, excluded: RowSets, top: int
    ) -> Lists | None:
        """The same list, without reading every item's vector for one user. None if that is no help.

        A product is at most that of the two lengths, which rules out most items of a sparse log.
        """
        count, tried = len(self.filter.basis), max(_FEWEST_TRIED, 2 * top)
        if tried > _MOST_SCORED * count:
            return None
        by_hops = np.zeros(count, np.float32) if hops is None else hops.dense(0, count)
        taste, share = vectors[0, :-1], vectors[0, -1]
        most_by_bands = np.linalg.norm(taste) * self._lengths
        known = by_hops + share * self.filter.popularity
        if self.listed is not None:
            known[~self.listed] = -np.inf
        known[excluded.rows[within(excluded.rows, range(count))]] = -np.inf

        def scores_and_bar(items: np.ndarray) -> tuple[np.ndarray, float]:
            """No item of the list scores below the bar, however its sum is rounded."""
            products = np.einsum("ij,j->i", self.filter.basis[items], taste)
            scores = known[items] + products * self._band_factors[items]
            last = np.partition(scores, -top)[-top]
            return scores, last - 1e-4 * (abs(last) + most_by_bands.max())

        guesses = known + _USUAL_COSINE * most_by_bands
        _, bar = scores_and_bar(np.argpartition(guesses, -tried)[-tried:])
        hopeful = np.flatnonzero(known + most_by_bands >= bar)
        if not top <= len(hopeful) <= _MOST_SCORED * count:
            return None
        scores, bar = scores_and_bar(hopeful)
        items = hopeful[scores >= bar].astype(np.int32)
        # The kernel has the last word, so that the scores are those of any other call, to the bit.
        lists = TopLists(top, np.zeros(2, np.int64), items[:0])
        panels = Panels(self.item_vectors(items), by_hops[items], simd_path(), 1)
        lists.offer_products(vectors, panels, 0, None, 1)
        places, scores = lists.best()
        return Lists(items[places], scores)

    @cached_property
    def _lengths(self) -> np.ndarray:
        """Of the items' vectors, without their popularity."""
        basis = self.filter.basis
        return np.asarray(np.sqrt(np.einsum("ij,ij->i", basis, basis)) * self._band_factors)

    @cached_property
    def panels(self) -> dict[int, Panels]:
        """All items' vectors, by the first item of each piece."""
        pieces = {}
        for items in runs_of_rows(range(len(self.filter.basis)), _ITEMS_A_PIECE):
            bias = np.zeros(len(items), np.float32)
            if self.listed is not None:
                bias[~self.listed[items]] = -np.inf
            pieces[int(items[0])] = Panels(self.item_vectors(items), bias, simd_path(), 1)
        return pieces

    @property
    def users_at_once(self) -> int:
        reached = min(self.filter.reach.edges, len(self.filter.basis))
        return max(1, min(_MOST_USERS_AT_ONCE, _HOP_SCORES_AT_ONCE // reached))

    @cached_property
    def _hop_factors(self) -> np.ndarray:
        return self.filter.degree_factors(self.constants.degree_powers[0])

    @cached_property
    def _band_factors(self) -> np.ndarray:
        return self.filter.degree_factors(self.constants.degree_powers[1])


@dataclass(frozen=True)
class FilterScorer:
    """Ranks and scores in rows of the graph. Its targets are always the relation's own."""

    tuned: TunedFilter
    histories_of: Callable[[np.ndarray], Histories]  # from sources

    @classmethod
    def of(cls, tuned: TunedFilter) -> "FilterScorer":
        """For the users of the graph."""
        interactions = tuned.filter.interactions
        first = interactions.relation.sources.start
        return cls(tuned, lambda sources: interactions.histories(sources - first))

    def best(
        self, sources: np.ndarray, targets: range, excluded: RowSets, top: int, threads: int
    ) -> Lists:
        tuned, histories = self.tuned, self.histories_of(sources)
        excluded = RowSets(excluded.offsets, excluded.rows - np.int32(targets.start))
        if len(sources) > 1:
            _ = tuned.panels  # made here, or each thread could make a copy of its own

        def lists_of(run: np.ndarray) -> Lists:
            return tuned.lists(histories.take(run), excluded.take(run), top)

        parts = in_blocks(lists_of, len(sources), threads, tuned.users_at_once)
        items, scores = map(np.concatenate, zip(*parts, strict=True))
        return Lists(np.where(items >= 0, items + np.int32(targets.start), items), scores)

    def among(self, rows: np.ndarray) -> "FilterScorer":
        targets = self.tuned.filter.interactions.relation.targets
        listed = np.zeros(len(targets), bool)
        listed[rows - targets.start] = True
        if self.tuned.listed is not None:
            listed &= self.tuned.listed
        return replace(self, tuned=replace(self.tuned, listed=listed))

    def pairs(self, sources: np.ndarray, targets: np.ndarray, threads: int) -> np.ndarray:
        distinct, owners = np.unique(sources, return_inverse=True)
        by_source = RowSets.of_pairs(owners, np.arange(len(sources)), len(distinct))
        tuned, histories = self.tuned, self.histories_of(distinct)
        items = (targets - tuned.filter.interactions.relation.targets.start).astype(np.int32)
        scores = np.empty(len(sources), np.float32)

        def fill(run: np.ndarray) -> None:
            pairs, own = by_source.take(run), histories.take(run)
            vectors, hops, users = tuned.user_vectors(own), tuned.hops(own), pairs.owners
            for at in runs_of_rows(range(len(users)), _ITEMS_A_PIECE):
                lines, wanted = users[at], items[pairs.rows[at]]
                values = np.einsum("ij,ij->i", vectors[lines], tuned.item_vectors(wanted))
                scores[pairs.rows[at]] = values if hops is None else values + hops.at(lines, wanted)

        in_blocks(fill, len(distinct), threads, tuned.users_at_once)
        return scores

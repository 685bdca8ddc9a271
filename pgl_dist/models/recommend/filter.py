"""A linear filter from a user's history to a score for every item.

With R the user-item matrix and N = R scaled by powers of the degrees on both sides, the score is a
weighted sum of three kinds of terms, each applied to every view of the history:

- one, two and three hops by N'N, which find the items of users with the same items;
- projections on bands of N's singular vectors, which find broad tastes;
- popularity.

GF-CF (Shen et al., CIKM 2021) is the case of one hop and one band.
"""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, TypeVar

import numpy as np

from pgl_dist.models.recommend.histories import Histories, Interactions
from pgl_dist.ranking.lists import Lists, RowSets
from pgl_dist.spectral.dense import aligned_empty, serial_blas
from pgl_dist.spectral.sparse import SparseMatrix
from pgl_dist.spectral.svd import truncated_svd

HOPS = 3
_MOST_USERS_AT_ONCE, _SCORES_AT_ONCE = 64, 1 << 24

Result = TypeVar("Result")


class Scaling(NamedTuple):
    """N divides each entry of R by these powers of its user's and its item's degree."""

    user_power: float
    item_power: float
    padding: float  # added to each degree first, so that small components do not lead


class Constants(NamedTuple):
    hops: np.ndarray  # [views, HOPS + 1]; the last is for the half hop N, if users are items
    bands: np.ndarray  # [views, bands]
    popularity: np.ndarray  # [1]
    degree_powers: np.ndarray  # [2]: of an item's degree, as factors on the hops and on the bands


@dataclass(frozen=True, eq=False)
class Filter:
    interactions: Interactions
    scaling: Scaling
    basis: np.ndarray  # float32 [items, rank]: N's right singular vectors
    strongest: float  # N's largest singular value

    @classmethod
    def fit(
        cls,
        interactions: Interactions,
        scaling: Scaling,
        rank: int,
        random: np.random.Generator,
        threads: int,
    ) -> "Filter":
        svd = truncated_svd(_scaled(interactions, scaling), rank, random, threads=threads)
        basis = np.zeros((interactions.num_items, rank), np.float32)
        basis[:, : svd.right.shape[1]] = svd.right
        return cls(interactions, scaling, basis, float(svd.values[0]))

    @cached_property
    def band_shapes(self) -> np.ndarray:
        """[bands, rank]: triangles that peak at the directions 1, 4, 8, 16, ... and sum to 1."""
        rank = self.basis.shape[1]
        peaks = np.unique([1, *(2**n for n in range(2, rank.bit_length())), rank])
        places = np.log(np.arange(1, rank + 1))
        shapes = [np.interp(places, np.log(peaks), one) for one in np.eye(len(peaks))]
        return np.array(shapes, np.float32)

    @cached_property
    def log_degrees(self) -> np.ndarray:
        """By item, relative to the typical item's."""
        logs = np.log(self.interactions.item_degrees.clip(min=1))
        return np.asarray(logs - logs.mean(), np.float32)

    @cached_property
    def popularity(self) -> np.ndarray:
        """By item, its share of the relation's edges."""
        relation = self.interactions.relation
        counts = relation.popularity[relation.targets.start : relation.targets.stop]
        return np.asarray(counts / counts.sum(dtype=np.float64), np.float32)

    @property
    def users_are_items(self) -> bool:
        return self.interactions.relation.sources == self.interactions.relation.targets

    def scores(self, histories: Histories, constants: Constants) -> np.ndarray:
        """float32 [items, users]. A user with no history gets popularity."""
        items, users = histories.items.rows, histories.items.owners
        inputs = histories.strengths @ constants.hops.astype(np.float32)
        total = self._zeros(histories)
        if constants.hops.any():
            for hop in reversed(range(HOPS)):  # Horner's rule
                total[items, users] += inputs[:, hop]
                total = self._hop(total)
            if self.users_are_items:
                total += self._matrix.multiply(self._dense(histories, inputs[:, HOPS]))
            total *= np.exp(np.float32(constants.degree_powers[0]) * self.log_degrees)[:, None]
        broad = self.basis @ self.tastes(histories, constants).T
        broad *= self.band_scales(constants)[:, None]
        total += broad
        sizes = histories.items.sizes
        shares = np.where(sizes > 0, constants.popularity * sizes, 1).astype(np.float32)
        total += np.multiply(self.popularity[:, None], shares, out=broad)
        return total

    def tastes(self, histories: Histories, constants: Constants) -> np.ndarray:
        """float32 [users, rank]. The bands' score is tastes . basis[item] * band_scales[item]."""
        gains = (constants.bands @ self.band_shapes).astype(np.float32)
        return np.einsum("vuk,vk->uk", self._projections(histories), gains)

    def band_scales(self, constants: Constants) -> np.ndarray:
        return np.asarray(np.exp(np.float32(constants.degree_powers[1]) * self.log_degrees))

    def terms(self, histories: Histories, items: np.ndarray, *, with_hops: bool) -> np.ndarray:
        """float32 [users, n, weights]: what each weight multiplies, for `items` [users, n].

        The weights are in the order of Constants, and the powers of the degree are not applied.
        """
        users, views = np.arange(len(items))[:, None], histories.strengths.shape[1]
        hops = np.zeros((*items.shape, views, HOPS + 1), np.float32)
        for view in range(views if with_hops else 0):
            spread = self._dense(histories, histories.strengths[:, view])
            if self.users_are_items:
                hops[:, :, view, HOPS] = self._matrix.multiply(spread)[items, users]
            for hop in range(HOPS):
                spread = self._hop(spread)
                hops[:, :, view, hop] = spread[items, users]
        banded = np.einsum("vuk,bk->ukvb", self._projections(histories), self.band_shapes)
        bands = self.basis[items] @ banded.reshape(*banded.shape[:2], -1)
        popular = self.popularity[items] * histories.items.sizes[:, None].astype(np.float32)
        return np.dstack([hops.reshape(*items.shape, -1), bands, popular * with_hops])

    def in_blocks(
        self, action: Callable[[np.ndarray], Result], count: int, threads: int
    ) -> Iterator[Result]:
        """The results of `action` on runs of 0 ... count - 1 that are short enough to score."""
        longest = max(self._matrix.shape)
        step = min(_MOST_USERS_AT_ONCE, max(8, _SCORES_AT_ONCE // longest // 8 * 8))
        runs = (np.arange(start, min(start + step, count)) for start in range(0, count, step))
        with serial_blas(), ThreadPoolExecutor(threads) as pool:
            yield from pool.map(action, runs)

    @cached_property
    def _matrix(self) -> SparseMatrix:
        """N, with 1 as its largest singular value."""
        matrix = _scaled(self.interactions, self.scaling)
        return replace(matrix, values=np.asarray(matrix.values) / np.float32(self.strongest))

    @cached_property
    def _transposed(self) -> SparseMatrix:
        return self._matrix.transposed()

    def _hop(self, by_item: np.ndarray) -> np.ndarray:
        """Overwrites its argument."""
        return self._transposed.multiply(self._matrix.multiply(by_item), out=by_item)

    def _projections(self, histories: Histories) -> np.ndarray:
        """float32 [views, users, rank]."""
        views = (histories.matrix(view, len(self.basis)) for view in histories.strengths.T)
        return np.stack([view @ self.basis for view in views])

    def _zeros(self, histories: Histories) -> np.ndarray:
        zeros = aligned_empty(len(self.basis), len(histories.items))
        zeros.fill(0)
        return zeros

    def _dense(self, histories: Histories, values: np.ndarray) -> np.ndarray:
        dense = self._zeros(histories)
        dense[histories.items.rows, histories.items.owners] = values
        return dense


@dataclass(frozen=True)
class FilterScorer:
    """Ranks and scores in rows of the graph. Its targets are always the relation's own."""

    filter: Filter
    constants: Constants
    histories: Histories
    first_source: int  # the row that the first of `histories` stands for

    @classmethod
    def of(cls, filter: Filter, constants: Constants) -> "FilterScorer":
        """For the users of the graph."""
        interactions = filter.interactions
        return cls(filter, constants, interactions.histories, interactions.relation.sources.start)

    def best(
        self, sources: np.ndarray, targets: range, excluded: RowSets, top: int, threads: int
    ) -> Lists:
        def lists_of(run: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            lists = excluded.take(run).empty_lists(top)
            lists.offer_scores(self._scores(sources[run]), targets.start)
            return lists.best()

        parts = self.filter.in_blocks(lists_of, len(sources), threads)
        return Lists(*map(np.concatenate, zip(*parts, strict=True)))

    def pairs(self, sources: np.ndarray, targets: np.ndarray, threads: int) -> np.ndarray:
        distinct, owners = np.unique(sources, return_inverse=True)
        by_source = RowSets.of_pairs(owners, np.arange(len(sources)), len(distinct))
        items = targets - self.filter.interactions.relation.targets.start
        scores = np.empty(len(sources), np.float32)

        def fill(run: np.ndarray) -> None:
            pairs = by_source.take(run)
            scores[pairs.rows] = self._scores(distinct[run])[items[pairs.rows], pairs.owners]

        list(self.filter.in_blocks(fill, len(distinct), threads))
        return scores

    def _scores(self, sources: np.ndarray) -> np.ndarray:
        return self.filter.scores(self.histories.take(sources - self.first_source), self.constants)


def _scaled(interactions: Interactions, scaling: Scaling) -> SparseMatrix:
    items = interactions.histories.items
    by_user = (items.sizes[items.owners] + scaling.padding) ** -scaling.user_power
    by_item = (interactions.item_degrees[items.rows] + scaling.padding) ** -scaling.item_power
    values = by_user * by_item
    return SparseMatrix(
        items.offsets, items.rows, values.astype(np.float32), interactions.num_items
    )

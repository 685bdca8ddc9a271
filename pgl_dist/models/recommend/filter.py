"""A filter from a user's history to a score for every item.

With R the user-item matrix and N = R scaled by powers of the degrees on both sides, the score is a
weighted sum of three kinds of terms, each applied to every view of the history:

- hops by N'N over the users who are most like the history, which find their items;
- projections on bands of N's singular vectors, which find broad tastes;
- popularity.

With times, the sum is multiplied by a power of each item's trend: how much more popular it is
lately than over the whole log. At the power 1, the last term is recent popularity.

GF-CF (Shen et al., CIKM 2021) is the case of one hop over all users, and one band.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from pgl_dist._native.ranking import Neighborhoods
from pgl_dist.models.recommend.histories import Histories, Interactions
from pgl_dist.spectral.sparse import SparseMatrix
from pgl_dist.spectral.svd import truncated_svd

# The columns of `Constants.neighbors` are one, two and three hops, and then these.
HALF_HOP = 3  # N alone, if users are items
NEAR_HOP = 4  # one hop, in which a neighbour counts by how near it is
HOP_TERMS = 5
_COLD_ITERATIONS, _WARM_ITERATIONS = 5, 2  # of the SVD, from a random start and from a like basis


class Scaling(NamedTuple):
    """N divides each entry of R by these powers of its user's and its item's degree."""

    user_power: float
    item_power: float
    padding: float  # added to each degree first, so that small components do not lead

    def factors(self, interactions: Interactions) -> tuple[np.ndarray, np.ndarray]:
        """float32, by user and by item."""
        by_user = (interactions.items.sizes + self.padding).clip(min=1) ** -self.user_power
        by_item = (interactions.item_degrees + self.padding).clip(min=1) ** -self.item_power
        return by_user.astype(np.float32), by_item.astype(np.float32)


class Reach(NamedTuple):
    """The most that one history's hops may touch, however large the log and its hubs are."""

    users: int = 256  # that are its neighbours
    edges: int = 24_000  # that they have between them
    visits: int = 16_000  # from items to their users, in the search for them


class Constants(NamedTuple):
    neighbors: np.ndarray  # [views, HOP_TERMS]: of the hops over them
    bands: np.ndarray  # [views, bands]
    popularity: np.ndarray  # [1]
    degree_powers: np.ndarray  # [2]: of an item's degree, as factors on the hops and on the bands


@dataclass(frozen=True, eq=False)
class Filter:
    interactions: Interactions
    scaling: Scaling
    basis: np.ndarray  # float32 [items, rank]: N's right singular vectors
    strongest: float  # N's largest singular value
    reach: Reach
    trend_power: float = 0.0
    trend: np.ndarray | None = None  # float32 by item, at that power

    @classmethod
    def fit(
        cls,
        interactions: Interactions,
        scaling: Scaling,
        rank: int,
        start: np.random.Generator | np.ndarray,
        threads: int,
        iterations: int | None = None,
    ) -> "Filter":
        """`start` may be the basis of a like filter, such as one of fewer edges."""
        items, (by_user, by_item) = interactions.items, scaling.factors(interactions)
        values = by_user[items.owners] * by_item[items.rows]
        matrix = SparseMatrix(items.offsets, items.rows, values, interactions.num_items)
        if iterations is None:
            iterations = _WARM_ITERATIONS if isinstance(start, np.ndarray) else _COLD_ITERATIONS
        svd = truncated_svd(matrix, rank, start, iterations=iterations, threads=threads)
        basis = svd.right
        if basis.shape[1] < rank:
            basis = np.pad(basis, [(0, 0), (0, rank - basis.shape[1])])
        return cls(interactions, scaling, basis, float(svd.values[0]), Reach())

    def with_trend(self, power: float) -> "Filter":
        trend = self.interactions.trend ** np.float32(power) if power else None
        return replace(self, trend_power=power, trend=trend)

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
        """By item, its share of the relation's edges, times its trend."""
        relation = self.interactions.relation
        counts = relation.popularity[relation.targets.start : relation.targets.stop]
        return self._trending(np.asarray(counts / counts.sum(dtype=np.float64), np.float32))

    @property
    def users_are_items(self) -> bool:
        return self.interactions.relation.sources == self.interactions.relation.targets

    @cached_property
    def neighborhoods(self) -> Neighborhoods:
        """Of N with 1 as its largest singular value."""
        items, (by_user, by_item) = self.interactions.items, self.scaling.factors(self.interactions)
        by_user /= np.float32(self.strongest)
        return Neighborhoods(
            items.offsets, items.rows, by_user, by_item, self.users_are_items, self.reach
        )

    def degree_factors(self, power: float) -> np.ndarray:
        """float32 by item, times its trend."""
        return self._trending(np.exp(np.float32(power) * self.log_degrees))

    def tastes(self, histories: Histories, constants: Constants) -> np.ndarray:
        """float32 [users, rank]. The bands' score is tastes . basis[item] * the degree's factor."""
        gains = (constants.bands @ self.band_shapes).astype(np.float32)
        return np.einsum("vuk,vk->uk", self._projections(histories), gains)

    def terms(self, histories: Histories, items: np.ndarray, *, with_hops: bool) -> np.ndarray:
        """float32 [users, weights, n]: what each weight multiplies, for `items` [users, n].

        The weights are in the order of Constants, and the powers of the degree are not applied.
        """
        users, width = items.shape
        if with_hops:
            hops = self.neighborhoods.terms(*histories.arrays, items)
        else:
            hops = np.zeros((users, histories.strengths.shape[1] * HOP_TERMS, width), np.float32)
        banded = self._projections(histories).transpose(1, 0, 2)[:, :, None] * self.band_shapes
        banded = banded.reshape(users, -1, self.basis.shape[1])
        bands = [self.basis[own] @ shapes.T for own, shapes in zip(items, banded, strict=True)]
        popular = self.popularity[items] * histories.items.sizes[:, None].astype(np.float32)
        terms = np.hstack([hops, np.transpose(bands, (0, 2, 1)), popular[:, None] * with_hops])
        if self.trend is not None:
            terms[:, :-1] *= self.trend[items][:, None]
        return terms

    def _trending(self, by_item: np.ndarray) -> np.ndarray:
        return by_item if self.trend is None else by_item * self.trend

    def _projections(self, histories: Histories) -> np.ndarray:
        """float32 [views, users, rank]."""
        views = (histories.matrix(view, len(self.basis)) for view in histories.strengths.T)
        return np.stack([view.multiply(self.basis) for view in views])

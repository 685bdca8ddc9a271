"""Fits a filter's constants to a differentiable NDCG, on a shortlist of items for each user.

An item's rank is taken as 1 + the sum of sigmoids of the other items' leads over it, as in
ApproxNDCG (Qin, Liu and Li, Information Retrieval 2010).
"""

from dataclasses import dataclass

import numpy as np
from scipy import optimize, sparse
from threadpoolctl import threadpool_limits

from pgl_dist.evaluation.links import TOP
from pgl_dist.models.recommend.filter import Constants

_SOFTNESS = 0.15  # of the sigmoids, in standard deviations of a shortlist's scores
_PULL = 2.0  # towards the start. Beside the sum of all users' NDCG, it counts if they are few.
_ITERATIONS = 30


@dataclass(frozen=True)
class Shortlists:
    """A line for each user. A place that holds no item is zero in every array."""

    terms: np.ndarray  # float32 [users, n, weights], as Filter.terms gives them
    log_degrees: np.ndarray  # float32 [users, n]
    filled: np.ndarray  # bool [users, n]
    gains: np.ndarray  # float32 [users, n]: for a held-out item, 1 / its user's ideal DCG


def fit_constants(lists: Shortlists, start: Constants) -> Constants:
    # NumPy and SciPy each have a BLAS. With threads, the two spin against each other over these
    # small products, and their rounding depends on the machine's cores.
    with threadpool_limits(1, user_api="blas"):
        objective = SmoothNdcg(lists, start)
        origin = np.zeros(objective.size)
        options = {"maxiter": _ITERATIONS, "maxfun": 2 * _ITERATIONS}
        bounds = [(None, None)] * (objective.size - 2) + [(-1, 1)] * 2
        found = optimize.minimize(
            objective, origin, jac=True, method="L-BFGS-B", bounds=bounds, options=options
        )
        return objective.constants(found.x)


class SmoothNdcg:
    """The loss and its gradient, as a function of a step away from `start`.

    The terms are much alike, so steps are taken along axes that whiten them.
    """

    def __init__(self, lists: Shortlists, start: Constants) -> None:
        self._lists, self._start = lists, start
        self._origin = np.concatenate([np.ravel(part) for part in start])
        self.size = len(self._origin)
        self._counts = lists.filled.sum(axis=1, keepdims=True).astype(np.float32)
        self._users, self._places = np.nonzero(lists.gains)
        ones, held = np.ones(len(self._users), np.float32), np.arange(len(self._users))
        self._by_user = sparse.csr_matrix(
            (ones, (self._users, held)), (len(lists.gains), len(held))
        )

        parts, factors = self._parts(self._origin)
        spreads = self._standardised(parts.sum(axis=2))[1]
        terms = lists.terms * factors[:, :, self._groups] / spreads[:, :, None]
        terms -= (terms.sum(axis=1) / self._counts)[:, None]
        flat = terms[lists.filled].astype(np.float64)
        gram = flat.T @ flat / len(flat)
        sizes = np.sqrt(gram.diagonal())
        scales = np.divide(1, sizes, out=np.zeros_like(sizes), where=sizes > 1e-9)
        energies, axes = np.linalg.eigh(gram * scales * scales[:, None])
        self._axes = np.eye(self.size) / 2
        self._axes[:-2, :-2] = scales[:, None] * axes / np.sqrt(energies.clip(min=0) + 1e-3)

    def constants(self, step: np.ndarray) -> Constants:
        ends = np.cumsum([part.size for part in self._start])[:-1]
        parts = zip(np.split(self._origin + self._axes @ step, ends), self._start, strict=True)
        return Constants(*(values.reshape(like.shape) for values, like in parts))

    def __call__(self, step: np.ndarray) -> tuple[float, np.ndarray]:
        lists, users, places = self._lists, self._users, self._places
        parts, factors = self._parts(self._origin + self._axes @ step)
        scores, spreads = self._standardised(parts.sum(axis=2))
        leads = (scores[users] - scores[users, places][:, None]) / np.float32(2 * _SOFTNESS)
        ahead = (0.5 + 0.5 * np.tanh(leads)) * lists.filled[users]
        ranks = 0.5 + ahead.sum(axis=1)  # the sum counts each item as 0.5 against itself
        cut = 1 / (1 + (ranks / (1.5 * TOP)) ** 4)
        values = lists.gains[users, places] * cut / np.log2(1 + ranks)

        by_rank = values * (4 * (1 - cut) / ranks + 1 / ((1 + ranks) * np.log1p(ranks)))
        by_lead = ahead * (1 - ahead) * (by_rank / np.float32(_SOFTNESS))[:, None]
        by_score = self._by_user @ by_lead
        by_score[users, places] -= by_lead.sum(axis=1)
        along = (by_score * scores).sum(axis=1, keepdims=True) / self._counts
        by_score = (by_score - along * scores) / spreads
        by_part = (by_score[:, :, None] * factors).reshape(-1, 3)
        by_weight = by_part.T @ lists.terms.reshape(len(by_part), -1)
        by_power = (by_score * lists.log_degrees).ravel() @ parts.reshape(-1, 3)
        gradient = np.append(by_weight[self._groups, np.arange(self.size - 2)], by_power[:2])
        loss = _PULL * step @ step - values.sum(dtype=np.float64)
        return loss / len(scores), (2 * _PULL * step + self._axes.T @ gradient) / len(scores)

    @property
    def _groups(self) -> np.ndarray:
        """By weight: 0 for a hop, 1 for a band, 2 for popularity."""
        return np.repeat(np.arange(3), [part.size for part in self._start[:3]])

    def _parts(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each [users, n, 3]: the groups' shares of the scores, and their factors of the degree."""
        terms, powers = self._lists.terms, np.append(values[-2:], 0).astype(np.float32)
        weights = (np.eye(3)[self._groups] * values[:-2, None]).astype(np.float32)
        factors = np.exp(self._lists.log_degrees[:, :, None] * powers)
        sums = terms.reshape(-1, len(weights)) @ weights
        return sums.reshape(factors.shape) * factors, factors

    def _standardised(self, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each user's scores with mean 0 and variance 1, and what they were divided by."""
        centred = (scores - scores.sum(axis=1, keepdims=True) / self._counts) * self._lists.filled
        squares = centred**2 + 1e-4 * scores**2  # so that equal scores are not blown up
        spreads = np.sqrt(squares.sum(axis=1, keepdims=True) / self._counts) + np.float32(1e-20)
        return centred / spreads, spreads

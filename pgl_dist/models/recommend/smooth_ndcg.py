"""Fits a filter's constants to a differentiable NDCG, on a shortlist of items for each user.

An item's rank is taken as 1 + the sum of sigmoids of the other items' leads over it, as in
ApproxNDCG (Qin, Liu and Li, Information Retrieval 2010).
"""

from typing import NamedTuple

import numpy as np
from scipy import optimize
from threadpoolctl import threadpool_limits

from pgl_dist._native.ranking import smooth_ndcg
from pgl_dist.devices.host import simd_path
from pgl_dist.evaluation.links import TOP
from pgl_dist.models.recommend.filter import Constants

_SOFTNESS = 0.15  # of the sigmoids, in standard deviations of a shortlist's scores
_CUT = 1.5 * TOP  # the rank at which a hit counts half
_PULL = 2.0  # towards the start. Beside the sum of all users' NDCG, it counts if they are few.
_ITERATIONS, _LEAST_GAIN = 30, 1e-5
_USERS_FOR_AXES = 256


class Shortlists(NamedTuple):
    """float32, with a line for each user. A place that holds no item is zero in every array."""

    terms: np.ndarray  # [users, weights, n], as Filter.terms gives them; n is a multiple of 16
    log_degrees: np.ndarray  # [users, n]
    filled: np.ndarray  # [users, n]: 1 or 0
    gains: np.ndarray  # [users, n]: for a held-out item, 1 / its user's ideal DCG

    def ndcg(self, constants: Constants) -> float:
        """The users' sum, if each shortlist is put in order by `constants`."""
        groups = np.split(self.terms, np.cumsum([part.size for part in constants[:2]]), axis=1)
        powers, scores = [*constants.degree_powers, 0], np.zeros_like(self.gains)
        for weights, terms, power in zip(constants[:3], groups, powers, strict=True):
            scores += weights.astype(np.float32).ravel() @ terms * np.exp(power * self.log_degrees)
        order = np.argsort(np.where(self.filled, -scores, np.inf), axis=1)[:, :TOP]
        discounts = 1 / np.log2(np.arange(order.shape[1]) + 2)
        return float((np.take_along_axis(self.gains, order, axis=1) * discounts).sum())


def fit_constants(lists: Shortlists, start: Constants, threads: int) -> Constants:
    options = {"maxiter": _ITERATIONS, "maxfun": 2 * _ITERATIONS, "ftol": _LEAST_GAIN}
    # NumPy and SciPy each have a BLAS. With threads, the two spin against each other over these
    # small products, and their rounding depends on the machine's cores.
    with threadpool_limits(1, user_api="blas"):
        objective = SmoothNdcg(lists, start, threads)
        origin = np.zeros(objective.size)
        bounds = [(None, None)] * (objective.size - 2) + [(-1, 1)] * 2
        found = optimize.minimize(
            objective, origin, jac=True, method="L-BFGS-B", bounds=bounds, options=options
        )
        return objective.constants(found.x)


class SmoothNdcg:
    """The loss and its gradient, as a function of a step away from `start`.

    The terms are much alike, so steps are taken along axes that whiten them.
    """

    def __init__(self, lists: Shortlists, start: Constants, threads: int) -> None:
        self._lists, self._start, self._threads = lists, start, threads
        self._origin = np.concatenate([np.ravel(part) for part in start])
        self.size = len(self._origin)
        gram = self._gram()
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
        values = (self._origin + self._axes @ step).astype(np.float32)
        hops, bands = self._start.neighbors.size, self._start.bands.size
        users = len(self._lists.gains)
        sums = smooth_ndcg(
            *self._lists, values, hops, bands, _SOFTNESS, _CUT, simd_path(), self._threads
        )
        loss = _PULL * step @ step - sums[-1]
        return loss / users, (2 * _PULL * step - self._axes.T @ sums[:-1]) / users

    def _gram(self) -> np.ndarray:
        """Of some users' terms, each centred and in units of the spread of its user's scores."""
        every = -(-len(self._lists.gains) // _USERS_FOR_AXES)
        terms, log_degrees, filled, _ = (array[::every] for array in self._lists)
        groups = [part.size for part in self._start[:3]]
        powers = np.repeat([*self._start.degree_powers, 0], groups).astype(np.float32)
        terms = terms * np.exp(log_degrees[:, None] * powers[:, None])
        weights, counts = self._origin[:-2].astype(np.float32), filled.sum(axis=1)
        scores = weights @ terms
        terms -= (terms.sum(axis=2) / counts[:, None])[:, :, None] * filled[:, None]
        squares = (weights @ terms) ** 2 + 1e-4 * scores**2  # so that equal scores are not blown up
        terms /= (np.sqrt(squares.sum(axis=1) / counts) + np.float32(1e-20))[:, None, None]
        flat = np.ascontiguousarray(terms.transpose(1, 0, 2), np.float64).reshape(len(weights), -1)
        return np.asarray(flat @ flat.T / counts.sum())

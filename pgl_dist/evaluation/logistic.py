"""Many two-class logistic regressions on the same rows, fitted at once.

Each minimises |weights|² / 2 + the sum of its rows' losses, each times a cost. Together they
take two matrix products an iteration, by nonlinear conjugate gradients (Polak and Ribière).
"""

import numpy as np

from pgl_dist.storage.chunks import row_runs

_MOST_ITERATIONS = 500
# A fit ends once a Newton step would gain less than this share of what the penalty is.
_TOLERANCE = 1e-5
# A step is too long if the objective then rises at more than this share of its first fall.
_OVERSHOOT = 0.5
_MOST_SHORTENINGS = 20


class Design:
    """The rows with a column of ones, turned so that their columns are uncorrelated.

    The penalty does not change by a turn, and every class's Hessian becomes nearly diagonal.
    """

    def __init__(self, rows: np.ndarray) -> None:
        with_ones = np.ones((len(rows), rows.shape[1] + 1), np.float32)
        with_ones[:, :-1] = rows
        energies, axes = np.linalg.eigh((with_ones.T @ with_ones).astype(np.float64))
        self.energies = energies.clip(min=0).astype(np.float32)
        self.axes = axes.astype(np.float32)
        for run in row_runs(len(rows), with_ones[0].nbytes):  # in place, to spare a copy
            with_ones[run] = with_ones[run] @ self.axes
        self.rows = with_ones


def fit_logistic(design: Design, members: np.ndarray, costs: np.ndarray) -> np.ndarray:
    """[classes, columns + 1], with the bias last.

    `members` is bool [classes, rows], in which each class has some rows and lacks others.
    `costs` is float32, and broadcasts to that shape.
    """
    truth = members.astype(np.float32)
    odds = (costs * truth).sum(axis=1) / (costs * (1 - truth)).sum(axis=1)
    weights = np.outer(np.log(odds), design.axes[-1])
    logits = weights @ design.rows.T
    errors, curvatures = _derivatives(logits, truth, costs)
    direction = last_gradient = np.zeros_like(weights)
    last_gain = np.ones(len(weights), np.float32)
    for _ in range(_MOST_ITERATIONS):
        gradient = weights + errors @ design.rows
        scaled = gradient / (1 + np.outer(curvatures.mean(axis=1), design.energies))
        gain = _dots(gradient, scaled)
        if (gain <= _TOLERANCE * (1 + _dots(weights, weights))).all():
            break
        kept = _ratio(gain - _dots(last_gradient, scaled), last_gain).clip(min=0)
        direction = kept[:, None] * direction - scaled
        last_gradient, last_gain = gradient, gain

        change = direction @ design.rows.T
        slope, square = _dots(gradient, direction), _dots(direction, direction)
        step = _ratio(-slope, square + _dots(curvatures * change, change))
        for _ in range(_MOST_SHORTENINGS):
            new_weights = weights + step[:, None] * direction
            new_logits = logits + step[:, None] * change
            errors, curvatures = _derivatives(new_logits, truth, costs)
            new_slope = _dots(new_weights, direction) + _dots(errors, change)
            too_long = np.sign(step) * new_slope > _OVERSHOOT * np.abs(slope) + _TOLERANCE
            if not too_long.any():
                break
            step = np.where(too_long, step * _ratio(slope, slope - new_slope), step)
        weights, logits = new_weights, new_logits
    return np.asarray(weights @ design.axes.T)


def _derivatives(
    logits: np.ndarray, truth: np.ndarray, costs: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The first and the second of each row's loss, by its logit."""
    chances = np.tanh(0.5 * logits)
    chances += 1
    chances *= 0.5
    curvatures = 1 - chances
    curvatures *= chances
    curvatures *= costs
    chances -= truth
    chances *= costs
    return chances, curvatures


def _dots(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    return np.asarray(np.einsum("ij,ij->i", left, right))


def _ratio(above: np.ndarray, below: np.ndarray) -> np.ndarray:
    """Zero for a class that has nowhere left to go."""
    return np.asarray(above / np.where(below != 0, below, np.inf))

"""Scores embeddings by a logistic regression on the training nodes."""

import warnings

import numpy as np

from pgl_dist.distributed.exchange import all_to_all
from pgl_dist.distributed.group import Group
from pgl_dist.errors import UserError

_CERTAIN = 1e9  # the logit of a class that all training nodes have, or minus that if none has it
_MOST_ITERATIONS = 1000


class LinearProbe:
    """Rank 0 fits it, and every rank can then apply it to its own nodes."""

    def __init__(self, classes: int, multi_label: bool, group: Group) -> None:
        self._classes, self._multi_label, self._group = classes, multi_label, group
        self._weights = np.empty((0, classes))  # the last row is the bias

    def fit(self, rows: np.ndarray, vectors: np.ndarray, labels: np.ndarray) -> None:
        """Each rank gives its own training nodes."""
        group = self._group
        counts = np.array([len(rows), *[0] * (group.size - 1)])
        rows, vectors, labels = (all_to_all(group, a, counts) for a in (rows, vectors, labels))
        self._weights = np.zeros((vectors.shape[1] + 1, self._classes))
        if group.rank == 0:
            order = np.argsort(rows)
            self._fit(vectors[order].astype(np.float64), labels[order])
        group.wait()
        group.all_reduce(self._weights)

    def logits(self, vectors: np.ndarray) -> np.ndarray:
        return vectors @ self._weights[:-1] + self._weights[-1]

    def _fit(self, vectors: np.ndarray, labels: np.ndarray) -> None:
        from sklearn.preprocessing import StandardScaler

        if not np.isfinite(vectors).all():
            raise UserError("Some vectors are not finite. Lower learning_rate.")
        scaler = StandardScaler()  # it leaves a constant column at zero
        standard, weights = scaler.fit_transform(vectors), self._weights
        weights[-1] = -_CERTAIN
        if self._multi_label:
            weights[-1, labels.all(axis=0)] = _CERTAIN
            for column in np.flatnonzero(labels.any(axis=0) & ~labels.all(axis=0)):
                weights[:, column] = _regress(standard, labels[:, column])[:, 1]
        elif len(present := np.unique(labels)) > 1:
            weights[:, present] = _regress(standard, labels)
        else:
            weights[-1, present] = _CERTAIN
        weights[:-1] /= scaler.scale_[:, None]
        weights[-1] -= scaler.mean_ @ weights[:-1]


def _regress(vectors: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """[columns + 1, the classes that are present]."""
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.linear_model import LogisticRegression

    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        model = LogisticRegression(max_iter=_MOST_ITERATIONS).fit(vectors, labels)
    weights = np.vstack([model.coef_.T, model.intercept_])
    # Of two classes, only the second has weights.
    return np.hstack([np.zeros_like(weights), weights]) if weights.shape[1] == 1 else weights

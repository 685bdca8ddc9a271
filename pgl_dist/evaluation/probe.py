"""The linear probe by which all vectors are scored on labels."""

import logging
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from pgl_dist.devices.host import default_threads
from pgl_dist.progress import Phase, phase

if TYPE_CHECKING:
    from scipy.sparse import csc_matrix, csr_matrix

log = logging.getLogger(__name__)

# Beyond so many classes, or pairs of a node and a class, logistic regressions would take minutes.
MOST_CLASSES, MOST_PAIRS = 1000, 10_000_000
_CERTAIN = 1e9  # the logit of a class that all training nodes have, or minus that if none has it


class Probe(NamedTuple):
    """It sees vectors at unit length, so that no model gains from their size."""

    weights: np.ndarray  # [columns + 1, classes or targets]; the last row is the bias

    def outputs(self, vectors: np.ndarray) -> np.ndarray:
        return np.asarray(_unit(vectors) @ self.weights[:-1] + self.weights[-1])


def fit_probe(
    vectors: np.ndarray,
    truth: "csr_matrix",
    nodes: int,
    class_weight: str | None = None,
    work: Phase | None = None,
) -> Probe:
    """`truth` is bool [vectors, classes]. The size of the task, `nodes`, chooses the method.

    If the `work` that it is part of is cancelled, the fit is cut short and of no use.
    """
    classes = truth.shape[1]
    if classes <= MOST_CLASSES and classes * nodes <= MOST_PAIRS:
        return _fit_logistic(_unit(vectors), truth.tocsc(), class_weight, work)
    log.info(
        "%s classes are too many for a logistic regression each, so each node is given the class "
        "with the nearest mean. Compare the scores only with others on these labels.",
        f"{classes:,}",
    )
    return _fit_class_means(_unit(vectors), truth.tocsc())


def fit_numeric_probe(vectors: np.ndarray, targets: np.ndarray) -> Probe:
    """A ridge regression, as strongly regularised as the logistic ones."""
    from sklearn.linear_model import Ridge

    ridge = Ridge(alpha=0.1).fit(_unit(vectors), targets)
    return Probe(np.vstack([np.atleast_2d(ridge.coef_).T, ridge.intercept_]))


def _unit(vectors: np.ndarray) -> np.ndarray:
    vectors = vectors.astype(np.float64)
    return np.asarray(vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(min=1e-12))


def _fit_logistic(
    train: np.ndarray, known: "csc_matrix", class_weight: str | None, work: Phase | None
) -> Probe:
    """One logistic regression a class."""
    from sklearn.linear_model import LogisticRegression

    def fit(column: int) -> np.ndarray:
        members = known[:, column].toarray().ravel()
        if members.all() or not members.any() or (work and work.cancelled):
            return np.append(np.zeros(train.shape[1]), _CERTAIN if members.all() else -_CERTAIN)
        model = LogisticRegression(
            C=10, solver="liblinear", random_state=0, class_weight=class_weight
        )
        model.fit(train, members)
        return np.append(model.coef_, model.intercept_)

    fits = []
    with (
        phase("Fitting the probe", known.shape[1]) as progress,
        ThreadPoolExecutor(default_threads()) as pool,
    ):
        try:
            for one in pool.map(fit, range(known.shape[1])):
                fits.append(one)
                progress.advance(1)
        finally:
            pool.shutdown(cancel_futures=True)  # or an interrupt would wait for every class
    return Probe(np.column_stack(fits))


def _fit_class_means(train: np.ndarray, known: "csc_matrix") -> Probe:
    """Scores a class by the cosine to its mean, seen from the mean of all nodes."""
    centre = train.mean(axis=0)
    weights = (known.T @ (train - centre)).T
    weights /= np.linalg.norm(weights, axis=0).clip(min=1e-12)
    bias = np.where(known.getnnz(axis=0), -centre @ weights, -_CERTAIN)
    return Probe(np.vstack([weights, bias]))

"""The linear probe by which all vectors are scored on labels."""

import logging
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np

from pgl_dist.devices.host import default_threads
from pgl_dist.evaluation.logistic import Design, fit_logistic
from pgl_dist.graph.features import Matrix, dense
from pgl_dist.progress import Phase, phase
from pgl_dist.spectral.dense import serial_blas

log = logging.getLogger(__name__)

# Beyond so many classes, or pairs of a node and a class, logistic regressions would take too long.
MOST_CLASSES, MOST_PAIRS = 1000, 30_000_000
COST = 10  # of a node's loss beside the penalty: scikit-learn's C
_CLASSES_A_THREAD = 10  # at a time. It is fixed, so that threads do not change the result.
_CERTAIN = 1e9  # the logit of a class that all training nodes have, or minus that if none has it


class Probe(NamedTuple):
    """It sees vectors at unit length, so that no model gains from their size."""

    weights: np.ndarray  # [columns + 1, classes or targets]; the last row is the bias

    def outputs(self, vectors: np.ndarray) -> np.ndarray:
        return np.asarray(_unit(vectors) @ self.weights[:-1] + self.weights[-1])


def has_few_classes(nodes: int, classes: int) -> bool:
    return classes <= MOST_CLASSES and classes * nodes <= MOST_PAIRS


def count_marks(truth: Matrix, axis: int) -> np.ndarray:
    """Each class's nodes along axis 0, or each node's classes along axis 1."""
    return np.asarray(truth.sum(axis=axis)).ravel()


def fit_probe(
    vectors: np.ndarray,
    truth: Matrix,
    nodes: int,
    class_weight: str | None = None,
    work: Phase | None = None,
) -> Probe:
    """`truth` is bool [vectors, classes], dense or sparse.

    The size of the task, `nodes`, chooses the method. If the `work` that it is part of is
    cancelled, the fit is cut short and of no use.
    """
    classes = truth.shape[1]
    if has_few_classes(nodes, classes):
        return _fit_logistic(_unit(vectors), dense(truth), class_weight, work)
    log.info(
        "%s classes are too many for a logistic regression each, so each node is given the class "
        "with the nearest mean. Compare the scores only with others on these labels.",
        f"{classes:,}",
    )
    return _fit_class_means(_unit(vectors), truth)


def fit_numeric_probe(vectors: np.ndarray, targets: np.ndarray) -> Probe:
    """A ridge regression, as strongly regularised as the logistic ones."""
    rows = _unit(vectors).astype(np.float64)
    targets = targets.reshape(len(rows), -1).astype(np.float64)
    centre, mean = rows.mean(axis=0), targets.mean(axis=0)
    rows -= centre
    penalty = np.eye(rows.shape[1]) / COST
    weights = np.linalg.solve(rows.T @ rows + penalty, rows.T @ (targets - mean))
    return Probe(np.vstack([weights, mean - centre @ weights]))


def _unit(vectors: np.ndarray) -> np.ndarray:
    """float32. The lengths are float64, in which no square overflows."""
    lengths = np.sqrt(np.einsum("ij,ij->i", vectors, vectors, dtype=np.float64)).clip(min=1e-12)
    return np.multiply(vectors, 1 / lengths[:, None], out=np.empty(vectors.shape, np.float32))


def _fit_logistic(
    train: np.ndarray, known: np.ndarray, class_weight: str | None, work: Phase | None
) -> Probe:
    """One logistic regression a class."""
    nodes, sizes = len(train), count_marks(known, 0)
    weights = np.zeros((train.shape[1] + 1, len(sizes)), np.float32)
    weights[-1] = np.where(sizes, _CERTAIN, -_CERTAIN)
    # Classes of like size take about as many iterations.
    uncertain = np.flatnonzero((sizes > 0) & (sizes < nodes))
    uncertain = uncertain[np.argsort(-sizes[uncertain], kind="stable")]
    groups = np.split(uncertain, range(_CLASSES_A_THREAD, len(uncertain), _CLASSES_A_THREAD))

    def fit(classes: np.ndarray) -> int:
        if not len(classes) or (work and work.cancelled):
            return 0
        members = np.ascontiguousarray(known[:, classes].T, bool)
        costs = np.array(COST)
        if class_weight == "balanced":
            own = sizes[classes, None]
            costs = COST * nodes / 2 / np.where(members, own, nodes - own)
        weights[:, classes] = fit_logistic(design, members, costs.astype(np.float32)).T
        return len(classes)

    with (
        phase("Fitting the probe", len(uncertain)) as progress,
        serial_blas(),
        ThreadPoolExecutor(default_threads()) as pool,
    ):
        design = Design(train)
        try:
            for count in pool.map(fit, groups):
                progress.advance(count)
        finally:
            pool.shutdown(cancel_futures=True)  # or an interrupt would wait for every class
    return Probe(weights)


def _fit_class_means(train: np.ndarray, known: Matrix) -> Probe:
    """Scores a class by the cosine to its mean, seen from the mean of all nodes."""
    centre = train.mean(axis=0)
    weights = (known.T @ (train - centre)).T
    weights /= np.linalg.norm(weights, axis=0).clip(min=1e-12)
    bias = np.where(count_marks(known, 0), -centre @ weights, -_CERTAIN)
    return Probe(np.vstack([weights, bias]))

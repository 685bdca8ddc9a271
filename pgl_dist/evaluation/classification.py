"""Scores vectors by node classification, in the way that DeepWalk's paper made usual."""

import logging
import math
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import numpy as np

from pgl_dist.devices.host import default_threads
from pgl_dist.errors import UserError
from pgl_dist.graph.ids import NodeIds
from pgl_dist.graph.node_data import Labels
from pgl_dist.progress import Phase, phase
from pgl_dist.storage.chunks import row_runs

log = logging.getLogger(__name__)

SPLITS = 3
MOST_NODES = 50_000
# Beyond so many classes, or pairs of a node and a class, logistic regressions would take minutes.
MOST_CLASSES, MOST_PAIRS = 1000, 10_000_000


def scored_rows(ids: NodeIds, labels: Labels) -> np.ndarray:
    """The labelled rows, or a fixed sample if there are very many.

    They are ordered by id, so that any tool's vectors for a graph meet the same splits.
    """
    import pyarrow.compute as pc  # slow to import, and a job without labels has no use for it

    rows = labels.labelled_rows()
    rows = rows[np.asarray(pc.sort_indices(ids.take(rows).text()))]
    if len(rows) > MOST_NODES:
        rows = np.random.default_rng(0).choice(rows, MOST_NODES, replace=False)
    return rows


def class_matrix(labels: Labels, rows: np.ndarray) -> Any:
    """`labels.indicators(rows)` as a sparse matrix, whose size does not grow with the classes."""
    from scipy.sparse import csr_matrix

    if labels.values.ndim == 2:
        return csr_matrix(labels.indicators(rows))
    marks = np.ones(len(rows), bool), labels.values[rows], np.arange(len(rows) + 1)
    return csr_matrix(marks, (len(rows), len(labels.classes)))


def classify(vectors: np.ndarray, truth: Any) -> dict[str, float]:
    """Mean F1 over fixed splits in half. `truth` is bool [nodes, classes], dense or sparse.

    Empty if a signal is about to stop the job.
    """
    if not (by_split := _f1_by_split(vectors, truth, 0.5, SPLITS)).size:
        return {}
    micro, macro = by_split.mean(axis=0)
    return {"micro_f1": round(float(micro), 4), "macro_f1": round(float(macro), 4)}


def classify_by_fraction(
    vectors: np.ndarray, truth: Any, fractions: Sequence[float], splits: int
) -> list[dict[str, float]]:
    """For each share of training nodes, the mean F1 and its sample standard deviation."""
    table = []
    for fraction in fractions:
        row = {"fraction": fraction, "splits": splits}
        by_split = _f1_by_split(vectors, truth, fraction, splits)
        for name, values in zip(("micro_f1", "macro_f1"), by_split.T, strict=True):
            row[name] = round(float(values.mean()), 4)
            row[f"{name}_std"] = round(float(values.std(ddof=1)), 4)
        table.append(row)
    return table


def _f1_by_split(vectors: np.ndarray, truth: Any, fraction: float, splits: int) -> np.ndarray:
    """[splits, 2]. Split number s is the same permutation at every fraction."""
    from scipy.sparse import csr_matrix

    if len(vectors) < 2:
        raise UserError("Scoring needs at least 2 labelled nodes. Check the label file's ids.")
    fitted = math.ceil(round(len(vectors) * fraction, 6))
    if not 0 < fitted < len(vectors):
        raise UserError(
            f"A training fraction of {fraction} of {len(vectors)} labelled nodes leaves none to "
            f"{'test' if fitted else 'fit'} on. Change the fraction."
        )
    unit = vectors.astype(np.float64)
    unit /= np.linalg.norm(unit, axis=1, keepdims=True).clip(min=1e-12)

    truth, classes, by_split = csr_matrix(truth), truth.shape[1], []
    by_means = classes > MOST_CLASSES or classes * len(unit) > MOST_PAIRS
    if by_means:
        log.info(
            "%s classes are too many for a logistic regression each, so each node is given the "
            "class with the nearest mean. Compare the scores only with others on these labels.",
            f"{classes:,}",
        )
    work = splits * (len(unit) - fitted + (0 if by_means else len(unit) * classes))
    with phase("Scoring the vectors", work) as progress:
        for split in range(splits):
            train, test = np.split(np.random.default_rng(split).permutation(len(unit)), [fitted])
            known = truth[train].tocsc()
            if by_means:
                model = _fit_class_means(unit[train], known)
            else:
                model = _fit_logistic(unit[train], known, progress, len(unit))
            chosen = _top_classes(unit[test], model, truth[test].getnnz(axis=1), progress)
            if progress.cancelled:
                return np.empty((0, 2))
            by_split.append(_f1(truth[test], chosen))
    return np.array(by_split)


class _Linear(NamedTuple):
    weights: np.ndarray  # [columns, classes]
    bias: np.ndarray  # [classes]: infinite for a class that every training node has, or none


def _fit_logistic(train: np.ndarray, known: Any, progress: Phase, work: int) -> _Linear:
    """One logistic regression a class. Each counts as `work` in the progress."""
    from sklearn.linear_model import LogisticRegression

    def fit(column: int) -> np.ndarray:
        members = known[:, column].toarray().ravel()
        if members.all() or not members.any() or progress.cancelled:
            return np.append(np.zeros(train.shape[1]), np.inf if members.all() else -np.inf)
        model = LogisticRegression(C=10, solver="liblinear", random_state=0).fit(train, members)
        return np.append(model.coef_, model.intercept_)

    fits = []
    with ThreadPoolExecutor(default_threads()) as pool:
        try:
            for one in pool.map(fit, range(known.shape[1])):
                fits.append(one)
                progress.advance(work)
        finally:
            pool.shutdown(cancel_futures=True)  # or an interrupt would wait for every class
    table = np.column_stack(fits)
    return _Linear(table[:-1], table[-1])


def _fit_class_means(train: np.ndarray, known: Any) -> _Linear:
    """Scores a class by the cosine to its mean, seen from the mean of all nodes."""
    centre = train.mean(axis=0)
    weights = (known.T @ (train - centre)).T
    weights /= np.linalg.norm(weights, axis=0).clip(min=1e-12)
    return _Linear(weights, np.where(known.getnnz(axis=0), -centre @ weights, -np.inf))


def _top_classes(test: np.ndarray, model: _Linear, counts: np.ndarray, progress: Phase) -> Any:
    """Gives each node as many classes as it truly has, as a sparse [nodes, classes]."""
    from scipy.sparse import csr_matrix

    shape, chosen = (len(test), len(model.bias)), []
    for run in row_runs(shape[0], 8 * shape[1]):
        if progress.cancelled:
            return None
        scores, most = test[run] @ model.weights + model.bias, counts[run].max()
        if most == 1:
            best = scores.argmax(axis=1)[:, None]
        else:
            best = np.argsort(-scores, axis=1, kind="stable")[:, :most]
        chosen.append(best[np.arange(most) < counts[run, None]])
        progress.advance(len(scores))
    columns = np.concatenate(chosen)
    return csr_matrix((np.ones(len(columns), bool), columns, np.r_[0, counts.cumsum()]), shape)


def _f1(truth: Any, chosen: Any) -> tuple[float, float]:
    hits = truth.multiply(chosen).getnnz(axis=0)
    sizes = truth.getnnz(axis=0) + chosen.getnnz(axis=0)
    return 2 * hits.sum() / sizes.sum(), (2 * hits / sizes.clip(min=1)).mean()

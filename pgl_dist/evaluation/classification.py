"""Scores vectors by node classification, in the way that DeepWalk's paper made usual."""

import math
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from pgl_dist.devices.host import default_threads
from pgl_dist.errors import UserError
from pgl_dist.graph.ids import NodeIds
from pgl_dist.graph.node_data import Labels

SPLITS = 3
MOST_NODES = 50_000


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


def classify(vectors: np.ndarray, truth: np.ndarray) -> dict[str, float]:
    """Mean F1 over fixed splits in half. `truth` is bool [nodes, classes]."""
    micro, macro = _f1_by_split(vectors, truth, 0.5, SPLITS).mean(axis=0)
    return {"micro_f1": round(float(micro), 4), "macro_f1": round(float(macro), 4)}


def classify_by_fraction(
    vectors: np.ndarray, truth: np.ndarray, fractions: Sequence[float], splits: int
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


def _f1_by_split(
    vectors: np.ndarray, truth: np.ndarray, fraction: float, splits: int
) -> np.ndarray:
    """[splits, 2]. Split number s is the same permutation at every fraction."""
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

    def score(split: int) -> tuple[float, float]:
        train, test = np.split(np.random.default_rng(split).permutation(len(unit)), [fitted])
        scores = _class_scores(unit[train], truth[train], unit[test])
        return _f1(truth[test], _top_classes(scores, truth[test].sum(axis=1)))

    with ThreadPoolExecutor(default_threads()) as pool:
        return np.array(list(pool.map(score, range(splits))))


def _class_scores(train: np.ndarray, known: np.ndarray, test: np.ndarray) -> np.ndarray:
    """One logistic regression a class."""
    from sklearn.linear_model import LogisticRegression

    scores = np.tile(np.where(known.all(axis=0), np.inf, -np.inf), (len(test), 1))
    for column in np.flatnonzero(known.any(axis=0) & ~known.all(axis=0)):
        model = LogisticRegression(C=10, solver="liblinear", random_state=0)
        scores[:, column] = model.fit(train, known[:, column]).decision_function(test)
    return scores


def _top_classes(scores: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Gives each node as many classes as it truly has."""
    chosen = np.empty(scores.shape, bool)
    best_first = np.argsort(-scores, axis=1, kind="stable")
    np.put_along_axis(chosen, best_first, np.arange(scores.shape[1]) < counts[:, None], axis=1)
    return chosen


def _f1(truth: np.ndarray, chosen: np.ndarray) -> tuple[float, float]:
    hits, sizes = (truth & chosen).sum(axis=0), truth.sum(axis=0) + chosen.sum(axis=0)
    return 2 * hits.sum() / sizes.sum(), (2 * hits / sizes.clip(min=1)).mean()

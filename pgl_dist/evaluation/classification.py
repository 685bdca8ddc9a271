"""Scores vectors by node classification, in the way that DeepWalk's paper made usual."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyarrow.compute as pc

from pgl_dist.errors import UserError
from pgl_dist.graph.ids import NodeIds
from pgl_dist.graph.node_data import Labels
from pgl_dist.machine import default_threads

SPLITS = 3
MOST_NODES = 50_000


def scored_rows(ids: NodeIds, labels: Labels) -> np.ndarray:
    """The labelled rows, or a fixed sample if there are very many.

    They are ordered by id, so that any tool's vectors for a graph meet the same splits.
    """
    rows = labels.labelled_rows()
    rows = rows[np.asarray(pc.sort_indices(ids.take(rows).text()))]
    if len(rows) > MOST_NODES:
        rows = np.random.default_rng(0).choice(rows, MOST_NODES, replace=False)
    return rows


def classify(vectors: np.ndarray, truth: np.ndarray) -> dict[str, float]:
    """Mean F1 over fixed splits in half. `truth` is bool [nodes, classes]."""
    if len(vectors) < 2:
        raise UserError("Scoring needs at least 2 labelled nodes. Check the label file's ids.")
    unit = vectors.astype(np.float64)
    unit /= np.linalg.norm(unit, axis=1, keepdims=True).clip(min=1e-12)

    def score(split: int) -> tuple[float, float]:
        order = np.random.default_rng(split).permutation(len(unit))
        train, test = np.split(order, [(len(order) + 1) // 2])
        scores = _class_scores(unit[train], truth[train], unit[test])
        return _f1(truth[test], _top_classes(scores, truth[test].sum(axis=1)))

    with ThreadPoolExecutor(default_threads()) as pool:
        micro, macro = np.mean(list(pool.map(score, range(SPLITS))), axis=0)
    return {"micro_f1": round(float(micro), 4), "macro_f1": round(float(macro), 4)}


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

"""Scores vectors by node classification, in the way that DeepWalk's paper made usual."""

import math
from collections.abc import Sequence

import numpy as np

from pgl_dist.errors import UserError
from pgl_dist.evaluation.probe import Probe, count_marks, fit_probe, has_few_classes
from pgl_dist.evaluation.seen import Seen
from pgl_dist.graph.features import Matrix
from pgl_dist.graph.ids import NodeIds, in_text_order
from pgl_dist.graph.node_data import Labels
from pgl_dist.progress import phase
from pgl_dist.storage.chunks import row_runs

SPLITS = 3
MOST_NODES, SAMPLED_NODES = 30_000, 20_000
PROTOCOL = (
    "A linear probe on the vectors is fitted on half of the labelled nodes, and gives each other "
    f"node as many classes as it has. The F1 scores are means over {SPLITS} such splits. Nodes "
    "whose labels an input run has learned from are left out."
)


def scored_rows(ids: NodeIds, labels: Labels, seen: Seen | None = None) -> np.ndarray:
    """The labelled rows that `seen` does not mark, or a fixed sample if there are very many.

    They are ordered by id, so that any tool's vectors for a graph meet the same splits.
    """
    rows = labels.labelled_rows()
    if seen:
        rows = rows[~seen.labels(ids)[rows]]
    rows = in_text_order(ids, rows)
    if len(rows) > MOST_NODES:
        rows = np.random.default_rng(0).choice(rows, SAMPLED_NODES, replace=False)
    return rows


def class_matrix(labels: Labels, rows: np.ndarray) -> Matrix:
    """`labels.indicators(rows)`, which is sparse if there are very many classes."""
    if has_few_classes(len(rows), len(labels.classes)):
        return labels.indicators(rows)  # SciPy is slow to import
    from scipy.sparse import csr_matrix

    if labels.values.ndim == 2:
        return csr_matrix(labels.indicators(rows))
    marks = np.ones(len(rows), bool), labels.values[rows], np.arange(len(rows) + 1)
    return csr_matrix(marks, (len(rows), len(labels.classes)))


def classify(vectors: np.ndarray, truth: Matrix) -> dict[str, float]:
    """Mean F1 over fixed splits in half. `truth` is bool [nodes, classes], dense or sparse.

    Empty if a signal is about to stop the job.
    """
    by_split = _f1_by_split(vectors, truth, 0.5, SPLITS)
    if not by_split.size:
        return {}
    micro, macro = by_split.mean(axis=0)
    return {"micro_f1": round(float(micro), 4), "macro_f1": round(float(macro), 4)}


def classify_by_fraction(
    vectors: np.ndarray, truth: Matrix, fractions: Sequence[float], splits: int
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


def _f1_by_split(vectors: np.ndarray, truth: Matrix, fraction: float, splits: int) -> np.ndarray:
    """[splits, 2]. Split number s is the same permutation at every fraction."""
    if len(vectors) < 2:
        raise UserError("Scoring needs at least 2 labelled nodes. Check the label file's ids.")
    fitted = math.ceil(round(len(vectors) * fraction, 6))
    if not 0 < fitted < len(vectors):
        raise UserError(
            f"A training fraction of {fraction} of {len(vectors)} labelled nodes leaves none to "
            f"{'test' if fitted else 'fit'} on. Change the fraction."
        )
    by_split = []
    with phase("Scoring the vectors", splits * len(vectors)) as progress:
        for split in range(splits):
            order = np.random.default_rng(split).permutation(len(vectors))
            train, test = np.split(order, [fitted])
            probe = fit_probe(vectors[train], truth[train], len(vectors), work=progress)
            if progress.cancelled:
                return np.empty((0, 2))
            chosen = _top_classes(vectors[test], probe, count_marks(truth[test], 1))
            by_split.append(_f1(truth[test], *chosen))
            progress.advance(len(vectors))
    return np.array(by_split)


def _top_classes(
    test: np.ndarray, probe: Probe, counts: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Gives each node as many classes as it truly has. Returns the pairs' nodes and classes."""
    chosen = []
    for run in row_runs(len(test), 8 * probe.weights.shape[1]):
        scores, most = probe.outputs(test[run]), counts[run].max()
        if most == 1:
            best = scores.argmax(axis=1)[:, None]
        else:
            best = np.argsort(-scores, axis=1, kind="stable")[:, :most]
        chosen.append(best[np.arange(most) < counts[run, None]])
    return np.repeat(np.arange(len(test)), counts), np.concatenate(chosen)


def _f1(truth: Matrix, nodes: np.ndarray, classes: np.ndarray) -> tuple[float, float]:
    """Of giving each of the `nodes` the class beside it."""
    is_right = np.asarray(truth[nodes, classes], bool).ravel()
    hits = np.bincount(classes[is_right], minlength=truth.shape[1])
    sizes = count_marks(truth, 0) + np.bincount(classes, minlength=truth.shape[1])
    return 2 * hits.sum() / sizes.sum(), (2 * hits / sizes.clip(min=1)).mean()

"""Scores vectors by link prediction. A pair's score is the cosine of its two vectors."""

from collections.abc import Callable

import numpy as np

from pgl_dist.evaluation.holdout import LinkTest

HITS = (1, 10, 50)
_ROWS_A_READ = 1 << 15

Reader = Callable[[np.ndarray], np.ndarray]  # from rows to their vectors


def predict_links(read: Reader, test: LinkTest) -> dict[str, float]:
    """Ties count half, so vectors that are all alike score as chance does."""
    edges, non_edges = _cosines(read, test.edges), np.sort(_cosines(read, test.non_edges)[:, 0])
    beaten = sum(np.searchsorted(non_edges, edges, side).mean() for side in ("left", "right")) / 2
    true, others = np.hsplit(_cosines(read, test.rankings), [1])
    ranks = 1 + ((others > true).sum(axis=1) + (others >= true).sum(axis=1)) / 2
    scores = {"auc": beaten / len(non_edges), "mrr": (1 / ranks).mean()}
    scores |= {f"hits@{k}": (ranks <= k).mean() for k in HITS}
    return {name: round(float(score), 4) for name, score in scores.items()}


def _cosines(read: Reader, rows: np.ndarray) -> np.ndarray:
    """Of each line's first row with each of its others."""
    parts, step = [], max(1, _ROWS_A_READ // rows.shape[1])
    for start in range(0, len(rows), step):
        lines = rows[start : start + step]
        distinct, places = np.unique(lines, return_inverse=True)
        vectors = np.asarray(read(distinct), np.float32)
        unit = vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(min=1e-12)
        unit = unit[places.reshape(lines.shape)]
        parts.append(np.einsum("ik,ijk->ij", unit[:, 0], unit[:, 1:]))
    return np.concatenate(parts)

"""A classifier's answers, and their metrics as scikit-learn defines them."""

from collections.abc import Sequence

import numpy as np

from pgl_dist.errors import UserError

RANKING_METRICS = ("auc", "average_precision")
_YES = {"1", "1.0", "+1", "true", "yes", "y", "positive"}


def predicted(logits: np.ndarray, multi_label: bool) -> np.ndarray:
    """In the form of `Labels.values`."""
    return logits > 0 if multi_label else logits.argmax(axis=1)


def probabilities(logits: np.ndarray, multi_label: bool) -> np.ndarray:
    from scipy.special import expit, softmax

    return np.asarray(expit(logits) if multi_label else softmax(logits, axis=1))


def class_counts(guesses: np.ndarray, labels: np.ndarray, classes: int) -> np.ndarray:
    """int64 [3, classes]: the nodes that have each class, that were given it, and both.

    Unlike the metrics that follow from them, these can be summed over batches and ranks.
    """
    if labels.ndim == 2:
        return np.stack([each.sum(axis=0) for each in (labels, guesses, labels & guesses)])
    chosen = (labels, guesses, labels[labels == guesses])
    return np.stack([np.bincount(each, minlength=classes) for each in chosen])


def count_metrics(counts: np.ndarray, multi_label: bool) -> dict[str, float]:
    """From `class_counts`. With one label a node, macro-F1 leaves out classes that never occur."""
    true, guessed, right = counts
    f1 = 2 * right / (true + guessed).clip(min=1)
    micro = float(2 * right.sum() / max(true.sum() + guessed.sum(), 1))
    if multi_label:
        return {"micro_f1": micro, "macro_f1": float(f1.mean())}
    return {"accuracy": micro, "macro_f1": float(f1[true + guessed > 0].mean())}


def ranking_metrics(
    scores: np.ndarray, truth: np.ndarray, names: Sequence[str]
) -> list[dict[str, float]]:
    """The named metrics, and what a constant score would get. Both arrays are [nodes, classes].

    Each is the mean over the classes that some nodes have and others lack, if there are any.
    """
    from sklearn.metrics import average_precision_score, roc_auc_score

    if not np.isfinite(scores).all():
        raise UserError("Some of the model's outputs are not finite. Lower learning_rate.")
    columns = np.flatnonzero(truth.any(axis=0) & ~truth.all(axis=0))
    if not len(columns):
        return [{}, {}]
    measures = {"auc": roc_auc_score, "average_precision": average_precision_score}
    chance = {"auc": 0.5, "average_precision": float(truth[:, columns].mean())}
    values = {
        name: float(np.mean([measures[name](truth[:, c], scores[:, c]) for c in columns]))
        for name in names
    }
    return [values, {name: chance[name] for name in names}]


def positive_class(names: Sequence[str], sizes: np.ndarray) -> int:
    """Of two classes, the one that is named like a yes, or else the rarer."""
    named = [number for number, name in enumerate(names) if name.lower() in _YES]
    others = {name.lower() for name in names} - _YES
    if len(named) == 1 and others != {"2"}:  # beside a class 2, the name 1 does not mean yes
        return named[0]
    return int(sizes[1] <= sizes[0])

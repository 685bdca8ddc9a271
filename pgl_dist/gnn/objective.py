"""The loss and the score of node classification, with one label a node or several."""

from typing import NamedTuple

import numpy as np

from pgl_dist.devices.paddle_import import import_paddle
from pgl_dist.errors import UserError
from pgl_dist.gnn.ops.interface import Ops, Tensor


class Loss(NamedTuple):
    tensor: Tensor  # this rank's sum over the count on all ranks
    summed: float
    score: tuple[float, float]  # as from `score`


def classification_loss(
    ops: Ops, logits: Tensor, labels: np.ndarray, total: int, rows: np.ndarray | None = None
) -> Loss:
    """Cross-entropy, or for several labels binary cross-entropy summed over the classes.

    There is a label for each row of `logits`, or for each of its `rows`.
    """
    scale, chosen = 1 / max(total, 1), slice(None) if rows is None else rows
    if labels.ndim == 1:
        wanted = np.full(logits.shape[0], -1, np.int32)
        wanted[chosen] = labels
        tensor, summed, right = ops.cross_entropy(logits, wanted, scale)
        return Loss(tensor, summed, (right, float((labels >= 0).sum())))
    if not len(labels):
        nothing = ops.cross_entropy(logits, np.full(logits.shape[0], -1, np.int32), scale)[0]
        return Loss(nothing, 0.0, (0.0, 0.0))
    paddle = import_paddle()
    logits = logits if rows is None else paddle.gather(logits, paddle.to_tensor(rows))
    loss = paddle.nn.functional.binary_cross_entropy_with_logits(
        logits, ops.tensor(labels), reduction="sum"
    )
    return Loss(loss * scale, loss.item(), score(ops.array(logits), labels))


def score(logits: np.ndarray, labels: np.ndarray) -> tuple[float, float]:
    """Two counts that can be summed over batches. Their ratio is the accuracy, or micro-F1."""
    guesses = predicted(logits, labels.ndim == 2)
    if labels.ndim == 2:
        return 2.0 * float((guesses & labels).sum()), float(guesses.sum() + labels.sum())
    return float((guesses == labels).sum()), float((labels >= 0).sum())


def metric_name(multi_label: bool) -> str:
    return "micro_f1" if multi_label else "accuracy"


def predicted(logits: np.ndarray, multi_label: bool) -> np.ndarray:
    """In the form of `Labels.values`."""
    return logits > 0 if multi_label else logits.argmax(axis=1)


def probabilities(logits: np.ndarray, multi_label: bool) -> np.ndarray:
    from scipy.special import expit, softmax

    return np.asarray(expit(logits) if multi_label else softmax(logits, axis=1))


def require_features(features: np.ndarray | None) -> np.ndarray:
    if features is None:
        raise UserError(
            "A GNN needs node features, and this graph has none. Set features= to a .npy file, a "
            "table, or the folder of an embedding run. A partition folder takes them when it is "
            "made."
        )
    return features


def require_supervised(has_labels: bool, training_nodes: int) -> None:
    """`training_nodes` counts those that have a label, over all ranks."""
    if not has_labels:
        raise UserError(
            "This trainer needs labels, and the graph has none. Set labels= to a file of them, or "
            "learn from the edges alone with the recipe sage_unsupervised."
        )
    if not training_nodes:
        raise UserError("No training node has a label. Check that split= and labels= match.")

"""From a classifier's outputs to its answers, and what a supervised job needs of its graph."""

import numpy as np

from pgl_dist.errors import UserError


def predicted(logits: np.ndarray, multi_label: bool) -> np.ndarray:
    """In the form of `Labels.values`."""
    return logits > 0 if multi_label else logits.argmax(axis=1)


def probabilities(logits: np.ndarray, multi_label: bool) -> np.ndarray:
    from scipy.special import expit, softmax

    return np.asarray(expit(logits) if multi_label else softmax(logits, axis=1))


def require_supervised(has_labels: bool, training_nodes: int) -> None:
    """`training_nodes` counts those that have a label, over all ranks."""
    if not has_labels:
        raise UserError(
            "This trainer needs labels, and the graph has none. Set labels= to a file of them, or "
            "learn from the edges alone with the recipe sage_unsupervised."
        )
    if not training_nodes:
        raise UserError("No training node has a label. Check that split= and labels= match.")

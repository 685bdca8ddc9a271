"""Notices a few edges that weigh so much that draws by weight reach little else."""

import logging

import numpy as np

log = logging.getLogger(__name__)

_FEW = 0.01  # of the nodes, and at least the two ends of an edge
_HEAVY = 100  # times the median node's weight
_MOST = 0.75  # of the draws
RESCALE = "Cap the weights or take their logarithm, or set weighted=false"


def warn_if_few_take_all(weights: np.ndarray, power: float, what: str, advice: str) -> None:
    """Nodes are drawn by `weights ** power`, where a node weighs as all its edges do.

    `what` names the draws in the message.
    """
    linked = weights[weights > 0].astype(np.float64)
    if len(linked) < 3 or linked.max() <= (limit := _HEAVY * np.median(linked)):
        return
    heaviest = np.sort(linked[linked > limit])[::-1][: max(2, int(_FEW * len(linked)))]
    if (share := (heaviest**power).sum() / (linked**power).sum()) > _MOST:
        log.warning(
            "A few edges are so heavy that %s of %s nodes take %.1f%% of the %s, and the others "
            "learn little. %s",
            *(f"{len(heaviest):,}", f"{len(weights):,}", 100 * share, what, advice),
        )

"""Node regression, on one target or several."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from pgl_dist.devices.paddle_import import import_paddle
from pgl_dist.distributed.group import Group
from pgl_dist.errors import UserError
from pgl_dist.models.gnn.keys import LearnerKeys
from pgl_dist.models.gnn.network import Model
from pgl_dist.models.gnn.ops.interface import Tensor
from pgl_dist.models.gnn.tasks.task import LabelledNodes, NodeTask, OwnLabels, Scores, chosen_metric

paddle = import_paddle()

_MOST_POINTS, _MOST_PLOTTED_TARGETS = 1000, 6  # of predicted against true values, in a report


class Regression(NodeTask):
    """The loss is the squared error in units of each target's spread, summed over the targets."""

    baseline = "always guessing the mean"

    def __init__(self, config: LearnerKeys, labels: OwnLabels, group: Group) -> None:
        super().__init__(labels, group)
        self.metric = chosen_metric(config.metric, ("r2", "rmse"), "regression")
        _, self._mean, variance = self._moments(labels.train.astype(np.float64))
        self._scale = np.where(variance > 0, np.sqrt(variance), 1).astype(np.float32)

    def prepare(self, model: Model) -> None:
        model.target_mean.set_value(self._mean.astype(np.float32))
        model.target_scale.set_value(self._scale)

    def terms(self, outputs: Tensor, targets: Tensor) -> Tensor:
        return ((outputs - targets) / paddle.to_tensor(self._scale)).square()

    def score_nodes(self, pieces: Iterator[LabelledNodes], final: bool) -> Scores | None:
        rows, outputs, targets = map(np.concatenate, zip(*pieces, strict=True))
        targets = targets.astype(np.float64)
        nodes, mean, variance = self._moments(targets)
        if not nodes:
            return None
        error = self.sum_over_ranks(np.square(outputs - targets).sum(axis=0)) / nodes
        if not np.isfinite(error).all():
            raise UserError("Some of the model's outputs are not finite. Lower learning_rate.")
        by_target = _metrics(error, variance)
        guessing = _metrics(variance + np.square(mean - self._mean), variance)
        detail: dict[str, Any] = {}
        if final:
            detail = {"targets": self.names, **{n: v.tolist() for n, v in by_target.items()}}
            detail["points"] = self._points(rows, outputs, targets)
        values = {name: float(each.mean()) for name, each in by_target.items()}
        baselines = {name: float(each.mean()) for name, each in guessing.items()}
        return Scores(values, baselines, detail)

    def _moments(self, targets: np.ndarray) -> tuple[int, np.ndarray, np.ndarray]:
        """The count, and each target's mean and variance, over all ranks."""
        nodes = sum(self.group.gather_json(len(targets)))
        mean = self.sum_over_ranks(targets.sum(axis=0)) / max(nodes, 1)
        squares = self.sum_over_ranks(np.square(targets - mean).sum(axis=0))
        return nodes, mean, squares / max(nodes, 1)

    def _points(self, rows: np.ndarray, outputs: np.ndarray, targets: np.ndarray) -> list[Any]:
        """For each plotted target, [true, predicted] of some nodes, whichever ranks hold them."""
        order = rows.astype(np.uint32) * np.uint32(2654435761)  # scatters neighbouring rows
        pairs = np.stack([targets, outputs], axis=2)[:, :_MOST_PLOTTED_TARGETS]
        own = [(int(order[i]), pairs[i].tolist()) for i in np.argsort(order)[:_MOST_POINTS]]
        chosen = sorted(point for rank in self.group.gather_json(own) for point in rank)
        return list(np.swapaxes([pair for _, pair in chosen[:_MOST_POINTS]], 0, 1).tolist())


def _metrics(error: np.ndarray, variance: np.ndarray) -> dict[str, np.ndarray]:
    """From each target's mean squared error. As in scikit-learn, a constant's R² is 0 or 1."""
    unexplained = np.divide(error, variance, (error > 0).astype(float), where=variance > 0)
    return {"r2": 1 - unexplained, "rmse": np.sqrt(error)}

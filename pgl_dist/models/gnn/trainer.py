"""What all GNN trainers share: the learner, the choice of the best model, and the final scores."""

import logging
from collections.abc import Mapping
from typing import Any, TypeVar

import numpy as np

from pgl_dist.distributed.group import Group
from pgl_dist.errors import UserError
from pgl_dist.models.gnn.buffers import BufferPool
from pgl_dist.models.gnn.features.job import JobFeatures
from pgl_dist.models.gnn.keys.model import GnnKeys
from pgl_dist.models.gnn.learner import Learner
from pgl_dist.models.gnn.tasks.task import ROLE_NAMES, VALID, Scores, Task
from pgl_dist.runs.checkpoints import Checkpoint
from pgl_dist.runs.folder import RunFolder
from pgl_dist.runs.scores import write_scores
from pgl_dist.storage.chunks import row_runs
from pgl_dist.training.trainer import Inputs, Trainer

log = logging.getLogger(__name__)

Config = TypeVar("Config", bound=GnnKeys)
_LOWER_IS_BETTER = {"rmse"}
_NAMED_CLASSES = 5  # in a warning


def fitted(config: Config, task: Task, weights: np.ndarray | None, group: Group) -> Config:
    """With the keys that follow from the data. `weights` are of this rank's share of the arcs."""
    if config.patience and not task.can_validate:
        raise UserError(
            "patience watches the validation score, and this job has nothing to validate on. "
            "Remove patience, or give it a validation set."
        )
    unit = _typical_weight(weights, group) if config.weight_unit == "auto" else config.weight_unit
    return config.changed(metric=task.metric, weight_unit=unit)


def _typical_weight(weights: np.ndarray | None, group: Group) -> float:
    """The geometric mean of the positive weights, which one huge weight hardly moves."""
    sums = np.zeros(2)
    if weights is not None:
        for run in row_runs(len(weights), 16):
            positive = weights[run][weights[run] > 0]
            sums += np.log(positive, dtype=np.float64).sum(), len(positive)
    logs, count = np.sum(group.gather_json(sums.tolist()), axis=0)
    return float(f"{np.exp(logs / max(count, 1)):.6g}")  # rounded, to be alike on any ranks


class GnnTrainer(Trainer):
    def __init__(
        self,
        config: GnnKeys,
        task: Task,
        in_size: int,
        features: JobFeatures,
        inputs: Inputs,
        group: Group,
    ) -> None:
        self._features = features
        self.seen = inputs.seen(config, self.data)
        self.test_edges = task.test_edges
        self.task, self.group, self._patience = task, group, config.patience
        self.learner = Learner(config, in_size, task, inputs, group)
        self.engine = self.learner.model.ops.engine
        self.buffers = BufferPool()  # of the steps; cleared for inference, which needs the memory

    @property
    def should_stop(self) -> bool:
        return self._patience is not None and self.learner.stalled >= self._patience

    def begin(self, folder: RunFolder) -> None:
        self._features.save()

    def state_dict(self) -> Mapping[str, np.ndarray]:
        return self.learner.state_dict()

    def load_state_dict(self, checkpoint: Checkpoint) -> None:
        self.learner.load_state_dict(checkpoint)

    def persistables(self) -> Mapping[str, str]:
        return self.learner.persistables()

    def keep_if_best(self, scores: Mapping[int, Scores]) -> bool:
        """Whether the present weights are the ones to keep. Without validation they always are."""
        if VALID not in scores or self.task.metric is None:
            return True
        return self.learner.keep_if_best(self._merit(scores[VALID].values[self.task.metric]))

    def record(self, scores: Mapping[int, Scores]) -> dict[str, Any]:
        """An evaluation as metrics.jsonl has it."""
        record: dict[str, Any] = {}
        for role, found in scores.items():
            if (metric := self.task.metric) and metric in found.values:
                record["metric"] = metric
                record[ROLE_NAMES[role]] = found.values[metric]
                record[f"{ROLE_NAMES[role]}_baseline"] = found.baselines[metric]
        return record

    def conclude(self, folder: RunFolder, scores: Mapping[int, Scores]) -> dict[str, Any]:
        """Stores the final scores with their baselines, and returns the run's metrics."""
        self.task.write(folder)
        metric, named = self.task.metric, {ROLE_NAMES[role]: each for role, each in scores.items()}
        if not named or metric is None:
            return {}

        def flat(by_role: Mapping[str, Mapping[str, float]]) -> dict[str, float]:
            chosen = {role: values[metric] for role, values in by_role.items() if metric in values}
            return chosen | {f"{r}_{n}": v for r in by_role for n, v in by_role[r].items()}

        role, last = list(named.items())[-1]
        baselines = flat({role: each.baselines for role, each in named.items()})
        detail = {"role": role, **last.detail}
        self.group.on_first(
            lambda: write_scores(folder.path, metric, self.task.baseline, baselines, detail)
        )
        self._warn_of_weakness(metric, role, last)
        return flat({role: each.values for role, each in named.items()}) | last.others

    def _merit(self, score: float) -> float:
        return -score if self.task.metric in _LOWER_IS_BETTER else score

    def _warn_of_weakness(self, metric: str, role: str, scores: Scores) -> None:
        if metric not in scores.values:
            log.warning("The %s nodes all have the same classes, so they have no %s.", role, metric)
        elif self._merit(scores.values[metric]) <= self._merit(scores.baselines[metric]):
            log.warning(
                "The model's %s %s is %.4f, which is no better than %s (%.4f).%s",
                *(role, metric, scores.values[metric], self.task.baseline),
                *(scores.baselines[metric], self.task.advice),
            )
        counts = (scores.detail.get(name, ()) for name in ("classes", "true", "right"))
        if missed := [
            repr(name) for name, true, right in zip(*counts, strict=True) if true and not right
        ]:
            more = f" and {n} more" if (n := len(missed[_NAMED_CLASSES:])) else ""
            weighted = self.learner.model.config.class_weight
            log.warning(
                "The model finds none of the %s nodes of class %s%s.%s",
                *(role, ", ".join(missed[:_NAMED_CLASSES]), more),
                "" if weighted else " For rare classes, set class_weight=balanced metric=macro_f1.",
            )

"""Scores embeddings by a linear model that is fitted on the training nodes."""

import hashlib
from collections.abc import Iterator, Sequence

import numpy as np

from pgl_dist.errors import UserError
from pgl_dist.evaluation.probe import Probe, fit_numeric_probe, fit_probe
from pgl_dist.graph.node_data import Labels
from pgl_dist.models.gnn.tasks.task import (
    TRAIN,
    EvaluatedModel,
    LabelledNodes,
    NodeTask,
    Scores,
    Scoring,
    gathered_on_first,
)


class ProbeScoring(Scoring):
    """`task` scores the probe's outputs as it would a supervised model's."""

    def __init__(self, task: NodeTask, class_weight: str | None) -> None:
        self.metric, self.baseline = task.metric, task.baseline
        self.can_validate = task.can_validate
        self._task, self._class_weight = task, class_weight
        self._last: dict[bytes, np.ndarray] = {}  # the last evaluation is often of the final model

    def score(self, model: EvaluatedModel, roles: Sequence[int], final: bool) -> dict[int, Scores]:
        group = self._task.group
        _, vectors, targets = gathered_on_first(model.labelled(TRAIN), group)
        # A GNN's outputs share a large mean, which would be most of each unit vector.
        mean = np.array(group.on_first(lambda: vectors.mean(axis=0, dtype=np.float64).tolist()))
        weights = np.zeros((vectors.shape[1] + 1, self._task.out_size))
        if group.rank == 0:
            digest = hashlib.sha1(vectors.tobytes()).digest()
            if digest not in self._last:
                self._last = {digest: self._fit(vectors - mean, targets).weights}
            weights += self._last[digest]
        group.wait()
        group.all_reduce(weights)

        def probed(role: int) -> Iterator[LabelledNodes]:
            for piece in model.labelled(role):
                yield piece._replace(outputs=Probe(weights).outputs(piece.outputs - mean))

        found = {role: self._task.score_nodes(probed(role), final) for role in roles}
        return {role: scores for role, scores in found.items() if scores}

    def protocol(self) -> dict[str, str]:
        return {
            "nodes": f"A linear probe on the centred embeddings. {self._task.protocol()['nodes']}"
        }

    def _fit(self, vectors: np.ndarray, targets: np.ndarray) -> Probe:
        if not np.isfinite(vectors).all():
            raise UserError("Some vectors are not finite. Lower learning_rate.")
        labels = Labels(targets, tuple(self._task.names))
        if labels.numeric:
            return fit_numeric_probe(vectors, targets)
        truth = labels.indicators(np.arange(len(targets)))
        return fit_probe(vectors, truth, len(vectors), self._class_weight)

"""Scores embeddings by a linear model that is fitted on the training nodes."""

import hashlib
import warnings
from collections.abc import Iterator, Sequence

import numpy as np

from pgl_dist.distributed.exchange import all_to_all
from pgl_dist.distributed.group import Group
from pgl_dist.errors import UserError
from pgl_dist.models.gnn.keys.model import GnnKeys
from pgl_dist.models.gnn.tasks.node_task import NodeTask
from pgl_dist.models.gnn.tasks.pairs import PairTask
from pgl_dist.models.gnn.tasks.task import TRAIN, EvaluatedModel, LabelledNodes, Scores
from pgl_dist.sampling.edge_batches import PairSampler

_CERTAIN = 1e9  # the logit of a class that all training nodes have, or minus that if none has it
_MOST_ITERATIONS = 1000


class ProbedPairTask(PairTask):
    """Trains on edges, and is scored as `labels` would score a `LinearProbe` on the embeddings."""

    def __init__(self, config: GnnKeys, sampler: PairSampler, labels: NodeTask) -> None:
        super().__init__(config.hidden_size, sampler)
        self.metric, self.baseline = labels.metric, labels.baseline
        self.can_validate = labels.can_validate
        self._labels, self._class_weight = labels, config.class_weight
        self._fitted: tuple[bytes, LinearProbe] | None = None

    def score(self, model: EvaluatedModel, roles: Sequence[int], final: bool) -> dict[int, Scores]:
        probe = self._probe(*map(np.concatenate, zip(*model.labelled(TRAIN), strict=True)))

        def probed(role: int) -> Iterator[LabelledNodes]:
            for piece in model.labelled(role):
                yield piece._replace(outputs=probe.logits(piece.outputs))

        found = {role: self._labels.score_nodes(probed(role), final) for role in roles}
        return {role: scores for role, scores in found.items() if scores}

    def _probe(self, rows: np.ndarray, vectors: np.ndarray, targets: np.ndarray) -> "LinearProbe":
        """The final scores are often of the embeddings that were just evaluated."""
        group, digest = self._labels.group, hashlib.sha1(vectors.tobytes()).digest()
        known = self._fitted is not None and self._fitted[0] == digest
        if not all(group.gather_json(known)) or self._fitted is None:
            probe = LinearProbe(self._labels.out_size, group, self._class_weight)
            probe.fit(rows, vectors, targets)
            self._fitted = digest, probe
        return self._fitted[1]


class LinearProbe:
    """A logistic or a ridge regression. Rank 0 fits it, and every rank can then apply it."""

    def __init__(self, classes: int, group: Group, class_weight: str | None = None) -> None:
        self._classes, self._group, self._class_weight = classes, group, class_weight
        self._weights = np.empty((0, classes))  # the last row is the bias

    def fit(self, rows: np.ndarray, vectors: np.ndarray, labels: np.ndarray) -> None:
        """Each rank gives its own training nodes."""
        group = self._group
        counts = np.array([len(rows), *[0] * (group.size - 1)])
        rows, vectors, labels = (all_to_all(group, a, counts) for a in (rows, vectors, labels))
        self._weights = np.zeros((vectors.shape[1] + 1, self._classes))
        if group.rank == 0:
            order = np.argsort(rows)
            self._fit(vectors[order].astype(np.float64), labels[order])
        group.wait()
        group.all_reduce(self._weights)

    def logits(self, vectors: np.ndarray) -> np.ndarray:
        return vectors @ self._weights[:-1] + self._weights[-1]

    def _fit(self, vectors: np.ndarray, labels: np.ndarray) -> None:
        from sklearn.linear_model import Ridge
        from sklearn.preprocessing import StandardScaler

        if not np.isfinite(vectors).all():
            raise UserError("Some vectors are not finite. Lower learning_rate.")
        scaler = StandardScaler()  # it leaves a constant column at zero
        standard, weights = scaler.fit_transform(vectors), self._weights
        weights[-1] = -_CERTAIN
        if labels.dtype.kind == "f":
            ridge = Ridge().fit(standard, labels)
            weights[:-1], weights[-1] = np.atleast_2d(ridge.coef_).T, ridge.intercept_
        elif labels.ndim == 2:
            weights[-1, labels.all(axis=0)] = _CERTAIN
            for column in np.flatnonzero(labels.any(axis=0) & ~labels.all(axis=0)):
                weights[:, column] = _regress(standard, labels[:, column], self._class_weight)[:, 1]
        elif len(present := np.unique(labels)) > 1:
            weights[:, present] = _regress(standard, labels, self._class_weight)
        else:
            weights[-1, present] = _CERTAIN
        weights[:-1] /= scaler.scale_[:, None]
        weights[-1] -= scaler.mean_ @ weights[:-1]


def _regress(vectors: np.ndarray, labels: np.ndarray, class_weight: str | None) -> np.ndarray:
    """[columns + 1, the classes that are present]."""
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.linear_model import LogisticRegression

    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        model = LogisticRegression(max_iter=_MOST_ITERATIONS, class_weight=class_weight)
        model.fit(vectors, labels)
    weights = np.vstack([model.coef_.T, model.intercept_])
    # Of two classes, only the second has weights.
    return np.hstack([np.zeros_like(weights), weights]) if weights.shape[1] == 1 else weights

"""Node classification, with one label a node or several. Its metrics are as in scikit-learn."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from scipy.special import softmax

from pgl_dist.devices.paddle_import import import_paddle
from pgl_dist.distributed.group import Group
from pgl_dist.errors import UserError
from pgl_dist.models.gnn.keys import LearnerKeys
from pgl_dist.models.gnn.network import Model
from pgl_dist.models.gnn.ops.interface import Tensor
from pgl_dist.models.gnn.tasks.task import (
    LabelledNodes,
    Loss,
    NodeTask,
    OwnLabels,
    Scores,
    chosen_metric,
    gathered_on_first,
)

paddle = import_paddle()

RANKING_METRICS = ("auc", "average_precision")
_YES = {"1", "1.0", "+1", "true", "yes", "y", "positive"}

_MOST_IN_MATRIX = 20  # the commonest classes; the confusion matrix joins the rest
_RARE = 0.2  # of an even share of the training nodes


def predicted(logits: np.ndarray, multi_label: bool) -> np.ndarray:
    """In the form of `Labels.values`."""
    return logits > 0 if multi_label else logits.argmax(axis=1)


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


def _has_rare_class(sizes: np.ndarray) -> bool:
    """Accuracy would hardly notice a model that never finds such a class."""
    present = sizes[sizes > 0]
    return bool(present.min() < _RARE * present.mean())


class Classification(NodeTask):
    def __init__(self, config: LearnerKeys, labels: OwnLabels, group: Group) -> None:
        super().__init__(labels, group)
        names, nodes, valid_nodes = self.names, self.num_train, self.num_valid
        self.multi_label = labels.train.ndim == 2
        sizes, valid_sizes = self._class_sizes(labels.train), self._class_sizes(labels.valid)
        self._binary = len(names) == 2 and not self.multi_label
        self._positive = positive_class(names, sizes) if self._binary else None
        self._shown = np.sort(np.argsort(-sizes, kind="stable")[:_MOST_IN_MATRIX])

        plain = "micro_f1" if self.multi_label else "accuracy"
        self.ratio_names = ("loss", plain)
        subject = "nodes with several labels" if self.multi_label else "one label a node"
        self.metric = chosen_metric(config.metric, (plain, "macro_f1", *RANKING_METRICS), subject)
        ranks = not valid_nodes or ((valid_sizes > 0) & (valid_sizes < valid_nodes)).any()
        if config.metric == "auto" and self._binary and ranks:
            self.metric = "auc"
        elif config.metric == "auto" and not self.multi_label and _has_rare_class(sizes):
            self.metric = "macro_f1"
        if self.metric in RANKING_METRICS and not ranks:
            raise UserError(
                f"metric={self.metric} compares nodes that have a class with nodes that lack it, "
                "and all validation nodes are alike. Change split= or metric=."
            )

        if self.multi_label:
            self._guess, self.baseline = 2 * sizes > nodes, "always guessing the commonest answers"
            balanced = nodes / (2 * np.stack([nodes - sizes, sizes]).clip(min=1))
        else:
            self._guess = np.arange(len(names)) == sizes.argmax()
            self.baseline = f"always guessing {names[int(sizes.argmax())]!r}"
            balanced = nodes / (np.count_nonzero(sizes) * sizes.clip(min=1))
        self._weights = balanced.astype(np.float32) if config.class_weight else None

    def loss(
        self,
        model: Model,
        outputs: Tensor,
        targets: np.ndarray,
        total: int,
        rows: np.ndarray | None = None,
    ) -> Loss:
        if self.multi_label or self._weights is not None or model.hook("loss"):
            return super().loss(model, outputs, targets, total, rows)
        wanted = np.full(outputs.shape[0], -1, np.int32)
        wanted[slice(None) if rows is None else rows] = targets
        tensor, summed, right = model.ops.cross_entropy(outputs, wanted, 1 / total)
        return Loss(tensor, {"loss": (summed, len(targets)), "accuracy": (right, len(targets))})

    def terms(self, outputs: Tensor, targets: Tensor) -> Tensor:
        functional = paddle.nn.functional
        if self.multi_label:
            return functional.binary_cross_entropy_with_logits(outputs, targets, reduction="none")
        return functional.cross_entropy(outputs, targets, reduction="none")

    def term_weights(self, targets: np.ndarray) -> np.ndarray | None:
        if self._weights is None:
            return None
        if self.multi_label:
            return np.where(targets, self._weights[1], self._weights[0])
        return np.asarray(self._weights[targets])

    def training_ratios(self, outputs: Tensor, targets: np.ndarray) -> list[tuple[float, float]]:
        guesses = predicted(outputs.numpy(), self.multi_label)
        true, guessed, right = class_counts(guesses, targets, self.out_size).sum(axis=1).tolist()
        return [(2 * right, true + guessed)]  # for one label a node, this too is the accuracy

    def score_nodes(self, pieces: Iterator[LabelledNodes], final: bool) -> Scores | None:
        wanted = [name for name in RANKING_METRICS if name == self.metric]
        if final and (wanted or self._binary or self.multi_label):
            wanted = list(RANKING_METRICS)
        counts, nodes, kept = np.zeros((3, self.out_size), np.int64), 0, []
        matrix = np.zeros([len(self._shown) + 1] * 2, np.int64)
        for piece in pieces:
            guesses = predicted(piece.outputs, self.multi_label)
            counts += class_counts(guesses, piece.targets, self.out_size)
            nodes += len(guesses)
            if final and not self.multi_label:
                np.add.at(matrix, (self._place(piece.targets), self._place(guesses)), 1)
            if wanted:
                kept.append(piece)
        nodes = sum(self.group.gather_json(nodes))
        if not nodes:
            return None
        counts = self.sum_over_ranks(counts)
        guessing = np.stack([counts[0], self._guess * nodes, self._guess * counts[0]])
        values, baselines = (count_metrics(c, self.multi_label) for c in (counts, guessing))
        if wanted:
            ranked, chance = self._ranked(kept, wanted)
            values, baselines = values | ranked, baselines | chance
        return Scores(values, baselines, self._detail(counts, matrix) if final else {})

    def _class_sizes(self, labels: np.ndarray) -> np.ndarray:
        return self.sum_over_ranks(class_counts(labels, labels, self.out_size)[0])

    def _place(self, classes: np.ndarray) -> np.ndarray:
        """In the confusion matrix, whose last place is for all classes that are not shown."""
        places = np.full(self.out_size, len(self._shown))
        places[self._shown] = np.arange(len(self._shown))
        return np.asarray(places[classes])

    def _ranked(self, pieces: list[LabelledNodes], names: Sequence[str]) -> list[dict[str, float]]:
        """A ranking cannot be summed over the ranks, so rank 0 gets all of its nodes."""
        _, logits, targets = gathered_on_first(pieces, self.group)

        def measure() -> list[dict[str, float]]:
            scores = logits.astype(np.float64)
            if self.multi_label:
                return ranking_metrics(scores, targets, names)
            if self._positive is None:
                truth = targets[:, None] == np.arange(self.out_size)
                return ranking_metrics(softmax(scores, axis=1), truth, names)
            margins = scores[:, [self._positive]] - scores[:, [1 - self._positive]]
            return ranking_metrics(margins, targets[:, None] == self._positive, names)

        return list(self.group.on_first(measure))

    def _detail(self, counts: np.ndarray, matrix: np.ndarray) -> dict[str, Any]:
        columns = dict(zip(("true", "predicted", "right"), counts.tolist(), strict=True))
        detail: dict[str, Any] = {"classes": self.names, **columns}
        if self._positive is not None:
            detail["positive"] = self.names[self._positive]
        if not self.multi_label:
            size = min(self.out_size, len(matrix))
            detail["confusion_classes"] = [self.names[number] for number in self._shown]
            detail["confusion"] = self.sum_over_ranks(matrix)[:size, :size].tolist()
        return detail

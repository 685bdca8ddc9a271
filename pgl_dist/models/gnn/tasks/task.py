"""What the tasks share: how a GNN is scored, and a loss for each labelled node."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

import numpy as np

from pgl_dist.devices.paddle_import import import_paddle
from pgl_dist.distributed.group import Group
from pgl_dist.errors import UserError
from pgl_dist.models.gnn.network import Model
from pgl_dist.models.gnn.ops.interface import Tensor
from pgl_dist.training.part_outputs import to_first

paddle = import_paddle()

TRAIN, VALID, TEST = range(3)  # the roles of nodes, as in Part.roles
ROLE_NAMES = ("train", "valid", "test")


class LabelledNodes(NamedTuple):
    """Some of a rank's labelled nodes."""

    rows: np.ndarray  # of the whole graph
    outputs: np.ndarray
    targets: np.ndarray  # as in `Labels.values`


def gathered_on_first(pieces: Iterable[LabelledNodes], group: Group) -> LabelledNodes:
    """On rank 0, all ranks' nodes, by row. Elsewhere none."""
    own = map(np.concatenate, zip(*pieces, strict=True))
    rows, outputs, targets = (to_first(values, group) for values in own)
    order = np.argsort(rows)
    return LabelledNodes(rows[order], outputs[order], targets[order])


class EvaluatedModel(Protocol):
    """A model's final outputs, wherever the trainer keeps them. All ranks call each method."""

    def labelled(self, role: int) -> Iterator[LabelledNodes]:
        """This rank's nodes of that role, in one piece or more. No two ranks share a node."""

    def on_first(self) -> np.ndarray:
        """On rank 0, a row for every node of the graph."""


@dataclass(frozen=True)
class Scores:
    """Of the validation set or the test set. They are alike on all ranks."""

    values: dict[str, float]  # by metric
    baselines: dict[str, float]  # by metric: what the task's `baseline` scores
    detail: dict[str, Any] = field(default_factory=dict)  # JSON, for the report
    others: dict[str, float] = field(default_factory=dict)  # more of the run's metrics, by name


class Scoring:
    """Every rank makes one, and calls `score`. This one scores nothing."""

    metric: str | None = None  # chooses the best model
    baseline = ""  # describes the guess that needs no model, such as the mean
    advice = ""  # shown if the model does no better than the baseline
    can_validate = False

    def score(self, model: EvaluatedModel, roles: Sequence[int], final: bool) -> dict[int, Scores]:
        """By role, for those that can be scored. Unless `final`, only `metric` need be there."""
        return {}

    def protocol(self) -> dict[str, str]:
        """As in `Trainer`."""
        return {}


def chosen_metric(asked: str, choices: Sequence[str], subject: str) -> str:
    """The first of `choices` is the default."""
    if asked == "auto":
        return choices[0]
    if asked not in choices:
        raise UserError(
            f"metric={asked} does not apply to {subject}. The choices are: {', '.join(choices)}."
        )
    return asked


class Loss(NamedTuple):
    """Of one rank's share of a step."""

    tensor: Tensor  # this rank's sum over the count on all ranks
    ratios: dict[str, tuple[float, float]]  # (sum, count) for each of the task's `ratio_names`


class OwnLabels(NamedTuple):
    """Of one rank's nodes, as in `Labels.values`."""

    names: Sequence[str]  # of the classes or the targets; empty without labels
    train: np.ndarray
    valid: np.ndarray


class NodeTask(Scoring, ABC):
    """It scores the model on what it trains it on."""

    ratio_names: tuple[str, ...] = ("loss",)

    def __init__(self, labels: OwnLabels, group: Group) -> None:
        self.names, self.group = list(labels.names), group
        self.out_size = len(labels.names)
        self.num_train = sum(group.gather_json(len(labels.train)))
        self.num_valid = sum(group.gather_json(len(labels.valid)))
        self.can_validate = self.num_valid > 0
        if not labels.names:
            raise UserError(
                "This trainer needs labels, and the graph has none. Set labels= to a file of them, "
                "or learn from the edges alone with the recipe sage_unsupervised."
            )
        if not self.num_train:
            raise UserError("No training node has a label. Check that split= and labels= match.")

    def prepare(self, model: Model) -> None:
        """Gives a new model what it must know of the targets."""

    def protocol(self) -> dict[str, str]:
        chosen = "The last weights were kept"
        if self.num_valid:
            chosen = f"The {self.metric} of {self.num_valid:,} others chose the weights"
        return {
            "nodes": f"Trained on the labels of {self.num_train:,} nodes. {chosen}. The test "
            "nodes' labels had no part in either, here or in a run that this one builds on."
        }

    @abstractmethod
    def terms(self, outputs: Tensor, targets: Tensor) -> Tensor:
        """The loss of each node, or of each node and column."""

    @abstractmethod
    def score_nodes(self, pieces: Iterator[LabelledNodes], final: bool) -> Scores | None:
        """None if no rank has a node."""

    def term_weights(self, targets: np.ndarray) -> np.ndarray | None:
        """A factor for each of `terms`, if they do not all count alike."""
        return None

    def training_ratios(self, outputs: Tensor, targets: np.ndarray) -> list[tuple[float, float]]:
        """A (sum, count) for each of `ratio_names` after the loss."""
        return []

    def loss(
        self,
        model: Model,
        outputs: Tensor,
        targets: np.ndarray,
        total: int,
        rows: np.ndarray | None = None,
    ) -> Loss:
        """`targets` belong to the rows of `outputs`, or to its `rows`. A rank may have none.

        `total` counts the step's nodes over all ranks.
        """
        if not len(targets):
            return Loss(no_loss(model, outputs), dict.fromkeys(self.ratio_names, (0.0, 0.0)))
        outputs = outputs if rows is None else paddle.gather(outputs, paddle.to_tensor(rows))
        wanted = paddle.to_tensor(targets.astype(np.int64 if targets.ndim == 1 else np.float32))
        terms = (model.hook("loss") or self.terms)(outputs, wanted)
        if not terms.shape or (terms.shape == [1] and len(targets) > 1):
            summed = terms * len(targets)  # the mean, as Paddle's loss functions give it
            shaped = False
        else:
            summed, shaped = terms.sum(), True
        weights = self.term_weights(targets)
        if weights is not None:
            if not shaped or int(terms.size) != weights.size:
                raise UserError(
                    f"class_weight needs the model's loss() to give {list(weights.shape)} values, "
                    f'and it gave {list(terms.shape)}. Use reduction="none".'
                )
            summed = (terms.reshape(weights.shape) * paddle.to_tensor(weights)).sum()
        ratios = [(summed.item(), len(targets)), *self.training_ratios(outputs, targets)]
        return Loss(summed / total, dict(zip(self.ratio_names, ratios, strict=True)))

    def score(self, model: EvaluatedModel, roles: Sequence[int], final: bool) -> dict[int, Scores]:
        found = {role: self.score_nodes(model.labelled(role), final) for role in roles}
        return {role: scores for role, scores in found.items() if scores}

    def sum_over_ranks(self, values: np.ndarray) -> np.ndarray:
        """Unlike `all_reduce`, this waits for a slow rank."""
        return np.asarray(np.sum(self.group.gather_json(values.tolist()), axis=0))


def no_loss(model: Model, outputs: Tensor) -> Tensor:
    """Zero. Its backward pass still runs, since the other ranks wait for this one's part in it."""
    return model.ops.cross_entropy(outputs, np.full(outputs.shape[0], -1, np.int32), 1.0)[0]

"""What a trainer asks of a task."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

import numpy as np

from pgl_dist.errors import UserError
from pgl_dist.models.gnn.network import Network
from pgl_dist.models.gnn.ops.interface import Tensor
from pgl_dist.runs.folder import RunFolder

TRAIN, VALID, TEST = range(3)  # the roles of nodes, as in Part.roles
ROLE_NAMES = ("train", "valid", "test")


class Loss(NamedTuple):
    """Of one rank's share of a step."""

    tensor: Tensor  # this rank's sum over the count on all ranks
    ratios: dict[str, tuple[float, float]]  # (sum, count) for each of the task's `ratio_names`


class LabelledNodes(NamedTuple):
    """Some of a rank's labelled nodes."""

    rows: np.ndarray  # of the whole graph
    outputs: np.ndarray
    targets: np.ndarray  # as in `Labels.values`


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


class Task(ABC):
    """Every rank makes one, and calls `score` and `write`."""

    out_size: int  # the columns of the model's output
    metric: str | None = None  # chooses the best model; None if nothing is scored
    baseline = ""  # describes the guess that needs no model, such as the mean
    advice = ""  # shown if the model does no better than the baseline
    ratio_names: tuple[str, ...] = ("loss",)
    can_validate = False
    test_edges: np.ndarray | None = None  # as in Trainer

    def prepare(self, model: Network) -> None:  # noqa: B027
        """Gives a new model what it must know of the targets."""

    @abstractmethod
    def loss(
        self,
        model: Network,
        outputs: Tensor,
        targets: Any,
        total: int,
        rows: np.ndarray | None = None,
    ) -> Loss:
        """`targets` belong to the rows of `outputs`, or to its `rows`. A rank may have none.

        `total` counts the step's nodes or arcs over all ranks.
        """

    @abstractmethod
    def score(self, model: EvaluatedModel, roles: Sequence[int], final: bool) -> dict[int, Scores]:
        """By role, for those that can be scored. Unless `final`, only `metric` need be there."""

    def write(self, folder: RunFolder) -> None:  # noqa: B027
        """Adds the task's own files to a run."""


def chosen_metric(asked: str | None, choices: Sequence[str], subject: str) -> str:
    """The first of `choices` is the default."""
    if asked in (None, "auto"):
        return choices[0]
    if asked not in choices:
        raise UserError(
            f"metric={asked} does not apply to {subject}. The choices are: {', '.join(choices)}."
        )
    return asked

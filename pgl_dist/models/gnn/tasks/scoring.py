"""How a GNN is scored, whatever it was trained on."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

import numpy as np

from pgl_dist.distributed.group import Group
from pgl_dist.errors import UserError
from pgl_dist.training.part_outputs import to_first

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

"""What the shared loop asks of a trainer."""

from collections.abc import Generator, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, Protocol

from pgl_dist.config.run import RunKeys
from pgl_dist.runs.checkpoints import Checkpoint
from pgl_dist.runs.folder import RunFolder
from pgl_dist.storage.chunks import RowArray


@dataclass(frozen=True)
class StepReport:
    """One or more steps, as one rank saw them. The loop sums `ratios` and `counts` over ranks.

    All ranks must give the same `steps` and the same names.
    """

    steps: int
    ratios: dict[str, tuple[float, float]]  # (sum, count): "loss", and any others
    counts: dict[str, float]  # "samples", and any others
    seconds: dict[str, float] = field(default_factory=dict)  # by phase, kept by rank
    can_save: bool = True  # or a checkpoint and a stop wait for a later report


class Trainer(Protocol):
    """Made by `Class(config, graph or None, group)`. Every method is called on every rank.

    A trainer loads its own data, since some hold only one part of the graph. It may also
    have the attributes that `should_stop` and `scores_last` read.
    """

    config: RunKeys  # with every default settled
    engine: str
    fingerprint: str  # of the data, so that a resume can refuse other data
    steps_per_epoch: int
    sample_unit: str  # what "samples" counts, such as "walks"

    def train(self, first_step: int) -> Generator[StepReport, None, None]:
        """Steps to the end of the run. The last report of an epoch must be fit to checkpoint.

        A report may not cross an epoch's end or a multiple of `log_every`: see `step_ranges`.
        """

    def evaluate(self) -> dict[str, Any]:
        """Scores the present model, alike on all ranks. Empty if there is nothing to score."""

    def state_dict(self) -> Mapping[str, RowArray]:
        """This rank's share of a checkpoint. Names and shapes may not depend on the ranks."""

    def load_state_dict(self, checkpoint: Checkpoint) -> None: ...

    def persistables(self) -> Mapping[str, str]:
        """For each file of model/, the name of its tensor in the last checkpoint."""

    def finish(self, folder: RunFolder, last: Checkpoint) -> dict[str, Any]:
        """Writes the nodes and the embeddings. Returns the final metrics, on rank 0 at least."""

    def close(self) -> None: ...


def should_stop(trainer: Trainer) -> bool:
    """A trainer sets `should_stop`, alike on all ranks, to end the run early and whole.

    The loop looks after every step and evaluation, and after `load_state_dict`.
    """
    return bool(getattr(trainer, "should_stop", False))


def scores_last(trainer: Trainer) -> bool:
    """A trainer sets `scores_last` if `evaluate` changes nothing that is saved.

    Its last evaluation is then left to `finish`, which writes the vectors before it scores them.
    """
    return bool(getattr(trainer, "scores_last", False))


def step_ranges(
    config: RunKeys, steps_per_epoch: int, first_step: int, longest: int = 1, period: int = 0
) -> Iterator[range]:
    """The plan that all ranks share: runs of at most `longest` steps, numbered over the run.

    With a `period`, runs also end at its multiples, counted from each epoch's start.
    """
    step, period = first_step, period or steps_per_epoch
    while step < config.epoch * steps_per_epoch:
        to_boundary = (every - step % every for every in (steps_per_epoch, config.log_every))
        stop = step + min(longest, period - step % steps_per_epoch % period, *to_boundary)
        yield range(step, stop)
        step = stop

"""What the shared loop asks of a trainer."""

from abc import ABC, abstractmethod
from collections.abc import Generator, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import numpy as np

from pgl_dist.config.families import trainers
from pgl_dist.config.run import RunKeys
from pgl_dist.config.user_models import Factory
from pgl_dist.distributed.group import Group
from pgl_dist.evaluation.held_out import HeldOut
from pgl_dist.evaluation.seen import Seen, SeenByRun
from pgl_dist.graph.arrays import SourceRun
from pgl_dist.graph.graph import Graph
from pgl_dist.graph.run_vectors import run_behind, source_run
from pgl_dist.runs.checkpoints import MOST_AT_ONCE, Checkpoint
from pgl_dist.runs.contents import RESULT, SEEN
from pgl_dist.runs.folder import RunFolder
from pgl_dist.runs.run import load_run
from pgl_dist.runs.seen import inherited_seen, read_seen, seen_by, seen_by_export
from pgl_dist.storage.chunks import RowArray, all_finite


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

    def terms(self) -> list[float]:
        """The numbers that are summed over the ranks."""
        return [*chain(*self.ratios.values()), *self.counts.values()]

    def with_terms(self, terms: Iterator[float]) -> "StepReport":
        """Takes as many numbers as `terms` gave, in their place."""
        ratios = {name: (next(terms), next(terms)) for name in self.ratios}
        return replace(self, ratios=ratios, counts={name: next(terms) for name in self.counts})


@dataclass(frozen=True)
class Inputs:
    """What a job hands to its trainer beside the keys."""

    folder: RunFolder  # claimed for this job, and not yet written to
    graph: Graph | None = None  # given in Python, in place of the keys' dataset
    model: Factory | None = None  # builds the user's own model, which need not be importable
    typed_keys: frozenset[str] = frozenset()  # those that the user put over the recipe or file
    # How a resumed run held edges out as it began, where the keys would do otherwise today.
    held_out: HeldOut | None = None
    # By key, the tables that Python gave in the place of files, unless they have made `graph`.
    objects: Mapping[str, Any] = field(default_factory=dict)
    loading_keys: frozenset[str] = frozenset()  # those that made `graph`, and then left the config

    def seen(self, config: RunKeys, data: Graph | Path) -> Seen:
        """What the runs that this job builds on have trained on, which it may not score.

        `data` is as in `Trainer`.
        """
        if config.resume and (self.folder.path / SEEN).exists():
            return inherited_seen(self.folder.path)
        found = []
        start = getattr(config, "init_from", None)
        if "init_from" in self.objects:
            source = run_behind(self.objects["init_from"])
            found += [_seen_by_source(source, data)] if source else []
        elif start:
            path = Path(start).expanduser()
            found.append(seen_by(load_run(path)) if path.is_dir() else seen_by_export(path))
        found += [_seen_by_source(source, data) for source in _source_runs(data)]
        return Seen(tuple(one for seen in found for one in seen.by_run))


def _source_runs(data: Graph | Path) -> Sequence[SourceRun]:
    if isinstance(data, Graph):
        return data.source_runs
    from pgl_dist.partition.folder import PartitionFolder

    return PartitionFolder.open(data).source_runs


def _seen_by_source(source: SourceRun, data: Graph | Path) -> Seen:
    """By a run whose vectors `data` holds. If it is gone, it may have seen anything of `data`."""
    from pgl_dist.data.cache.exports import is_export_record
    from pgl_dist.partition.folder import read_whole

    path = Path(source.path)
    if is_export_record(path):
        return read_seen(path)
    if (path / RESULT).is_file() and source_run(path) == source:
        return seen_by(load_run(path))
    ids = data.ids if isinstance(data, Graph) else read_whole(data).ids
    trained = np.arange(len(ids) if source.learned_labels else 0)
    name = f"{path} (since replaced or removed)"
    return Seen((SeenByRun(name, ids, None, trained, trained[:0]),))


class Trainer(ABC):
    """Made by `Class(config, inputs, group)`. Methods are called on every rank, unless they say so.

    A trainer loads its own data, since some hold only one part of the graph.
    """

    config: RunKeys  # with every default settled
    engine: str
    operators: str | None = None  # for result.json, if the engine has a choice of them
    data: Graph | Path  # the whole graph as it was loaded, or the partition folder that holds it
    seen: Seen  # from `Inputs.seen`; the run stores it
    test_edges: np.ndarray | None = None  # the held-out pairs, which a resumed job must share
    table_layout: dict[str, Any] | None = None  # for result.json, if the trainer chooses one
    # How many the disk holds. With one, the loop takes none by the clock, so that the last fits.
    checkpoints_at_once = MOST_AT_ONCE
    steps_per_epoch: int
    sample_unit: str  # what "samples" counts, such as "walks"
    untrained_loss: float | None = None  # the loss before any step, where that is known
    loss_must_fall = False  # below `untrained_loss`, or the model has learned nothing
    # Whether `evaluate` changes nothing that is saved. The last evaluation is then left to
    # `finish`, which writes the vectors before it scores them.
    scores_last = False
    learns_labels = False  # or chooses its model by them

    @property
    def should_stop(self) -> bool:
        """Ends the run early and whole. It must be alike on all ranks.

        The loop looks after every step and evaluation, and after `load_state_dict`.
        """
        return False

    def protocol(self) -> dict[str, str]:
        """For result.json: how each kind of score was measured, such as "links", in a sentence."""
        return {}

    def begin(self, folder: RunFolder) -> None:  # noqa: B027
        """Stores what a resumed job needs beside a checkpoint. Only rank 0 is called."""

    @abstractmethod
    def train(self, first_step: int) -> Generator[StepReport, None, None]:
        """Steps to the end of the run. The last report of an epoch must be fit to checkpoint.

        A report may not cross an epoch's end or a multiple of `log_every`: see `step_ranges`.
        """

    @abstractmethod
    def evaluate(self) -> dict[str, Any]:
        """Scores the present model, alike on all ranks. Empty if there is nothing to score."""

    @abstractmethod
    def state_dict(self) -> Mapping[str, RowArray]:
        """This rank's share of a checkpoint. Names and shapes may not depend on the ranks."""

    def is_finite(self) -> bool:
        """Whether this rank's share of a checkpoint holds no infinity and no NaN."""
        return all(map(all_finite, self.state_dict().values()))

    @abstractmethod
    def load_state_dict(self, checkpoint: Checkpoint) -> None: ...

    def refit(self) -> bool:
        """Once training is over, it may change the persistables. Returns whether it did.

        A resumed job calls it again, so it leaves the state that training goes on from as it is.
        """
        return False

    @abstractmethod
    def persistables(self) -> Mapping[str, str]:
        """For each file of model/, the name of its tensor in the last checkpoint."""

    @abstractmethod
    def finish(self, folder: RunFolder, last: Checkpoint) -> dict[str, Any]:
        """Writes the nodes and the embeddings. Returns the final metrics, on rank 0 at least."""

    def close(self) -> None:  # noqa: B027
        """Ends the threads and processes that the trainer started."""


def make_trainer(config: RunKeys, inputs: Inputs, group: Group) -> Trainer:
    trainer_class = resolve_name(trainers()[config.trainer].class_name)
    trainer: Trainer = trainer_class(config, inputs, group)
    return trainer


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

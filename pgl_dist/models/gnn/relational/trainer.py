"""Training on related tables. Every rank holds them whole, and takes a share of each batch."""

import logging
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from pgl_dist.config.tables import IN_MEMORY
from pgl_dist.data.related.load import load_database
from pgl_dist.devices.host import default_threads
from pgl_dist.distributed.even_split import even_slice
from pgl_dist.distributed.group import Group
from pgl_dist.errors import UserError
from pgl_dist.evaluation.seen import Seen
from pgl_dist.graph.graph import Graph, open_graph
from pgl_dist.models.gnn.learner import AveragingLearner, Learner
from pgl_dist.models.gnn.relational.encoders import SCALES_FORMAT, Encoded, fit_columns
from pgl_dist.models.gnn.relational.feed import Feed
from pgl_dist.models.gnn.relational.keys import RelationalConfig
from pgl_dist.models.gnn.relational.model import RelationalModel
from pgl_dist.models.gnn.relational.own_table import MOST_ROWS, own_table_scores
from pgl_dist.models.gnn.tasks.choose import node_task
from pgl_dist.models.gnn.tasks.task import TEST, TRAIN, VALID, LabelledNodes, OwnLabels
from pgl_dist.models.gnn.trainer import Phases, ScoredTrainer
from pgl_dist.runs.checkpoints import Checkpoint
from pgl_dist.runs.contents import DATA
from pgl_dist.runs.folder import RunFolder
from pgl_dist.sampling.keys import generator
from pgl_dist.sampling.steps import StepPlan, count_steps
from pgl_dist.storage.atomic import write_json
from pgl_dist.training.trainer import Inputs, StepReport

log = logging.getLogger(__name__)

SCALES_FILE = "schema.json"
_PHASES = ("sample", "forward", "backward", "reduce", "update")
_FITTED_TARGETS = 2000
_AVERAGED_STEPS = 200
_LONGEST_LAG = 0.1  # of the training period
_TOO_GOOD = 0.995
# A few steps at the full rate would leave the weights wherever the last batches had thrown them.
_REFIT_PASSES, _REFIT_RATE_SHARE = 10, 0.3
_REFIT_MIX = 3  # validation targets for each training target, which keeps the older ones in mind


class _Batch(NamedTuple):
    """A rank's share of a step's targets, and their rows."""

    step: int
    targets: np.ndarray
    rows: Encoded
    total: int  # targets on all ranks


class RelationalTrainer(ScoredTrainer):
    config: RelationalConfig
    data: Graph
    learner: AveragingLearner[RelationalModel]
    sample_unit = scored_unit = "targets"
    learns_labels = True

    def __init__(self, keys: RelationalConfig, inputs: Inputs, group: Group) -> None:
        self.data = graph = _load(keys, inputs)
        self.seen = Seen()
        assert graph.sets and graph.labels and graph.split
        self._labels, train = graph.labels, graph.split.train
        self._split = [train, graph.split.valid, graph.split.test]
        log.info("Targets: %d to train on, %d to validate and %d to test.", *map(len, self._split))
        config = keys.changed(
            **keys.stored_sources(),
            task="regression" if graph.labels.numeric else "classification",
            **keys.defaults_for(len(train), len(np.unique(graph.sets.targets.rows[train]))),
            refit=_refit_passes(keys, *(graph.sets.targets.times[rows] for rows in self._split)),
            threads=keys.threads or default_threads(),
        )
        self._own = [rows[even_slice(len(rows), group.rank, group.size)] for rows in self._split]
        group.wait()
        self.task = node_task(config, self._own_labels(self._own), group)
        self.config = config.changed(metric=self.task.metric)

        self._feed = Feed(config, graph.sets, fit_columns(graph.sets, train))
        self._longest_lag = _LONGEST_LAG * np.ptp(graph.sets.targets.times[train])
        some = _some(train, _FITTED_TARGETS)
        sample = self._feed.rows_of(some, self._lags(len(some), 0))  # which fits the other scales
        model = RelationalModel(self.config, sample, self.task.out_size, group.device)
        self.task.prepare(model)
        self._plan = StepPlan(len(train), int(config.batch_size or 1), config.seed)
        self.steps_per_epoch = self._plan.steps_per_epoch
        horizon = max(_AVERAGED_STEPS, self.steps_per_epoch // 4)
        super().__init__(AveragingLearner(model, group, horizon), self.task, group)
        group.wait()

    def protocol(self) -> dict[str, str]:
        found = super().protocol()
        refitted = " The model then also learned from the validation targets, before the test."
        return found and {
            "nodes": found["nodes"].replace("nodes", "targets")
            + refitted * bool(self.config.refit),
            "time": "Each target saw its own row without its label, and rows from strictly before "
            "its time. Scales and categories were fitted on the training period.",
            "own_table": "Boosted trees on the target's own row alone, with no link followed.",
        }

    def begin(self, folder: RunFolder) -> None:
        scales = {"format": SCALES_FORMAT, "scales": self._feed.encoder.scales}
        write_json(folder.path / SCALES_FILE, scales)

    def train(self, first_step: int) -> Generator[StepReport, None, None]:
        steps = range(first_step, self.config.epoch * self.steps_per_epoch)
        batches = ((step, self._split[TRAIN][self._plan.batch(step)]) for step in steps)
        return self._steps(self.learner, batches)

    def refit(self) -> bool:
        if not self.config.refit:
            return False
        log.info("Refitting on the validation targets.")
        random = generator(self.config.seed, "refit")
        latest = np.tile(self._split[VALID], self.config.refit)
        older = random.choice(self._split[TRAIN], len(latest) // _REFIT_MIX)
        targets = random.permutation(np.append(latest, older))
        batches = np.array_split(targets, count_steps(len(targets), self._plan.batch_size))
        with self.learner.refitting(_REFIT_RATE_SHARE) as learner:
            for _ in self._steps(learner, enumerate(batches)):
                pass
        return True

    def evaluate(self) -> dict[str, Any]:
        with self.learner.averaged():
            scores = self.task.score(self._evaluated, [VALID], final=False)
            self.keep_if_best(scores)
        return self.record(scores)

    def finish(self, folder: RunFolder, last: Checkpoint) -> dict[str, Any]:
        self.buffers.clear()
        with self.learner.final():
            self.group.on_first(lambda: self._write_outputs(folder))
            if self.config.eval_every == 0:
                return {}
            test = self.task.score(self._evaluated, [TEST], final=True)
        with self.learner.best():  # the refitted weights have seen these labels
            scores = self.task.score(self._evaluated, [VALID], final=True) | test
        metrics = self.conclude(folder, scores)
        return metrics and metrics | self.group.on_first(self._own_table_scores)

    def _steps(
        self, learner: Learner[RelationalModel], batches: Iterable[tuple[int, np.ndarray]]
    ) -> Generator[StepReport, None, None]:
        """`batches` are the steps' numbers, and their targets on all ranks."""
        with closing(self._feed.stream(self._batch(*each) for each in batches)) as stream:
            while True:
                phases = Phases(_PHASES)
                with self.buffers.lending():
                    if (batch := next(stream, None)) is None:
                        return
                    report = self._step(learner, batch, phases)
                yield report

    def _batch(self, step: int, targets: np.ndarray) -> _Batch:
        share = even_slice(len(targets), self.group.rank, self.group.size)
        rows = self._feed.rows_of(targets[share], self._lags(len(targets), step)[share])
        for each in rows.walk():
            _ = each.categories.arcs.reversed  # the backward pass needs it
        return _Batch(step, targets[share], rows, len(targets))

    def _lags(self, count: int, step: int) -> np.ndarray:
        """Some targets train on a history that ends early, as it does when tables are stale."""
        chances, sizes = generator(self.config.seed, "lags", step).random((2, count))
        return np.where(chances < (self.config.stale_share or 0), sizes * self._longest_lag, 0)

    def _step(self, learner: Learner[RelationalModel], batch: _Batch, phases: Phases) -> StepReport:
        phases.end("sample")
        model, (step, targets, rows, total) = learner.model, batch
        ratios = dict.fromkeys(self.task.ratio_names, (0.0, 0.0))
        if len(targets):
            outputs = model.in_training(rows, targets, step)
            loss = self.task.loss(model, outputs, self._labels.values[targets], total)
            phases.end("forward")
            loss.tensor.backward()
            phases.end("backward")
            ratios = loss.ratios
        learner.reduce()
        phases.end("reduce")
        learner.update()
        phases.end("update")
        counts = {"samples": len(targets), "input_rows": sum(len(e.numbers) for e in rows.walk())}
        return StepReport(1, ratios, dict(counts), phases.seconds)

    @property
    def _evaluated(self) -> "_Evaluated":
        return _Evaluated(self._feed, self.learner.model, self._own, self._labels.values)

    def _own_labels(self, split: list[np.ndarray]) -> OwnLabels:
        values = self._labels.values
        return OwnLabels(self._labels.classes, values[split[TRAIN]], values[split[VALID]])

    def _write_outputs(self, folder: RunFolder) -> None:
        folder.write_nodes(self.data.ids, self._labels)
        pieces = self._feed.apply(self.learner.model.embeddings, self.data.nodes)
        shape = (self.data.num_nodes, self.config.hidden_size)
        folder.write_embeddings(shape, pieces)

    def _own_table_scores(self) -> dict[str, float]:
        task = node_task(self.config, self._own_labels(self._split), Group("cpu"))
        split = {role: _some(rows, MOST_ROWS) for role, rows in enumerate(self._split) if len(rows)}
        feed = self._feed
        columns = {r: feed.encoder.own_columns(feed.sampler.own_rows(split[r])) for r in split}
        labels = {role: self._labels.values[rows] for role, rows in split.items()}
        scores = own_table_scores(task, columns, labels, self.config)
        if task.metric != "rmse" and scores and min(scores.values()) > _TOO_GOOD:
            log.warning(
                "A target's own row alone gives its label away (%s %.4f). If one of its columns is "
                "known only with the label, list it in the targets' hide or the table's drop.",
                task.metric,
                min(scores.values()),
            )
        return scores


@dataclass(frozen=True)
class _Evaluated:
    """An `EvaluatedModel`, which computes the outputs of a rank's targets as they are asked for."""

    feed: Feed
    model: RelationalModel
    own: list[np.ndarray]  # by role
    labels: np.ndarray

    def labelled(self, role: int) -> Iterator[LabelledNodes]:
        rows = self.own[role]
        yield LabelledNodes(rows, self.feed.outputs(self.model, rows), self.labels[rows])

    def on_first(self) -> np.ndarray:
        return self.feed.outputs(self.model, np.arange(len(self.labels)))


def _load(keys: RelationalConfig, inputs: Inputs) -> Graph:
    if inputs.graph is not None:
        raise UserError("The recipe relational takes no graph. Give its DataFrames in tables=.")
    database, stored = keys.database, inputs.folder.path / DATA
    was_in_memory = any(isinstance(s, str) and s == IN_MEMORY for s in database.sources())
    if keys.resume and was_in_memory and stored.exists():
        return open_graph(stored)
    return load_database(database, keys, keys.broken_links == "drop")


def _refit_passes(
    keys: RelationalConfig, train: np.ndarray, valid: np.ndarray, test: np.ndarray
) -> int:
    """From the targets' times. Where nothing drifts with time, the latest labels are like any."""
    is_safe = len(valid) and valid.max() < test.min(initial=np.inf)
    if keys.refit and not is_safe:
        raise UserError(
            f"refit={keys.refit} needs validation targets, all of them earlier than every test "
            "target. Set refit=0."
        )
    if keys.refit is not None:
        return keys.refit
    is_scored = keys.eval_every != 0 and keys.epoch
    return _REFIT_PASSES if is_safe and is_scored and valid.min() > train.max() else 0


def _some(rows: np.ndarray, most: int) -> np.ndarray:
    if len(rows) <= most:
        return rows
    return np.sort(generator(0, "fitted targets").choice(rows, most, replace=False))

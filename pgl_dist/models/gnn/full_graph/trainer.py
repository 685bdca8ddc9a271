"""The full-graph trainer: each rank holds one part, and an epoch is one step over all of them."""

import logging
from collections import Counter
from collections.abc import Generator
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np

from pgl_dist.devices.host import peak_rss_mb
from pgl_dist.devices.memory import require_memory
from pgl_dist.distributed.group import Group
from pgl_dist.errors import UserError
from pgl_dist.graph.features import Matrix
from pgl_dist.graph.graph import Graph
from pgl_dist.models.gnn.features.job import JobFeatures
from pgl_dist.models.gnn.full_graph.local_graph import LocalGraph
from pgl_dist.models.gnn.full_graph.region import (
    Boundary,
    Region,
    StaleBoundary,
    sample_boundary,
    whole_region,
)
from pgl_dist.models.gnn.full_graph.targets import EdgeTargets
from pgl_dist.models.gnn.job_data import load_parted
from pgl_dist.models.gnn.keys import FullGraphConfig, ResolvedFullGraph
from pgl_dist.models.gnn.model import BatchNorm
from pgl_dist.models.gnn.neighbor_sum import aggregated_width
from pgl_dist.models.gnn.ops.interface import Tensor
from pgl_dist.models.gnn.tasks.choose import choose_task
from pgl_dist.models.gnn.tasks.link import PairTask
from pgl_dist.models.gnn.tasks.task import TEST, TRAIN, VALID, Loss, NodeTask, OwnLabels, Scores
from pgl_dist.models.gnn.trainer import GnnTrainer, Phases, job_keys
from pgl_dist.partition.folder import PartitionFolder
from pgl_dist.partition.part import Part
from pgl_dist.partition.split import labelled_roles
from pgl_dist.runs.checkpoints import Checkpoint
from pgl_dist.runs.folder import RunFolder
from pgl_dist.sampling.keys import stream_key
from pgl_dist.training.part_outputs import write_run_outputs
from pgl_dist.training.trainer import Inputs, StepReport, step_ranges

log = logging.getLogger(__name__)


class FullGraphTrainer(GnnTrainer):
    config: ResolvedFullGraph
    steps_per_epoch = 1

    def __init__(self, keys: FullGraphConfig, inputs: Inputs, group: Group) -> None:
        self.config = config = job_keys(keys, ResolvedFullGraph, inputs, group)
        features = JobFeatures(config, group, inputs.folder)
        data, part = load_parted(config, inputs, group)
        if config.inductive and not config.resume:
            _refuse_vectors_of_runs(data.loaded)
        self._part, self._roles = part, labelled_roles(part, group, data.seen_labels)
        labels = _own_labels(part, self._roles)
        task, scoring = choose_task(config, data.held, labels, part.in_degree, group)
        self._input_rows = partial(features.part_inputs, part, data.graph)
        last_role = TRAIN if config.inductive else None
        rows = self._input_rows(last_role)
        self._require_memory(rows.shape[1], task.out_size, group)
        weights = _trained_weights(config, part)
        super().__init__(data, features, task, scoring, rows.shape[1], weights, inputs, group)
        self._model = self.learner.model

        group.wait()
        self._whole = whole_region(part, group)
        self._training = self._local_graph(last_role, rows)
        self._labelled = self._training.labelled(TRAIN)
        self._edges: EdgeTargets | None = None
        if isinstance(task, PairTask):
            self._edges = EdgeTargets(task, part, self._whole.block, config.seed, group)
        self._describe()

        self._exact = self._boundary = Boundary(group, self._model.ops)
        if config.pipeline and group.size > 1:
            self._boundary = StaleBoundary(group, self._model.ops)
        for norm in self._model.sublayers():
            if isinstance(norm, BatchNorm):
                norm.before_reduce = self._boundary.finish
        self._seconds: Counter[str] = Counter()

    def train(self, first_step: int) -> Generator[StepReport, None, None]:
        for steps in step_ranges(self.config, 1, first_step):
            with self.buffers.lending():
                report = self._step(steps.start)
            self._seconds.update(report.seconds)
            yield report

    def protocol(self) -> dict[str, str]:
        found = super().protocol()
        if self.config.inductive and found:
            found["nodes"] += " Training saw only the training nodes, and the edges among them."
        return found

    def evaluate(self) -> dict[str, Any]:
        if not self.scoring.can_validate:
            return {}
        self.buffers.clear()
        self.learner.share_statistics()
        scores = self.scoring.score(self._validation.outputs(self._exact), [VALID], final=False)
        self.keep_if_best(scores)
        return self.record(scores)

    def finish(self, folder: RunFolder, last: Checkpoint) -> dict[str, Any]:
        scores: dict[int, Scores] = {}
        self.buffers.clear()
        with self.learner.best():
            whole = self._training
            if self.config.inductive:
                whole = self._local_graph(None, self._input_rows(None))
            outputs = whole.outputs(self._exact)
            write_run_outputs(folder, self._part, outputs.embeddings, self.group)
            if self.config.eval_every != 0:
                validated = outputs
                if self.config.inductive:
                    validated = self._validation.outputs(self._exact)
                scores = self.scoring.score(validated, [VALID], final=True)
                scores |= self.scoring.score(outputs, [TEST], final=True)
        by_rank = self.group.gather_json([self._seconds, peak_rss_mb()])
        for rank, (seconds, memory) in enumerate(by_rank):
            phases = "".join(f"{name} {value:.2f}s, " for name, value in seconds.items())
            log.info("Rank %d: %speak memory %.0f MB.", rank, phases, memory)
        return self.conclude(folder, scores)

    def close(self) -> None:
        self._boundary.close()

    def _step(self, step: int) -> StepReport:
        phases, boundary = Phases(("sample", "compute", "exchange", "reduce")), self._boundary
        region = self._draw(step)
        if self._edges:
            region = self._edges.hide(region, step)
        phases.end("sample")
        loss, samples = self._loss(self._training.in_training(region, boundary, step), step)
        loss.tensor.backward()
        boundary.finish()
        phases.end("compute")
        self.learner.reduce()
        phases.end("reduce")
        self.learner.update()
        phases.end("compute")
        phases.seconds["compute"] -= boundary.waited
        phases.seconds["exchange"] = boundary.waited
        counts: dict[str, float] = {"samples": samples, "boundary_bytes": boundary.bytes_sent}
        return StepReport(1, loss.ratios, counts, phases.seconds)

    def _loss(self, outputs: Tensor, step: int) -> tuple[Loss, int]:
        """Of the outputs for this rank's nodes, with its number of targets."""
        if self._edges:
            return self._edges.loss(self._model, outputs, step)
        assert isinstance(self.task, NodeTask)
        places, labels = self._labelled
        loss = self.task.loss(self._model, outputs, labels, self.task.num_train, places)
        return loss, len(places)

    def _draw(self, step: int) -> Region:
        config, region = self.config, self._training.region
        if config.sampling_rate == 1 or self.group.size == 1:
            return region
        key = stream_key(config.seed, "boundary", step)
        # A maximum over fewer nodes has no factor that makes up for the others.
        return sample_boundary(region, config.sampling_rate, key, config.aggregator != "pool")

    @cached_property
    def _validation(self) -> LocalGraph:
        if not self.config.inductive:
            return self._training
        return self._local_graph(VALID, self._input_rows(VALID))

    def _local_graph(self, last_role: int | None, rows: Matrix) -> LocalGraph:
        part = replace(self._part, features=rows)
        return LocalGraph(
            self.config, self._model, part, self._roles, self._whole, self.group, last_role
        )

    def _require_memory(self, columns: int, classes: int, group: Group) -> None:
        config, part = self.config, self._part
        rows = int((part.roles[: part.size] == TRAIN).sum()) if config.inductive else part.size
        aggregates = config.preprocess and config.sums_neighbors
        held = aggregated_width(config, columns) if aggregates else 0
        weights = config.hidden_size * (columns + config.hidden_size * (config.num_layers - 2))
        needs = {
            "activations": 4 * rows * (config.hidden_size * config.num_layers + 2 * classes),
            "preprocessed features": 4 * part.size * held,
            "weights and Adam's state": 16 * weights,
        }
        if group.device == "cpu" and config.num_layers > 1:
            advice = "Lower hidden_size, spread the ranks over more hosts, or use trainer=sampled."
            require_memory(needs, advice)

    def _describe(self) -> None:
        region, config = self._training.region, self.config
        boundary, labels = region.block.num_sources - region.size, len(self._labelled[0])
        for rank, counts in enumerate(self.group.gather_json([region.size, boundary, labels])):
            log.info(
                "Rank %d trains on %d nodes and %d boundary nodes, with %d labels.", rank, *counts
            )
        if self.group.size == 1 and (config.pipeline or config.sampling_rate < 1):
            log.info("One rank has no boundary, so sampling_rate and pipeline change nothing.")


def _own_labels(part: Part, roles: np.ndarray) -> OwnLabels:
    if part.labels is None:
        return OwnLabels((), roles[:0], roles[:0])
    values = part.labels.values
    return OwnLabels(part.labels.classes, values[roles == TRAIN], values[roles == VALID])


def _refuse_vectors_of_runs(data: Graph | Path) -> None:
    if isinstance(data, Graph):
        sources = data.source_runs
    else:
        sources = PartitionFolder.open(data).source_runs
    if sources:
        raise UserError(
            f"inductive=true trains on the training nodes alone, but the vectors of the run "
            f"{sources[0].path} were learned from other nodes' edges too. Remove features=, so "
            "that the job learns its own, or set inductive=false."
        )


def _trained_weights(config: FullGraphConfig, part: Part) -> np.ndarray | None:
    """The weights of the part's arcs that training sees."""
    if part.weights is None or not config.inductive:
        return part.weights
    trains = part.roles == TRAIN
    into = np.repeat(trains[: part.size], np.diff(part.offsets))
    return np.asarray(part.weights[into & trains[part.neighbors]])

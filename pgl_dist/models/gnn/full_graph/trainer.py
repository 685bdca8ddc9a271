"""The full-graph trainer: each rank holds one part, and an epoch is one step over all of them."""

import logging
import time
from collections import Counter
from collections.abc import Generator
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from pgl_dist.devices.host import default_threads, peak_rss_mb
from pgl_dist.devices.memory import require_memory
from pgl_dist.distributed.group import Group
from pgl_dist.models.gnn.features.job import JobFeatures
from pgl_dist.models.gnn.features.prepare import part_inputs
from pgl_dist.models.gnn.full_graph.boundary import Boundary, StaleBoundary
from pgl_dist.models.gnn.full_graph.local_graph import LocalGraph
from pgl_dist.models.gnn.full_graph.part_outputs import PartOutputs
from pgl_dist.models.gnn.full_graph.region import Region, sample_boundary, whole_region
from pgl_dist.models.gnn.full_graph.targets import EdgeTargets, NodeTargets, Targets
from pgl_dist.models.gnn.keys.full_graph import FullGraphConfig, ResolvedFullGraph
from pgl_dist.models.gnn.neighbor_sum import aggregated_width
from pgl_dist.models.gnn.norms import BatchNorm
from pgl_dist.models.gnn.objective import require_supervised
from pgl_dist.models.gnn.tasks.choose import node_task
from pgl_dist.models.gnn.tasks.link import LinkPrediction, for_loaded_graph, hold_edges_out
from pgl_dist.models.gnn.tasks.pairs import PairTask
from pgl_dist.models.gnn.tasks.task import TEST, TRAIN, VALID, Scores, Task
from pgl_dist.models.gnn.trainer import GnnTrainer, fitted
from pgl_dist.partition.load import load_part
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

    def __init__(self, config: FullGraphConfig, inputs: Inputs, group: Group) -> None:
        graph = inputs.graph
        encoding = JobFeatures(config, group, inputs.folder)
        config = config.changed(**encoding.earlier_keys()).resolved(
            ResolvedFullGraph,
            **config.dependent_defaults(),
            device=group.device,
            threads=config.threads or default_threads(),
        )
        held = hold_edges_out(config, graph, group) if config.task == "link" else None
        graph = held.trained_on if held else graph
        data, part = load_part(for_loaded_graph(config) if held else config, graph, group)
        self.data = held.whole if held else data
        self._roles = labelled_roles(part, group)
        task: Task = (
            LinkPrediction(config, held, group)
            if held
            else _node_task(config, part, self._roles, group)
        )
        features = part_inputs(part, config, group, graph, encoding.supply)
        self._part, columns = replace(part, features=features), features.shape[1]
        self.config = config = fitted(config, task, _trained_weights(config, part), group)
        self._require_memory(columns, task.out_size, group)
        super().__init__(config, task, columns, encoding, inputs, group)
        self._model = self.learner.model

        group.wait()
        self._whole = whole_region(part, group)
        self._training = self._local_graph(TRAIN if config.inductive else None)
        self._targets: Targets = (
            EdgeTargets(task, part, self._whole.block, config.seed, group)
            if isinstance(task, PairTask)
            else NodeTargets(task, self._training, group)
        )
        self.sample_unit = self._targets.unit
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

    def evaluate(self) -> dict[str, Any]:
        if not self.task.can_validate:
            return {}
        self.buffers.clear()
        self.learner.share_statistics()
        scores = self._score(
            self._validation, self._validation.outputs(self._exact).final, VALID, False
        )
        self.keep_if_best(scores)
        return self.record(scores)

    def finish(self, folder: RunFolder, last: Checkpoint) -> dict[str, Any]:
        scores: dict[int, Scores] = {}
        self.buffers.clear()
        with self.learner.best():
            whole = self._local_graph(None) if self.config.inductive else self._training
            inferred = whole.outputs(self._exact)
            outputs = inferred.final
            write_run_outputs(folder, self._part, inferred.embeddings, self.group)
            if self.config.eval_every != 0:
                seen = (
                    outputs
                    if self._validation is whole
                    else self._validation.outputs(self._exact).final
                )
                scores = self._score(self._validation, seen, VALID, True)
                scores |= self._score(whole, outputs, TEST, True)
        for rank, (seconds, memory) in enumerate(
            self.group.gather_json([self._seconds, peak_rss_mb()])
        ):
            phases = "".join(f"{name} {value:.2f}s, " for name, value in seconds.items())
            log.info("Rank %d: %speak memory %.0f MB.", rank, phases, memory)
        return self.conclude(folder, scores)

    def close(self) -> None:
        self._boundary.close()

    def _step(self, step: int) -> StepReport:
        began, boundary = time.perf_counter(), self._boundary
        region = self._targets.hide(self._draw(step), step)
        drawn = time.perf_counter()
        outputs = self._training.in_training(region, boundary, step)
        loss, samples = self._targets.loss(self._model, outputs, step)
        del outputs
        loss.tensor.backward()
        boundary.finish()
        computed = time.perf_counter()
        self.learner.reduce()
        reduced = time.perf_counter()
        self.learner.update()
        return StepReport(
            1,
            loss.ratios,
            {"samples": samples, "boundary_bytes": boundary.bytes_sent},
            {
                "sample": drawn - began,
                "compute": computed - drawn - boundary.waited + time.perf_counter() - reduced,
                "exchange": boundary.waited,
                "reduce": reduced - computed,
            },
        )

    def _draw(self, step: int) -> Region:
        config, region = self.config, self._training.region
        if config.sampling_rate == 1 or self.group.size == 1:
            return region
        key = stream_key(config.seed, "boundary", step)
        # A maximum over fewer nodes has no factor that makes up for the others.
        return sample_boundary(region, config.sampling_rate, key, config.aggregator != "pool")

    @cached_property
    def _validation(self) -> LocalGraph:
        return self._local_graph(VALID) if self.config.inductive else self._training

    def _local_graph(self, last_role: int | None) -> LocalGraph:
        share = (self._part, self._roles, self._whole)
        return LocalGraph(self.config, self._model, *share, self.group, last_role)

    def _score(
        self, local_graph: LocalGraph, outputs: np.ndarray, role: int, final: bool
    ) -> dict[int, Scores]:
        return self.task.score(PartOutputs(outputs, local_graph, self.group), [role], final)

    def _require_memory(self, columns: int, classes: int, group: Group) -> None:
        config, part = self.config, self._part
        rows = int((part.roles[: part.size] == TRAIN).sum()) if config.inductive else part.size
        held = (
            aggregated_width(config, columns) if config.preprocess and config.sums_neighbors else 0
        )
        needs = {
            "activations": 4 * rows * (config.hidden_size * config.num_layers + 2 * classes),
            "preprocessed features": 4 * part.size * held,
            "weights and Adam's state": 16
            * config.hidden_size
            * (columns + config.hidden_size * max(config.num_layers - 2, 0)),
        }
        if group.device == "cpu" and config.num_layers > 1:
            require_memory(
                needs,
                "Lower hidden_size, spread the ranks over more hosts, or use trainer=sampled.",
            )

    def _describe(self) -> None:
        region, config = self._training.region, self.config
        own = [
            region.size,
            region.block.num_sources - region.size,
            int((self._roles == TRAIN).sum()),
        ]
        for rank, counts in enumerate(self.group.gather_json(own)):
            log.info(
                "Rank %d trains on %d nodes and %d boundary nodes, with %d labels.", rank, *counts
            )
        if self.group.size == 1 and (config.pipeline or config.sampling_rate < 1):
            log.info("One rank has no boundary, so sampling_rate and pipeline change nothing.")


def _node_task(config: FullGraphConfig, part: Part, roles: np.ndarray, group: Group) -> Task:
    require_supervised(part.labels is not None, sum(group.gather_json(int((roles == TRAIN).sum()))))
    assert part.labels is not None
    train, valid = (part.labels.values[roles == role] for role in (TRAIN, VALID))
    return node_task(config, part.labels.classes, train, valid, group)


def _trained_weights(config: FullGraphConfig, part: Part) -> np.ndarray | None:
    """The weights of the part's arcs that training sees."""
    if part.weights is None or not config.inductive:
        return part.weights
    trains = part.roles == TRAIN
    into = np.repeat(trains[: part.size], np.diff(part.offsets))
    return np.asarray(part.weights[into & trains[part.neighbors]])

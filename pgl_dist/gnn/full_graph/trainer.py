"""The full-graph trainer: each rank holds one part, and an epoch is one step over all of them."""

import logging
import time
from collections import Counter
from collections.abc import Generator, Mapping
from functools import cached_property
from typing import Any

import numpy as np

from pgl_dist.config.full_graph import FullGraphConfig, ResolvedFullGraph
from pgl_dist.devices.host import default_threads, peak_rss_mb
from pgl_dist.devices.memory import require_memory
from pgl_dist.devices.paddle_import import import_paddle
from pgl_dist.distributed.group import Group
from pgl_dist.gnn.full_graph.boundary import Boundary, StaleBoundary
from pgl_dist.gnn.full_graph.local_graph import TEST, TRAIN, VALID, LocalGraph
from pgl_dist.gnn.full_graph.region import Region, sample_boundary, whole_region
from pgl_dist.gnn.learner import Learner
from pgl_dist.gnn.neighbor_sum import aggregated_width
from pgl_dist.gnn.norms import BatchNorm
from pgl_dist.gnn.objective import (
    classification_loss,
    metric_name,
    require_features,
    require_supervised,
    score,
)
from pgl_dist.graph.graph import Graph
from pgl_dist.partition.load import load_part
from pgl_dist.partition.output import write_run_outputs
from pgl_dist.partition.split import labelled_roles
from pgl_dist.runs.checkpoints import Checkpoint
from pgl_dist.runs.folder import RunFolder
from pgl_dist.sampling.keys import stream_key
from pgl_dist.training.trainer import StepReport, step_ranges

log = logging.getLogger(__name__)
paddle = import_paddle()


class FullGraphTrainer:
    sample_unit = "nodes"
    steps_per_epoch = 1

    def __init__(self, config: FullGraphConfig, graph: Graph | None, group: Group) -> None:
        self.config = config = config.resolved(
            ResolvedFullGraph,
            **config.model_defaults(),
            device=group.device,
            threads=config.threads or default_threads(),
        )
        self._group = group
        self._part = part = load_part(config, graph, group)
        self.fingerprint = part.fingerprint
        columns = require_features(part.features).shape[1]
        self._roles = labelled_roles(part, group)
        self._training_nodes = sum(group.gather_json(int((self._roles == TRAIN).sum())))
        require_supervised(part.labels is not None, self._training_nodes)
        assert part.labels is not None
        self._metric = metric_name(part.labels.multi_label)
        self._require_memory(columns, len(part.labels.classes))
        self._learner = Learner(config, columns, len(part.labels.classes), group)
        self._model = self._learner.model
        self.engine = self._model.ops.engine

        group.wait()
        self._whole = whole_region(part, group)
        self._training = self._local_graph(TRAIN if config.inductive else None)
        self._rows, self._labels = self._training.labelled(TRAIN)
        self._describe()

        self._exact = self._boundary = Boundary(group, self._model.ops)
        if config.pipeline and group.size > 1:
            self._boundary = StaleBoundary(group, self._model.ops)
        for norm in self._model.norms:
            if isinstance(norm, BatchNorm):
                norm.before_reduce = self._boundary.finish
        self._seconds: Counter[str] = Counter()

    def train(self, first_step: int) -> Generator[StepReport, None, None]:
        for steps in step_ranges(self.config, 1, first_step):
            report = self._step(steps.start)
            self._seconds.update(report.seconds)
            yield report

    def evaluate(self) -> dict[str, Any]:
        if not self._part.split_sizes[VALID]:
            return {}
        scores = self._score(self._validation, self._infer(self._validation)[0], VALID)
        if scores:
            self._learner.keep_if_best(scores["valid"])
        return scores

    def state_dict(self) -> Mapping[str, np.ndarray]:
        return self._learner.state_dict()

    def load_state_dict(self, checkpoint: Checkpoint) -> None:
        self._learner.load_state_dict(checkpoint)

    def persistables(self) -> Mapping[str, str]:
        return self._learner.persistables()

    def finish(self, folder: RunFolder, last: Checkpoint) -> dict[str, Any]:
        scores: dict[str, float] = {}
        with self._learner.best():
            local_graph = self._local_graph(None) if self.config.inductive else self._training
            logits, embeddings = self._infer(local_graph)
            if self.config.eval_every != 0:
                seen = (
                    logits if self._validation is local_graph else self._infer(self._validation)[0]
                )
                scores = self._score(self._validation, seen, VALID)
                scores |= self._score(local_graph, logits, TEST)
        write_run_outputs(folder, self._part, embeddings, self._group)
        for rank, (seconds, memory) in enumerate(
            self._group.gather_json([self._seconds, peak_rss_mb()])
        ):
            phases = "".join(f"{name} {value:.2f}s, " for name, value in seconds.items())
            log.info("Rank %d: %speak memory %.0f MB.", rank, phases, memory)
        return scores

    def close(self) -> None:
        self._boundary.close()

    def _step(self, step: int) -> StepReport:
        began, boundary = time.perf_counter(), self._boundary
        region = self._draw(step)
        drawn = time.perf_counter()
        logits = self._training.run(region, boundary, step).final
        loss = classification_loss(
            self._model.ops, logits, self._labels, self._training_nodes, self._rows
        )
        del logits
        loss.tensor.backward()
        boundary.finish()
        computed = time.perf_counter()
        self._learner.reduce()
        reduced = time.perf_counter()
        self._learner.update()
        return StepReport(
            1,
            {"loss": (loss.summed, len(self._rows)), self._metric: loss.score},
            {"samples": len(self._rows), "boundary_bytes": boundary.bytes_sent},
            {
                "sample": drawn - began,
                "compute": computed - drawn - boundary.waited + time.perf_counter() - reduced,
                "exchange": boundary.waited,
                "reduce": reduced - computed,
            },
        )

    def _draw(self, step: int) -> Region:
        config, region = self.config, self._training.region
        if config.sampling_rate == 1 or self._group.size == 1:
            return region
        key = stream_key(config.seed, "boundary", step)
        # A maximum over fewer nodes has no factor that makes up for the others.
        return sample_boundary(region, config.sampling_rate, key, config.aggregator != "pool")

    @cached_property
    def _validation(self) -> LocalGraph:
        return self._local_graph(VALID) if self.config.inductive else self._training

    def _local_graph(self, last_role: int | None) -> LocalGraph:
        share = (self._part, self._roles, self._whole)
        return LocalGraph(self.config, self._model, *share, self._group, last_role)

    def _infer(self, local_graph: LocalGraph) -> list[np.ndarray]:
        """The logits and the embeddings of this rank's nodes, with the whole boundary."""
        with paddle.no_grad():
            outputs = local_graph.run(local_graph.region, self._exact)
        return [self._model.ops.array(out) for out in (outputs.final, outputs.embeddings)]

    def _score(self, local_graph: LocalGraph, logits: np.ndarray, role: int) -> dict[str, float]:
        """Empty if no rank has a labelled node of this role."""
        rows, labels = local_graph.labelled(role)
        sums = np.array([*score(logits[rows], labels), len(rows)], np.float64)
        self._group.all_reduce(sums)
        name = "valid" if role == VALID else "test"
        return {name: float(sums[0] / max(sums[1], 1))} if sums[2] else {}

    def _require_memory(self, columns: int, classes: int) -> None:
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
        if self._group.device == "cpu" and config.num_layers > 1:
            require_memory(
                needs,
                "Lower hidden_size, spread the ranks over more hosts, or use trainer=sampled.",
            )

    def _describe(self) -> None:
        region, config = self._training.region, self.config
        own = [region.size, region.block.num_sources - region.size, len(self._rows)]
        for rank, counts in enumerate(self._group.gather_json(own)):
            log.info(
                "Rank %d trains on %d nodes and %d boundary nodes, with %d labels.", rank, *counts
            )
        if self._group.size == 1 and (config.pipeline or config.sampling_rate < 1):
            log.info("One rank has no boundary, so sampling_rate and pipeline change nothing.")

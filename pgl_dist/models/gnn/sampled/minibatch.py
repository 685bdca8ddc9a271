"""Training on sampled neighbourhoods, for any task."""

import time
from collections.abc import Generator
from contextlib import closing
from typing import Any

import numpy as np

from pgl_dist.devices.paddle_import import import_paddle
from pgl_dist.distributed.group import Group
from pgl_dist.models.gnn.features.job import JobFeatures
from pgl_dist.models.gnn.inference import Inference
from pgl_dist.models.gnn.keys.sampled import ResolvedSampling
from pgl_dist.models.gnn.layouts.layout import Layout, WritableStore
from pgl_dist.models.gnn.network import Outputs
from pgl_dist.models.gnn.sampled.batches import BatchMaker
from pgl_dist.models.gnn.sampled.feed import Feed, LoadedBatch
from pgl_dist.models.gnn.sampled.table_outputs import TableOutputs
from pgl_dist.models.gnn.tasks.pairs import PairTask
from pgl_dist.models.gnn.tasks.task import TEST, VALID, Scores, Task
from pgl_dist.models.gnn.trainer import GnnTrainer, fitted
from pgl_dist.runs.checkpoints import Checkpoint
from pgl_dist.runs.folder import RunFolder
from pgl_dist.sampling.steps import StepPlan
from pgl_dist.training.trainer import Inputs, StepReport


class MinibatchTrainer(GnnTrainer):
    config: ResolvedSampling

    def __init__(
        self,
        config: ResolvedSampling,
        layout: Layout,
        task: Task,
        features: JobFeatures,
        inputs: Inputs,
        group: Group,
    ) -> None:
        self.config = config = fitted(config, task, layout.own_weights, group)
        super().__init__(config, task, layout.features.width, features, inputs, group)
        self.layout = layout
        pair_sampler = task.sampler if isinstance(task, PairTask) else None
        self.sample_unit = "arcs" if pair_sampler else "nodes"
        items = layout.num_arcs if pair_sampler else layout.num_train
        plan = StepPlan(items, config.batch_size, config.seed)
        self.steps_per_epoch = plan.steps_per_epoch
        self._inference = Inference(layout, group, config.threads)
        self._make = BatchMaker(layout, plan, config.sampled_fan_out, group, pair_sampler)
        self.feed = Feed(config, layout, self._make, group)
        self._final: Outputs[WritableStore] | None = None  # kept while the model is its best
        group.wait()
        if config.cache == "auto" and group.device == "gpu":
            self.trial_step()
        if config.cache is not None:
            self.feed.fill_cache(config.cache, self.steps_per_epoch)
            group.wait()

    def train(self, first_step: int) -> Generator[StepReport, None, None]:
        steps = range(first_step, self.config.epoch * self.steps_per_epoch)
        with closing(self.feed.stream(steps)) as stream:
            for step in steps:
                self._final = None
                yield self._step(step, next(stream))

    def evaluate(self) -> dict[str, Any]:
        if self.task.metric is None:
            return {}
        self.buffers.clear()
        self.learner.share_statistics()
        outputs = self._inference.run(self.learner.model)
        scores = self._score(outputs, final=False)
        if self.keep_if_best(scores):
            self._final = outputs
        return self.record(scores)

    def finish(self, folder: RunFolder, last: Checkpoint) -> dict[str, Any]:
        self.buffers.clear()
        with self.learner.best():
            outputs = self._final or self._inference.run(self.learner.model)
        self.layout.write_outputs(folder, outputs.embeddings)
        scored = self.config.eval_every != 0
        return self.conclude(folder, self._score(outputs, final=True) if scored else {})

    def trial_step(self) -> None:
        """Takes the memory of a step, and leaves the model as it was."""
        model = self.learner.model
        buffers = [(t, t.clone()) for t in model.tensors().values() if t.stop_gradient]
        self._gradients(0, self.feed.load(map(self._make, [0])), _Phases({}, synchronize=False))
        model.clear_gradients()
        for buffer, saved in buffers:
            buffer.set_value(saved)

    def _step(self, step: int, loaded: LoadedBatch) -> StepReport:
        synchronize = self.config.profile and self.group.device == "gpu"
        phases = _Phases(loaded.seconds, synchronize=synchronize)
        with self.buffers.lending():
            ratios = self._gradients(step, loaded, phases)
        self.learner.reduce()
        phases.end("reduce")
        self.learner.update()
        phases.end("update")
        batch, rows = loaded.batch, len(loaded.batch.rows)
        samples = len(batch.pairs.sources if batch.pairs else batch.seeds)
        if self.config.cache is not None:
            # A rank's own part is never cached, and reading it is no miss.
            cacheable = self.layout.count_cacheable(loaded.batch.rows)
            ratios["cache_miss_rate"] = (loaded.misses - (rows - cacheable), cacheable)
        return StepReport(1, ratios, {"samples": samples, "input_rows": rows}, phases.seconds)

    def _gradients(
        self, step: int, loaded: LoadedBatch, phases: "_Phases"
    ) -> dict[str, tuple[float, float]]:
        """The forward and the backward pass. Returns the loss's ratios."""
        batch, model = loaded.batch, self.learner.model
        # Batch norm sums its statistics over the ranks, so then even an idle one must take part.
        if not len(batch.seeds) and not (self.config.built_in and self.config.norm == "batch"):
            return dict.fromkeys(self.task.ratio_names, (0, 0))
        inputs = self.feed.inputs(loaded)
        x = model.ops.tensor(inputs) if isinstance(inputs, np.ndarray) else inputs
        phases.end("copy")
        outputs = model.in_training(loaded.blocks, x, step, loaded.rows)
        targets = batch.pairs or self.layout.labels(batch.seeds)
        loss = self.task.loss(model, outputs, targets, batch.size)
        phases.end("forward")
        loss.tensor.backward()
        phases.end("backward")
        return loss.ratios

    def _score(self, outputs: Outputs[WritableStore], final: bool) -> dict[int, Scores]:
        table = TableOutputs(outputs.final, self.layout, self.group)
        return self.task.score(table, (VALID, TEST), final)


class _Phases:
    """Times the parts of a step.

    A GPU runs behind its host, so a kernel's time falls to whichever phase next waits for it.
    `synchronize` waits at the end of each phase, which makes the times true and the step slower.
    """

    def __init__(self, so_far: dict[str, float], *, synchronize: bool) -> None:
        names = ("sample", "copy", "forward", "backward", "reduce", "update")
        self.seconds = {**dict.fromkeys(names, 0.0), **so_far}
        self._synchronize, self._since = synchronize, time.perf_counter()

    def end(self, name: str) -> None:
        if self._synchronize:
            import_paddle().device.synchronize()
        now = time.perf_counter()
        self.seconds[name] += now - self._since
        self._since = now

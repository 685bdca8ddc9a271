"""What the supervised and the unsupervised trainer share: all but the loss and the scores."""

import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Mapping
from contextlib import closing
from dataclasses import dataclass
from typing import Any

import numpy as np

from pgl_dist.config.sampled import ResolvedSampling
from pgl_dist.devices.paddle_import import import_paddle
from pgl_dist.distributed.group import Group
from pgl_dist.gnn.inference import Inference, read_runs
from pgl_dist.gnn.layouts.layout import Layout, WritableStore
from pgl_dist.gnn.learner import Learner
from pgl_dist.gnn.objective import score
from pgl_dist.gnn.sampled.batches import Batch, BatchMaker
from pgl_dist.gnn.sampled.feed import Feed, Loaded
from pgl_dist.runs.checkpoints import Checkpoint
from pgl_dist.runs.folder import RunFolder
from pgl_dist.sampling.edge_batches import PairSampler
from pgl_dist.sampling.steps import StepPlan
from pgl_dist.training.trainer import StepReport


@dataclass(frozen=True)
class Outcome:
    """The loss of one rank's share of a batch."""

    backward: Callable[[], None]  # of this share's part in the mean over all ranks
    ratios: dict[str, tuple[float, float]]
    samples: int


class MinibatchTrainer(ABC):
    sample_unit: str
    ratio_names: tuple[str, ...]  # of an Outcome

    def __init__(
        self,
        config: ResolvedSampling,
        layout: Layout,
        group: Group,
        out_size: int,
        pair_sampler: PairSampler | None = None,
    ) -> None:
        self.config = config
        self.layout, self.group, self.fingerprint = layout, group, layout.fingerprint
        items = layout.num_arcs if pair_sampler else layout.num_train
        plan = StepPlan(items, config.batch_size, config.seed)
        self.steps_per_epoch = plan.steps_per_epoch
        self.learner = Learner(config, layout.features.width, out_size, group)
        self.engine = self.learner.model.ops.engine
        self._inference = Inference(layout, group, config.threads)
        self._make = BatchMaker(layout, plan, config.sampled_fan_out, group, pair_sampler)
        self.feed = Feed(config, layout, self._make, group)
        self._final: tuple[WritableStore, dict[str, float]] | None = (
            None  # if the model is its best
        )
        group.wait()
        if config.cache == "auto" and group.device == "gpu":
            self.trial_step()
        if config.cache is not None:
            self.feed.fill_cache(config.cache, self.steps_per_epoch)
            group.wait()

    @abstractmethod
    def outcome(self, outputs: Any, batch: Batch) -> Outcome: ...

    @abstractmethod
    def scores(self, outputs: WritableStore) -> dict[str, float]:
        """`valid` and `test`, where they have nodes, from the last layer. Alike on all ranks."""

    def train(self, first_step: int) -> Generator[StepReport, None, None]:
        steps = range(first_step, self.config.epoch * self.steps_per_epoch)
        with closing(self.feed.stream(steps)) as stream:
            for step in steps:
                self._final = None
                yield self._step(step, next(stream))

    def evaluate(self) -> dict[str, Any]:
        if not self.layout.num_train:
            return {}
        embeddings, scores = self._infer(scored=True)
        if "valid" not in scores or self.learner.keep_if_best(scores["valid"]):
            self._final = embeddings, scores
        return scores

    def state_dict(self) -> Mapping[str, np.ndarray]:
        return self.learner.state_dict()

    def load_state_dict(self, checkpoint: Checkpoint) -> None:
        self.learner.load_state_dict(checkpoint)

    def persistables(self) -> Mapping[str, str]:
        return self.learner.persistables()

    def finish(self, folder: RunFolder, last: Checkpoint) -> dict[str, Any]:
        scored = self.config.eval_every != 0 and self.layout.num_train > 0
        with self.learner.best():
            embeddings, scores = self._final or self._infer(scored=scored)
        self.layout.write_outputs(folder, embeddings)
        return scores

    def close(self) -> None:  # noqa: B027
        """The samplers end with `train`."""

    def split_scores(
        self, outputs: WritableStore, to_logits: Callable[[np.ndarray], np.ndarray]
    ) -> dict[str, float]:
        split, scores = self.layout.own_split, {}
        for name, rows in (("valid", split.valid), ("test", split.test)):
            sums = np.zeros(3)  # hits, their count, and nodes
            for run in read_runs(outputs, len(rows), self.group):
                logits = to_logits(outputs.read(rows[run]))
                sums += (*score(logits, self.layout.labels(rows[run])), len(logits))
            hits, count, nodes = np.sum(self.group.gather_json(sums.tolist()), axis=0)
            if nodes:
                scores[name] = round(float(hits / max(count, 1)), 6)
        return scores

    def trial_step(self) -> None:
        """Takes the memory of a step, and leaves the model as it was."""
        model = self.learner.model
        buffers = [(buffer, buffer.clone()) for buffer in model.buffers()]
        self._gradients(0, self.feed.load(map(self._make, [0])), _Phases({}, synchronize=False))
        model.clear_gradients()
        for buffer, saved in buffers:
            buffer.set_value(saved)

    def _step(self, step: int, loaded: Loaded) -> StepReport:
        synchronize = self.config.profile and self.group.device == "gpu"
        phases = _Phases(loaded.seconds, synchronize=synchronize)
        outcome = self._gradients(step, loaded, phases)
        self.learner.reduce()
        phases.end("reduce")
        self.learner.update()
        phases.end("update")
        ratios, rows = dict(outcome.ratios), len(loaded.batch.rows)
        if self.config.cache is not None:
            # A rank's own part is never cached, and reading it is no miss.
            cacheable = self.layout.count_cacheable(loaded.batch.rows)
            ratios["cache_miss_rate"] = (loaded.misses - (rows - cacheable), cacheable)
        return StepReport(
            1, ratios, {"samples": outcome.samples, "input_rows": rows}, phases.seconds
        )

    def _gradients(self, step: int, loaded: Loaded, phases: "_Phases") -> Outcome:
        # Batch norm sums its statistics over the ranks, so then even an idle one must take part.
        if not len(loaded.batch.seeds) and self.config.norm != "batch":
            return Outcome(lambda: None, dict.fromkeys(self.ratio_names, (0, 0)), 0)
        model, inputs = self.learner.model, self.feed.inputs(loaded)
        x = model.ops.tensor(inputs) if isinstance(inputs, np.ndarray) else inputs
        phases.end("copy")
        outcome = self.outcome(model(x, loaded.blocks, step=step, rows=loaded.rows), loaded.batch)
        phases.end("forward")
        outcome.backward()
        phases.end("backward")
        return outcome

    def _infer(self, *, scored: bool) -> tuple[WritableStore, dict[str, float]]:
        outputs = self._inference.run(self.learner.model)
        return outputs.embeddings, self.scores(outputs.final) if scored else {}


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

"""Training on sampled neighbourhoods, for any task."""

import logging
from collections.abc import Generator, Iterator
from contextlib import closing
from typing import Any

import numpy as np

from pgl_dist.devices.host import default_threads
from pgl_dist.devices.memory import require_memory
from pgl_dist.devices.paddle_runtime import use_paddle
from pgl_dist.distributed.agreement import require_same_data
from pgl_dist.distributed.group import Group
from pgl_dist.errors import UserError
from pgl_dist.graph.store import fingerprint
from pgl_dist.models.gnn.features.job import JobFeatures
from pgl_dist.models.gnn.inference import Inference, read_runs
from pgl_dist.models.gnn.job_data import JobData, load_parted, load_whole
from pgl_dist.models.gnn.keys import ResolvedSampled, SampledConfig
from pgl_dist.models.gnn.layouts import ClosureLayout, DistributedLayout, Layout, ReplicatedLayout
from pgl_dist.models.gnn.network import Outputs
from pgl_dist.models.gnn.sampled.batches import BatchMaker
from pgl_dist.models.gnn.sampled.device import DeviceSampler
from pgl_dist.models.gnn.sampled.feed import Feed, LoadedBatch
from pgl_dist.models.gnn.tasks.choose import choose_task
from pgl_dist.models.gnn.tasks.link import PairTask
from pgl_dist.models.gnn.tasks.task import TEST, VALID, LabelledNodes, OwnLabels, Scores
from pgl_dist.models.gnn.trainer import GnnTrainer, Phases, job_keys
from pgl_dist.partition.greedy import closure
from pgl_dist.partition.load import load_closures
from pgl_dist.partition.split import labelled_roles, with_labelled_split
from pgl_dist.runs.checkpoints import Checkpoint
from pgl_dist.runs.folder import RunFolder
from pgl_dist.sampling.steps import StepPlan
from pgl_dist.storage.chunks import Rows
from pgl_dist.training.trainer import Inputs, StepReport

log = logging.getLogger(__name__)

_PHASES = ("sample", "copy", "forward", "backward", "reduce", "update")


class SampledTrainer(GnnTrainer):
    config: ResolvedSampled

    def __init__(self, keys: SampledConfig, inputs: Inputs, group: Group) -> None:
        self.config = job_keys(_with_defaults(keys, group), ResolvedSampled, inputs, group)
        features = JobFeatures(self.config, group, inputs.folder)
        data, layout = make_layout(self.config, features, inputs, group)
        labels = _own_labels(layout)
        task, scoring = choose_task(self.config, data.held, labels, layout.in_degree, group)
        in_size, weights = layout.features.shape[1], layout.own_weights
        super().__init__(data, features, task, scoring, in_size, weights, inputs, group)
        config, self.layout = self.config, layout

        pair_sampler = task.sampler if isinstance(task, PairTask) else None
        items = layout.num_arcs if pair_sampler else layout.num_train
        if pair_sampler:
            arcs = min(config.batch_size, items) // group.size
            needs = {"a batch's pairs": 12 * arcs * config.neg_num}
            require_memory(needs, "Lower neg_num or batch_size.")
        plan = StepPlan(items, config.batch_size, config.seed)
        self.steps_per_epoch = plan.steps_per_epoch
        self._inference = Inference(layout, group, config.threads)
        self._make = BatchMaker(layout, plan, config.sampled_fan_out, group, pair_sampler)
        self.feed = Feed(config, layout, self._make, group)
        self._final: Outputs[Rows] | None = None  # kept while the model is its best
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
        if self.scoring.metric is None:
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
        self._gradients(0, self.feed.load(map(self._make, [0])), Phases(_PHASES))
        model.clear_gradients()
        for buffer, saved in buffers:
            buffer.set_value(saved)

    def _step(self, step: int, loaded: LoadedBatch) -> StepReport:
        synchronize = self.config.profile and self.group.device == "gpu"
        phases = Phases(_PHASES, synchronize=synchronize)
        phases.seconds |= loaded.seconds
        with self.buffers.lending():
            ratios = self._gradients(step, loaded, phases)
        self.learner.reduce()
        phases.end("reduce")
        self.learner.update()
        phases.end("update")
        batch, rows = loaded.batch, len(loaded.batch.rows)
        samples = len(batch.pairs.sources if batch.pairs else batch.seeds)
        if self.config.cache is not None:
            ratios["cache_miss_rate"] = loaded.misses
        return StepReport(1, ratios, {"samples": samples, "input_rows": rows}, phases.seconds)

    def _gradients(
        self, step: int, loaded: LoadedBatch, phases: Phases
    ) -> dict[str, tuple[float, float]]:
        """The forward and the backward pass. Returns the loss's ratios."""
        batch, model = loaded.batch, self.learner.model
        # Batch norm sums its statistics over the ranks, so then even an idle one must take part.
        if not len(batch.seeds) and not (self.config.built_in and self.config.norm == "batch"):
            return dict.fromkeys(self.task.ratio_names, (0, 0))
        x = self.feed.inputs(loaded)
        x = model.ops.tensor(x) if isinstance(x, np.ndarray) else x
        phases.end("copy")
        outputs = model.in_training(loaded.blocks, x, step, loaded.rows)
        if isinstance(self.task, PairTask):
            assert batch.pairs
            loss = self.task.loss(model, outputs, batch.pairs, batch.size)
        else:
            loss = self.task.loss(model, outputs, self.layout.labels(batch.seeds), batch.size)
        phases.end("forward")
        loss.tensor.backward()
        phases.end("backward")
        return loss.ratios

    def _score(self, outputs: Outputs[Rows], final: bool) -> dict[int, Scores]:
        evaluated = _Evaluated(outputs.final, self.layout, self.group)
        return self.scoring.score(evaluated, (VALID, TEST), final)


def _with_defaults(config: SampledConfig, group: Group) -> SampledConfig:
    """Also refuses what the device lacks."""
    for name in ("graph_device", "data_device"):
        where = getattr(config, name)
        if where != "cpu" and group.device != "gpu":
            raise UserError(f"{name}={where} needs a GPU, and this job has none. Set {name}=cpu.")
    if config.preprocess and len(config.fan_out or ()) == config.graph_layers:
        log.info("preprocess takes all neighbours in the first layer, whatever fan_out says.")
    # Distributed sampling cannot overlap the step, so it takes all of the step's threads.
    threads = config.threads or default_threads()
    workers = threads if config.layout == "distributed" else max(1, threads // 2)
    return config.changed(
        fan_out=config.fan_out or config.sampled_fan_out,
        sample_workers=config.sample_workers or workers,
        cache_policy=config.cache_policy or (None if config.cache is None else "degree"),
    )


def _own_labels(layout: Layout) -> OwnLabels:
    train, valid, _ = layout.own_split
    if not layout.classes:
        return OwnLabels((), train, valid)  # both are empty
    return OwnLabels(layout.classes, layout.labels(train), layout.labels(valid))


class _Evaluated:
    """An `EvaluatedModel` whose outputs are where the layout keeps them."""

    def __init__(self, outputs: Rows, layout: Layout, group: Group) -> None:
        self._outputs, self._layout, self._group = outputs, layout, group

    def labelled(self, role: int) -> Iterator[LabelledNodes]:
        rows = self._layout.own_split[role]
        for run in read_runs(self._outputs, len(rows), self._group) or [slice(0)]:
            some = rows[run]
            yield LabelledNodes(some, self._outputs.read(some), self._layout.labels(some))

    def on_first(self) -> np.ndarray:
        rows = np.arange(0 if self._group.rank else self._layout.num_nodes, dtype=np.int32)
        whole = np.empty((len(rows), self._outputs.shape[1]), np.float32)
        for run in read_runs(self._outputs, len(rows), self._group):
            whole[run] = self._outputs.read(rows[run])
        return whole


def make_layout(
    config: ResolvedSampled, features: JobFeatures, inputs: Inputs, group: Group
) -> tuple[JobData, Layout]:
    """From the job's keys to its data, laid out over the ranks."""
    hops = len(config.sampled_fan_out)
    if config.layout == "distributed":
        data, part = load_parted(config, inputs, group, hops, "edges")
        roles = labelled_roles(part, group, data.seen_labels)
        rows = features.part_inputs(part, data.graph)
        return data, DistributedLayout(part, rows, roles, group, config.sample_workers)

    owners = None
    if config.layout == "closure":
        loaded, owners = group.first_on_each_host(
            lambda: load_closures(config, inputs.graph, group.size, hops)
        )
        data = JobData(loaded, inputs.seen(config, loaded))
    else:
        data = load_whole(config, inputs, group)
    assert data.graph is not None
    require_same_data(group, fingerprint(data.graph))
    graph = with_labelled_split(features.encoded_graph(data.graph), data.seen_labels)
    log.info("%s", graph)
    threads = 1 if config.remote_sample else config.sample_workers
    if owners is None:
        layout = ReplicatedLayout(graph, group, threads)
    else:
        assigned = data.graph.split.train if data.graph.split else graph.nodes
        train = graph.split.train if graph.split else assigned  # those that have a label
        owners = owners[np.searchsorted(assigned, train)]
        reached = closure(graph, train[owners == group.rank], hops)
        sizes = ", ".join(f"{size:,}" for size in group.gather_json(len(reached)))
        log.info("The closures hold %s nodes.", sizes)
        layout = ClosureLayout(graph, group, threads, owners, reached)
    if config.graph_device != "cpu":
        use_paddle(group.device)  # an earlier job in this process may have left another device
        layout.sampler = DeviceSampler(layout.whole, config.graph_device)
    return data, layout

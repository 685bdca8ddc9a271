"""The two trainers that sample neighbourhoods. They differ in their tasks alone."""

from pathlib import Path

from pgl_dist.devices.memory import require_memory
from pgl_dist.distributed.group import Group
from pgl_dist.errors import UserError
from pgl_dist.graph.graph import Graph
from pgl_dist.models.gnn.features.job import JobFeatures
from pgl_dist.models.gnn.features.prepare import FeatureSupply
from pgl_dist.models.gnn.keys.sampled import (
    ResolvedSampled,
    ResolvedSampling,
    SamplingKeys,
)
from pgl_dist.models.gnn.keys.unsupervised import ResolvedUnsupervised, UnsupervisedConfig
from pgl_dist.models.gnn.layouts.layout import Layout
from pgl_dist.models.gnn.objective import require_supervised
from pgl_dist.models.gnn.sampled.minibatch import MinibatchTrainer
from pgl_dist.models.gnn.sampled.prepare import make_layout, resolve
from pgl_dist.models.gnn.tasks.choose import node_task
from pgl_dist.models.gnn.tasks.link import LinkPrediction, for_loaded_graph, hold_edges_out
from pgl_dist.models.gnn.tasks.node_task import NodeTask
from pgl_dist.models.gnn.tasks.pairs import PairTask
from pgl_dist.models.gnn.tasks.probe import ProbedPairTask
from pgl_dist.models.gnn.tasks.task import Task
from pgl_dist.sampling.edge_batches import PairSampler
from pgl_dist.training.trainer import Inputs


class SampledTrainer(MinibatchTrainer):
    resolved_keys: type[ResolvedSampling] = ResolvedSampled

    def __init__(self, keys: SamplingKeys, inputs: Inputs, group: Group) -> None:
        features = JobFeatures(keys, group, inputs.folder)
        config = resolve(keys.changed(**features.earlier_keys()), self.resolved_keys, group)
        self.data, layout, task = _prepare(config, inputs.graph, features.supply, group)
        super().__init__(config, layout, task, features, inputs, group)


class UnsupervisedTrainer(SampledTrainer):
    """Learns from the edges. Labels, if there are any, only score the embeddings."""

    resolved_keys = ResolvedUnsupervised


def _prepare(
    config: ResolvedSampling, graph: Graph | None, supply: FeatureSupply, group: Group
) -> tuple[Graph | Path, Layout, Task]:
    """The data as it was loaded, its layout over the ranks, and the task."""
    data: Graph | Path
    if config.task == "link":
        held = hold_edges_out(config, graph, group)
        _, layout = make_layout(for_loaded_graph(config), held.trained_on, supply, group)
        data = held.whole
        task: Task = LinkPrediction(config, held, group)
    else:
        data, layout = make_layout(config, graph, supply, group)
        if isinstance(config, UnsupervisedConfig):
            task = _unsupervised_task(config, layout, group)
        else:
            task = _node_task(config, layout, group)
    if config.learns_from_edges:
        arcs = min(config.batch_size, layout.num_arcs) // group.size
        needs = {"a batch's pairs": 12 * arcs * config.neg_num}
        require_memory(needs, "Lower neg_num or batch_size.")
    return data, layout, task


def _unsupervised_task(config: UnsupervisedConfig, layout: Layout, group: Group) -> Task:
    if not layout.num_arcs:
        raise UserError("The graph has no edges to learn from. Check dataset=.")
    sampler = PairSampler(layout.in_degree, config.neg_num, config.neg_share)
    if layout.num_train:
        return ProbedPairTask(config, sampler, _node_task(config, layout, group))
    if config.metric not in (None, "auto") or config.class_weight:
        raise UserError("metric and class_weight need labels. Remove them, or set labels=.")
    return PairTask(config.hidden_size, sampler)


def _node_task(config: SamplingKeys, layout: Layout, group: Group) -> NodeTask:
    require_supervised(bool(layout.classes), layout.num_train)
    train, valid = layout.labels(layout.own_split.train), layout.labels(layout.own_split.valid)
    return node_task(config, layout.classes, train, valid, group)

"""The two trainers that sample neighbourhoods. They differ in their tasks alone."""

from pgl_dist.config.sampled import ResolvedSampled, ResolvedSampling, SampledConfig
from pgl_dist.config.unsupervised import ResolvedUnsupervised, UnsupervisedConfig
from pgl_dist.devices.memory import require_memory
from pgl_dist.distributed.group import Group
from pgl_dist.errors import UserError
from pgl_dist.gnn.layouts.layout import Layout
from pgl_dist.gnn.objective import require_supervised
from pgl_dist.gnn.sampled.minibatch import MinibatchTrainer
from pgl_dist.gnn.sampled.prepare import make_layout, resolve
from pgl_dist.gnn.tasks.choose import node_task
from pgl_dist.gnn.tasks.node_task import NodeTask
from pgl_dist.gnn.tasks.pairs import PairTask
from pgl_dist.gnn.tasks.probe import ProbedPairTask
from pgl_dist.graph.graph import Graph
from pgl_dist.sampling.edge_batches import PairSampler


class SampledTrainer(MinibatchTrainer):
    def __init__(self, config: SampledConfig, graph: Graph | None, group: Group) -> None:
        config = resolve(config, ResolvedSampled, group)
        layout = make_layout(config, graph, group)
        super().__init__(config, layout, _node_task(config, layout, group), group)


class UnsupervisedTrainer(MinibatchTrainer):
    """Learns from the edges. Labels, if there are any, only score the embeddings."""

    def __init__(self, config: UnsupervisedConfig, graph: Graph | None, group: Group) -> None:
        config = resolve(config, ResolvedUnsupervised, group)
        layout = make_layout(config, graph, group)
        if not layout.num_arcs:
            raise UserError("The graph has no edges to learn from. Check dataset=.")
        arcs = min(config.batch_size, layout.num_arcs) // group.size
        require_memory(
            {"a batch's pairs": 12 * arcs * config.neg_num}, "Lower neg_num or batch_size."
        )
        sampler = PairSampler(layout.in_degree, config.neg_num, config.neg_share)
        task = PairTask(config.hidden_size, sampler)
        if layout.num_train:
            task = ProbedPairTask(config, sampler, _node_task(config, layout, group))
        elif config.metric not in (None, "auto") or config.class_weight:
            raise UserError("metric and class_weight need labels. Remove them, or set labels=.")
        super().__init__(config, layout, task, group)


def _node_task(config: ResolvedSampling, layout: Layout, group: Group) -> NodeTask:
    require_supervised(bool(layout.classes), layout.num_train)
    train, valid = layout.labels(layout.own_split.train), layout.labels(layout.own_split.valid)
    return node_task(config, layout.classes, train, valid, group)

"""The unsupervised trainer: the two ends of an edge should score higher than a random pair."""

from typing import Any

import numpy as np

from pgl_dist._native.neighbors import pair_loss
from pgl_dist.config.unsupervised import ResolvedUnsupervised, UnsupervisedConfig
from pgl_dist.devices.memory import require_memory
from pgl_dist.devices.paddle_import import import_paddle
from pgl_dist.distributed.group import Group
from pgl_dist.errors import UserError
from pgl_dist.gnn.inference import read_runs
from pgl_dist.gnn.layouts.layout import WritableStore
from pgl_dist.gnn.sampled.batches import Batch
from pgl_dist.gnn.sampled.minibatch import MinibatchTrainer, Outcome
from pgl_dist.gnn.sampled.prepare import make_layout, resolve
from pgl_dist.gnn.sampled.probe import LinearProbe
from pgl_dist.graph.graph import Graph
from pgl_dist.sampling.edge_batches import Pairs, PairSampler


class UnsupervisedTrainer(MinibatchTrainer):
    sample_unit = "arcs"
    ratio_names = ("loss", "pair_accuracy")

    def __init__(self, config: UnsupervisedConfig, graph: Graph | None, group: Group) -> None:
        config = resolve(config, ResolvedUnsupervised, group)
        layout = make_layout(config, graph, group)
        if not layout.num_arcs:
            raise UserError("The graph has no edges to learn from. Check dataset=.")
        arcs = min(config.batch_size, layout.num_arcs) // group.size
        needs = {"a batch's pairs": 12 * arcs * config.neg_num}
        require_memory(needs, "Lower neg_num or batch_size.")
        pair_sampler = PairSampler(layout.in_degree, config.neg_num, config.neg_share)
        super().__init__(config, layout, group, config.hidden_size, pair_sampler)

    def outcome(self, outputs: Any, batch: Batch) -> Outcome:
        pairs, ops, paddle = batch.pairs, self.learner.model.ops, import_paddle()
        assert pairs
        scale = 1 / (batch.size * pairs.others.shape[1])
        if self.engine == "native" or not len(pairs.rows):
            loss, hits, array = pair_loss(ops.array(outputs), pairs.sources, pairs.others, scale)
            root, gradient = outputs, ops.tensor(array)
        else:
            root, hits = paddle_pair_loss(outputs, pairs)
            loss, gradient = float(root), paddle.full_like(root, scale)
        count = float(pairs.others.size)
        ratios = dict(zip(self.ratio_names, [(loss, count), (hits, count)], strict=True))
        return Outcome(lambda: root.backward(gradient), ratios, len(pairs.sources))

    def scores(self, outputs: WritableStore) -> dict[str, float]:
        layout, group = self.layout, self.group
        split = layout.own_split
        probe = LinearProbe(len(layout.classes), layout.multi_label, group)
        runs = read_runs(outputs, len(split.train), group)
        vectors = np.concatenate([outputs.read(split.train[run]) for run in runs])
        probe.fit(split.train, vectors, layout.labels(split.train))
        return self.split_scores(outputs, probe.logits)


def paddle_pair_loss(outputs: Any, pairs: Pairs) -> tuple[Any, float]:
    """The summed loss as a tensor, and the number of pairs on the right side of zero."""
    paddle = import_paddle()
    sources = paddle.gather(outputs, paddle.to_tensor(pairs.sources)).unsqueeze(1)
    others = paddle.gather(outputs, paddle.to_tensor(pairs.others.ravel()))
    scores = (sources * others.reshape([*pairs.others.shape, -1])).sum(axis=2)
    signs = np.where(np.arange(pairs.others.shape[1]), -1, 1).astype(np.float32)
    margins = scores * paddle.to_tensor(signs)
    return paddle.nn.functional.softplus(-margins).sum(), float((margins > 0).astype("int64").sum())

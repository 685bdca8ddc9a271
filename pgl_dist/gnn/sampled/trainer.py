"""The supervised trainer: batches of training nodes, on sampled neighbourhoods."""

from typing import Any

from pgl_dist.config.sampled import ResolvedSampled, SamplingKeys
from pgl_dist.distributed.group import Group
from pgl_dist.gnn.layouts.layout import WritableStore
from pgl_dist.gnn.objective import classification_loss, metric_name, require_supervised
from pgl_dist.gnn.sampled.batches import Batch
from pgl_dist.gnn.sampled.minibatch import MinibatchTrainer, Outcome
from pgl_dist.gnn.sampled.prepare import make_layout, resolve
from pgl_dist.graph.graph import Graph


class SampledTrainer(MinibatchTrainer):
    sample_unit = "nodes"

    def __init__(self, config: SamplingKeys, graph: Graph | None, group: Group) -> None:
        config = resolve(config, ResolvedSampled, group)
        layout = make_layout(config, graph, group)
        require_supervised(bool(layout.classes), layout.num_train)
        self.ratio_names = ("loss", metric_name(layout.multi_label))
        super().__init__(config, layout, group, len(layout.classes))

    def outcome(self, outputs: Any, batch: Batch) -> Outcome:
        labels = self.layout.labels(batch.seeds)
        loss = classification_loss(self.learner.model.ops, outputs, labels, batch.size)
        ratios = dict(zip(self.ratio_names, [(loss.summed, len(labels)), loss.score], strict=True))
        return Outcome(loss.tensor.backward, ratios, len(labels))

    def scores(self, outputs: WritableStore) -> dict[str, float]:
        return self.split_scores(outputs, lambda logits: logits)

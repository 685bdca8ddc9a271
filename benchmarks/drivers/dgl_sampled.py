"""Sampled and unsupervised GraphSAGE in DGL."""

from types import SimpleNamespace
from typing import Any

import dgl
import torch
from torch.nn import functional

from benchmarks.drivers.sampled import Batch, Tool, main


class Dgl(Tool):
    def __init__(self, job: SimpleNamespace, data: SimpleNamespace) -> None:
        super().__init__(job, data)
        dgl.utils.set_num_threads(job.threads)
        self.graph = dgl.graph((data.sources, data.targets), num_nodes=len(data.features))
        self.graph.create_formats_()
        self.supervised = job.trainer == "sampled"

    def seed(self, seed: int) -> None:
        super().seed(seed)
        dgl.seed(seed)

    def layer(self, in_size: int, out_size: int) -> Any:
        return dgl.nn.SAGEConv(in_size, out_size, "mean")

    def loader(self, nodes: Any, fan_out: list[int], **options: Any) -> Any:
        items, sampler = nodes, dgl.dataloading.NeighborSampler(fan_out)
        if not self.supervised:
            items = torch.arange(self.graph.num_edges())
            sampler = dgl.dataloading.as_edge_prediction_sampler(
                sampler,
                exclude="reverse_id",
                reverse_eids=self.graph.edge_ids(self.data.targets, self.data.sources),
                # Cheaper than our draws by degree, which DGL's example makes with multinomial.
                negative_sampler=dgl.dataloading.negative_sampler.Uniform(1),
            )
        return dgl.dataloading.DataLoader(
            self.graph, items, sampler, batch_size=self.job.batch_size, **options
        )

    def unpack(self, loaded: Any) -> Batch:
        rows, *wanted, blocks = loaded
        truth = self.data.labels[wanted[0]] if self.supervised else wanted
        return blocks, self.data.features.index_select(0, rows), truth

    def loss(self, outputs: Any, truth: Any) -> Any:
        if self.supervised:
            return super().loss(outputs, truth)
        positive, negative = (dgl.ops.u_dot_v(pairs, outputs, outputs) for pairs in truth)
        linked = torch.cat([torch.ones_like(positive), torch.zeros_like(negative)])
        return functional.binary_cross_entropy_with_logits(torch.cat([positive, negative]), linked)


if __name__ == "__main__":
    main(Dgl)

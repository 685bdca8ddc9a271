"""Sampled GraphSAGE in PyG, with pyg-lib's sampler.

PyG's examples run each layer on the whole sampled subgraph. Here a layer computes only the rows
that the next one reads, by a sparse product, which is faster and gives the same outputs.
"""

from itertools import accumulate
from typing import Any

import torch
from torch_geometric.data import Data
from torch_geometric.index import index2ptr
from torch_geometric.loader import NeighborLoader
from torch_geometric.nn import SAGEConv

from benchmarks.drivers.sampled import Batch, Tool, main


class Layer(torch.nn.Module):
    def __init__(self, in_size: int, out_size: int) -> None:
        super().__init__()
        self.conv = SAGEConv(in_size, out_size, "mean")

    def forward(self, block: Any, x: Any) -> Any:
        return self.conv((x, x[: block.size(0)]), block)


class Pyg(Tool):
    def layer(self, in_size: int, out_size: int) -> Any:
        return Layer(in_size, out_size)

    def loader(self, nodes: Any, fan_out: list[int], **options: Any) -> Any:
        # The graph is undirected and `sources` ascend, so this is sorted by destination.
        edges = torch.stack([self.data.targets, self.data.sources])
        return NeighborLoader(
            Data(edge_index=edges, num_nodes=len(self.data.features)),
            fan_out[::-1],
            input_nodes=nodes,
            batch_size=self.job.batch_size,
            is_sorted=True,
            **options,
        )

    def unpack(self, loaded: Any) -> Batch:
        """Nodes and edges come hop by hop, and the edges in the order of their destinations."""
        nodes = list(accumulate(loaded.num_sampled_nodes))
        blocks = []
        for hop, edges in enumerate(accumulate(loaded.num_sampled_edges)):
            sources, destinations = loaded.edge_index[:, :edges]
            offsets, shape = index2ptr(destinations, nodes[hop]), (nodes[hop], nodes[hop + 1])
            blocks.append(torch.sparse_csr_tensor(offsets, sources, torch.ones(edges), shape))
        x = self.data.features.index_select(0, loaded.n_id)
        return blocks[::-1], x, self.data.labels[loaded.n_id[: loaded.batch_size]]


if __name__ == "__main__":
    main(Pyg)

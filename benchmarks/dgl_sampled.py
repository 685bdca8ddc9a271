"""DGL's side of sampled_gnn. It runs in DGL's own environment, and prints seconds a step."""

import argparse
import itertools
import time
from typing import Any

import dgl
import numpy as np
import torch
from torch.nn import functional

WARM_STEPS = 3


class Sage(torch.nn.Module):
    def __init__(self, in_size: int, hidden: int, out_size: int) -> None:
        super().__init__()
        self.first = dgl.nn.SAGEConv(in_size, hidden, "mean")
        self.second = dgl.nn.SAGEConv(hidden, out_size, "mean")

    def forward(self, blocks: list[Any], x: Any) -> Any:
        return self.second(blocks[1], functional.dropout(self.first(blocks[0], x).relu(), 0.5))


def edge_sampler(graph: Any, sampler: Any) -> Any:
    sources, targets = graph.edges()
    return dgl.dataloading.as_edge_prediction_sampler(
        sampler,
        exclude="reverse_id",
        reverse_eids=graph.edge_ids(targets, sources),
        # Cheaper than our draws by degree, which DGL's example makes with torch.multinomial.
        negative_sampler=dgl.dataloading.negative_sampler.Uniform(1),
    )


def edge_loss(outputs: Any, positive: Any, negative: Any) -> Any:
    scores = [dgl.ops.u_dot_v(pairs, outputs, outputs) for pairs in (positive, negative)]
    truth = torch.cat([torch.ones_like(scores[0]), torch.zeros_like(scores[1])])
    return functional.binary_cross_entropy_with_logits(torch.cat(scores), truth)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder")
    parser.add_argument("trainer", choices=["sampled", "unsupervised"])
    for name in ("hidden", "batch_size", "steps", "threads", "workers"):
        parser.add_argument(name, type=int)
    job = parser.parse_args()
    torch.set_num_threads(job.threads)
    dgl.utils.set_num_threads(job.threads)
    names = ("sources", "targets", "features", "labels")
    sources, targets, features, labels = (
        torch.from_numpy(np.load(f"{job.folder}/{name}.npy")) for name in names
    )
    graph = dgl.graph((sources, targets), num_nodes=len(features))
    graph.create_formats_()
    supervised = job.trainer == "sampled"
    sampler = dgl.dataloading.NeighborSampler([10, 25])
    loader = dgl.dataloading.DataLoader(
        graph,
        torch.arange(graph.num_nodes() if supervised else graph.num_edges()),
        sampler if supervised else edge_sampler(graph, sampler),
        batch_size=job.batch_size,
        shuffle=True,
        num_workers=job.workers,
        persistent_workers=job.workers > 0,
    )
    model = Sage(features.shape[1], job.hidden, int(labels.max()) + 1 if supervised else job.hidden)
    optimizer = torch.optim.Adam(model.parameters(), 0.003)
    batches = itertools.chain.from_iterable(itertools.repeat(loader))
    for step, (rows, *wanted, blocks) in enumerate(
        itertools.islice(batches, WARM_STEPS + job.steps)
    ):
        outputs = model(blocks, features.index_select(0, rows))
        if supervised:
            loss = functional.cross_entropy(outputs, labels[wanted[0]])
        else:
            loss = edge_loss(outputs, *wanted)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        if step == WARM_STEPS - 1:
            began = time.perf_counter()
    print("RESULT", (time.perf_counter() - began) / job.steps, loss.item())


if __name__ == "__main__":
    main()

"""The full-graph job in DGL. benchmarks.full_graph runs it in DGL's own environment."""

import json
import sys
import time

import dgl
import numpy as np
import torch


def main(arrays: str, threads: int, layers: int, hidden: int, epochs: int) -> None:
    torch.set_num_threads(threads)
    data = {name: torch.from_numpy(values) for name, values in np.load(arrays).items()}
    features, labels = data["features"], data["labels"].long()
    graph = dgl.graph((data["sources"], data["targets"]), num_nodes=len(labels))
    graph.create_formats_()
    widths = [features.shape[1], *[hidden] * (layers - 1), int(labels.max()) + 1]
    model = torch.nn.ModuleList(dgl.nn.SAGEConv(*widths[i : i + 2], "mean") for i in range(layers))
    optimizer = torch.optim.Adam(model.parameters(), 0.01)
    result: dict[str, list[float]] = {"loss": [], "epoch_seconds": []}
    for _ in range(epochs):
        began, x = time.perf_counter(), features
        for layer in model[:-1]:
            x = torch.nn.functional.dropout(layer(graph, x).relu_(), 0.5)
        loss = torch.nn.functional.cross_entropy(model[-1](graph, x), labels)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        result["loss"].append(loss.item())
        result["epoch_seconds"].append(time.perf_counter() - began)
    print(json.dumps(result))


if __name__ == "__main__":
    main(sys.argv[1], *map(int, sys.argv[2:]))

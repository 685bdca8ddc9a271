"""GraphSAGE on the shop with PyG's temporal NeighborLoader: FOLDER HIDDEN BATCH EPOCHS FAN_OUT...

As in RelBench, each table has a linear encoder, each row is given its age, and each link has its
own weights in each direction. A layer computes only the rows that the next one reads.
"""

import csv
import json
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch_geometric.data import HeteroData
from torch_geometric.loader import NeighborLoader
from torch_geometric.nn import HeteroConv, SAGEConv

LINKS = [
    ("orders", "customer_id", "customers"),
    ("items", "order_id", "orders"),
    ("items", "product_id", "products"),
    ("reviews", "customer_id", "customers"),
    ("reviews", "product_id", "products"),
]
TIMES = {"customers": "signed_up", "orders": "placed_at", "reviews": "posted_at"}
COLUMNS = {
    "customers": ["age", "region"],
    "products": ["grade", "shelf"],
    "orders": ["amount", "channel"],
    "items": ["quantity"],
    "reviews": ["stars"],
}


def read(path: Path) -> dict[str, np.ndarray]:
    with path.open(newline="") as file:
        header, *rows = csv.reader(file)
    return dict(zip(header, np.array(rows).T, strict=True))


def seconds(texts: np.ndarray) -> Any:
    return torch.from_numpy(texts.astype("datetime64[s]").astype(np.int64))


def encoded(texts: np.ndarray) -> np.ndarray:
    if texts[0][0].isalpha():
        return np.asarray(texts[:, None] == np.unique(texts))
    values = texts.astype(float)
    return np.asarray(((values - values.mean()) / values.std())[:, None])


def load(folder: Path) -> Any:
    """The shop's keys are the numbers of its rows."""
    tables, data = {name: read(folder / f"{name}.csv") for name in COLUMNS}, HeteroData()
    for name, table in tables.items():
        data[name].x = torch.from_numpy(
            np.hstack([encoded(table[c]) for c in COLUMNS[name]])
        ).float()
        always = torch.zeros(len(data[name].x), dtype=torch.int64)
        data[name].time = seconds(table[TIMES[name]]) if name in TIMES else always
    for source, column, target in LINKS:
        theirs = torch.from_numpy(tables[source][column].astype(np.int64))
        edges = torch.stack([torch.arange(len(theirs)), theirs])
        data[source, column, target].edge_index = edges
        data[target, f"rev_{column}", source].edge_index = edges.flip(0)
    data["items"].time = data["orders"].time[data["items", "order_id", "orders"].edge_index[1]]
    return data


class Model(torch.nn.Module):
    def __init__(self, data: Any, size: int, layers: int) -> None:
        super().__init__()
        widths = (data[name].x.shape[1] + 1 for name in COLUMNS)
        self.encoders = torch.nn.ModuleList(torch.nn.Linear(width, size) for width in widths)
        self.convs, needed = torch.nn.ModuleList(), {"customers"}
        for _ in range(layers):
            kinds = [kind for kind in data.edge_types if kind[2] in needed]
            self.convs.insert(0, HeteroConv({kind: SAGEConv(size, size) for kind in kinds}))
            needed |= {kind[0] for kind in kinds}
        hidden = torch.nn.Linear(size, size)
        self.head = torch.nn.Sequential(hidden, torch.nn.ReLU(), torch.nn.Linear(size, 2))

    def forward(self, batch: Any) -> Any:
        x, asked = {}, batch["customers"].seed_time
        for name, encoder in zip(COLUMNS, self.encoders, strict=True):
            days = (asked[batch[name].batch] - batch[name].time).clamp(min=0) / 86_400
            x[name] = encoder(torch.cat([batch[name].x, days.log1p()[:, None] - 4], 1)).relu()
        for hops, conv in zip(range(len(self.convs), 0, -1), self.convs, strict=True):
            kept = {n: sum(batch[n].num_sampled_nodes[:hops]) for n in x}
            out: dict[str, Any] = {}
            for kind, layer in conv.convs.items():
                edges = batch[kind].edge_index[:, : sum(batch[kind].num_sampled_edges[:hops])]
                rows = layer((x[kind[0]], x[kind[2]][: kept[kind[2]]]), edges)
                out[kind[2]] = out.get(kind[2], 0) + rows
            x = {name: rows.relu() for name, rows in out.items()}
        return self.head(x["customers"])


def main() -> None:
    folder, (size, batch_size, epochs, *fan_out) = Path(sys.argv[1]), map(int, sys.argv[2:])
    data = load(folder)

    def loader(part: str) -> tuple[Any, Any]:
        targets = read(folder / f"{part}.csv")
        batches = NeighborLoader(
            data,
            fan_out,
            input_nodes=("customers", torch.from_numpy(targets["customer_id"].astype(np.int64))),
            input_time=seconds(targets["date"]) - 1,
            time_attr="time",
            temporal_strategy="last",
            batch_size=batch_size,
            shuffle=part == "train",
        )
        return batches, torch.from_numpy(targets["left"].astype(np.int64))

    model, (batches, labels) = Model(data, size, len(fan_out)), loader("train")
    optimizer, spent = torch.optim.Adam(model.parameters(), 0.003), []
    for _ in range(epochs):
        began, rows = time.perf_counter(), 0
        for batch in batches:
            optimizer.zero_grad()
            wanted = labels[batch["customers"].input_id]
            torch.nn.functional.cross_entropy(model(batch), wanted).backward()
            optimizer.step()
            rows += batch.num_nodes
        spent.append(time.perf_counter() - began)
    batches, labels = loader("valid")
    with torch.no_grad():
        scores = torch.cat([model(batch).diff()[:, 0] for batch in batches])
    auc = (scores[labels == 1][:, None] > scores[labels == 0]).float().mean().item()
    weights = sum(each.numel() for each in model.parameters())
    print(json.dumps({"seconds": spent, "weights": weights, "rows": rows, "valid": auc}))


if __name__ == "__main__":
    main()

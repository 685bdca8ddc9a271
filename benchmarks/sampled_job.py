"""One sampled GraphSAGE job, with the same data and keys, in our trainer or in a peer."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from benchmarks.measure import PGL_DIST, measure
from benchmarks.peers import run_peer

TRAINERS = {"dgl": ("sampled", "unsupervised"), "pyg": ("sampled",)}  # that each driver has
FEATURES, CLASSES = 100, 47


def write_data(dataset: str, folder: str, made_up: bool) -> None:
    """As a stored graph for us, and as arrays for the peers.

    If `made_up`, features and labels are random, and every node trains.
    """
    import numpy as np

    from pgl_dist import UserError, load_graph
    from pgl_dist.graph.node_data import Labels, Split

    graph = load_graph(dataset, directed=False, normalize_features=not made_up)
    features, labels, split = graph.features, graph.labels, graph.split
    if made_up:
        random, rows = np.random.default_rng(0), graph.nodes
        features = random.standard_normal((graph.num_nodes, FEATURES), np.float32)
        labels = Labels.numbered(random.integers(CLASSES, size=graph.num_nodes))
        split = Split(rows, rows[:0], rows[:0])
    elif labels is None or labels.values.ndim > 1 or split is None or not len(split.test):
        raise UserError(f"{dataset} needs one label a node, and test nodes. Try pubmed or cora.")
    graph = replace(graph, weights=None, feature_matrix=features, labels=labels, split=split)
    graph.save(Path(folder, "graph"))
    np.savez(
        Path(folder, "arrays.npz"),
        sources=np.repeat(np.arange(graph.num_nodes), graph.outdegree()),
        targets=graph.neighbors.astype(np.int64),
        features=np.asarray(features),
        labels=labels.values.astype(np.int64),
        train=split.train.astype(np.int64),
        test=split.test.astype(np.int64),
    )


def train_ours(keys: Mapping[str, Any], folder: Path, output: Path) -> tuple[dict[str, Any], float]:
    """The record of the last epoch, and peak MB."""
    keys = {**keys, "dataset": folder / "graph", "output": output, "normalize_features": "false"}
    words = [f"{name}={value}" for name, value in keys.items()]
    peak = measure([*PGL_DIST, "train", f"sage_{keys['trainer']}", *words]).peak_mb
    records = map(json.loads, (output / "metrics.jsonl").read_text().splitlines())
    return [record for record in records if record["kind"] == "epoch"][-1], peak


def train_peer(
    name: str,
    keys: Mapping[str, Any],
    folder: Path,
    steps: int,
    *,
    workers: int = 0,
    seeds: Sequence[int] = (),
) -> tuple[list[float], float]:
    """The test accuracy for each seed, or with no seeds the seconds of a step; and peak MB.

    Each loader process takes one of the threads.
    """
    threads = keys["threads"] - workers
    job = json.dumps(
        {**keys, "threads": threads, "workers": workers, "steps": steps, "seeds": seeds}
    )
    driver = f"benchmarks.drivers.{name}_sampled"
    result = run_peer(name, driver, [folder / "arrays.npz", job], threads)
    return json.loads(result.output.partition("RESULT")[2].splitlines()[0]), result.peak_mb

"""Sampled and unsupervised GraphSAGE beside DGL, on the same graph, features and cores.

Both take 100 random features, 47 classes, every node training, fan-out 10 and 25, dropout 0.5 and
Adam. Start-up and evaluation are left out. DGL runs with and without a loader process, and its
faster time counts.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

from benchmarks.measure import PGL_DIST, measure, print_table
from benchmarks.peers import peer_python

FEATURES, CLASSES = 100, 47
PEER_EDGE_STEPS = 20  # an epoch of edges would take DGL minutes


class Job(NamedTuple):
    trainer: str
    hidden: int
    batch_size: int


JOBS = [Job("sampled", 16, 1000), Job("sampled", 256, 1000), Job("unsupervised", 16, 10_000)]


def write_data(dataset: str, folder: Path) -> None:
    """The same graph as a stored graph for us, and as arrays for DGL."""
    from dataclasses import replace

    import numpy as np

    from pgl_dist import load_graph
    from pgl_dist.graph.node_data import Labels, Split
    from pgl_dist.graph.store import save_graph

    graph, random = load_graph(dataset, directed=False), np.random.default_rng(0)
    arrays: dict[str, np.ndarray] = {
        "sources": np.repeat(np.arange(graph.num_nodes), graph.outdegree()),
        "targets": graph.neighbors.astype(np.int64),
        "features": random.standard_normal((graph.num_nodes, FEATURES), np.float32),
        "labels": random.integers(CLASSES, size=graph.num_nodes),
    }
    for name, array in arrays.items():
        np.save(folder / f"{name}.npy", array)
    labels, rows = Labels.numbered(arrays["labels"]), graph.nodes
    graph = replace(graph, weights=None, features=arrays["features"], labels=labels)
    save_graph(replace(graph, split=Split(rows, rows[:0], rows[:0])), folder / "graph")


def run_ours(job: Job, folder: Path, threads: int) -> tuple[float, int, float]:
    """Seconds an epoch, its steps, and peak MB."""
    run, epochs = folder / f"{job.trainer}-{job.hidden}", 3 if job.trainer == "sampled" else 1
    keys = {
        **{"dataset": folder / "graph", "output": run, "threads": threads, "epoch": epochs},
        **{"hidden_size": job.hidden, "batch_size": job.batch_size, "fan_out": "[10,25]"},
        **{"learning_rate": 0.003, "weight_decay": 0.0, "dropout": 0.5, "eval_every": 0},
        "normalize_features": "false",
    }
    words = [f"{name}={value}" for name, value in keys.items()]
    peak = measure([*PGL_DIST, "train", f"sage_{job.trainer}", *words]).peak_mb
    last = json.loads((run / "metrics.jsonl").read_text().splitlines()[-1])
    return last["seconds"], last["step"] // epochs, peak


def run_dgl(job: Job, folder: Path, steps: int, threads: int, workers: int) -> tuple[float, float]:
    """Seconds a step, and peak MB."""
    script = Path(__file__).with_name("dgl_sampled.py")
    command = [peer_python("dgl"), script, folder, *job, steps, threads, workers]
    result = measure(command, {"DGLBACKEND": "pytorch", "OMP_NUM_THREADS": str(threads)})
    return float(result.output.partition("RESULT")[2].split()[0]), result.peak_mb


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset", nargs="?", default="generated:nodes=75000,edges=1300000")
    parser.add_argument("--threads", type=int, default=2)
    options = parser.parse_args()
    threads, rows = options.threads, []
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        # In a process of its own: a child's peak memory starts from its parent's.
        code = f"import {__spec__.name} as b; b.write_data({options.dataset!r}, b.Path({name!r}))"
        subprocess.run([sys.executable, "-c", code], check=True)
        for job in JOBS:
            seconds, steps, peak = run_ours(job, folder, threads)
            timed = steps if job.trainer == "sampled" else min(steps, PEER_EDGE_STEPS)
            settings = [(threads, 0), *[(threads - 1, 1)] * (threads > 1)]
            step, peer_peak = min(run_dgl(job, folder, timed, *each) for each in settings)
            title = f"{job.trainer}, hidden {job.hidden}, batch {job.batch_size:,}"
            times = (f"{seconds:.2f}", f"{step * steps:.2f}", f"{step * steps / seconds:.1f}")
            rows.append([title, *times, f"{peak:.0f}", f"{peer_peak:.0f}"])
    header = ["GraphSAGE", "Epoch, s", "DGL, s", "Speed-up", "Peak MB", "DGL's peak MB"]
    print_table(f"{Path(options.dataset).name}, {threads} threads", header, rows)


if __name__ == "__main__":
    main()

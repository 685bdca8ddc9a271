"""Times an epoch of full-graph GraphSAGE beside DGL, on the same graph, features and cores."""

import argparse
import json
import statistics
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np

import pgl_dist
from benchmarks.measure import PGL_DIST, measure, print_table
from benchmarks.peers import PeerFailed, run_peer
from pgl_dist.devices.host import default_threads
from pgl_dist.graph.node_data import Labels, Split

FEATURES, CLASSES, LAYERS, HIDDEN, WARM_UP = 100, 47, 3, 128, 2


def write_inputs(dataset: str, folder: Path) -> str:
    """Random features and labels, with every node training, in each tool's own form."""
    graph, random = pgl_dist.load_graph(dataset), np.random.default_rng(0)
    features = random.standard_normal((graph.num_nodes, FEATURES), np.float32)
    labels = random.integers(CLASSES, size=graph.num_nodes, dtype=np.int32)
    split = Split(graph.nodes, graph.nodes[:0], graph.nodes[:0])
    job = replace(
        graph, weights=None, feature_matrix=features, labels=Labels.numbered(labels), split=split
    )
    job.save(folder / "graph")
    sources = np.repeat(graph.nodes, graph.outdegree())
    np.savez(
        folder / "dgl.npz",
        sources=sources,
        targets=graph.neighbors,
        features=features,
        labels=labels,
    )
    return f"{graph.num_nodes:,} nodes and {graph.num_edges:,} edges"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset", nargs="?", default="generated:nodes=75000,edges=1300000")
    parser.add_argument("--epochs", type=int, default=10)
    options, threads = parser.parse_args(), default_threads()
    epochs, results = options.epochs + WARM_UP, {}
    rows: list[list[str]] = []
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        size = write_inputs(options.dataset, folder)
        job = [folder / "dgl.npz", threads, LAYERS, HIDDEN, epochs]
        try:
            peer = run_peer("dgl", "benchmarks.drivers.dgl_full_graph", job, threads)
            results["DGL"] = json.loads(peer.output.splitlines()[-1]), peer.peak_mb
        except PeerFailed as failure:
            rows.append(["DGL", str(failure)])
        keys = [f"dataset={folder}/graph", f"num_layers={LAYERS}", f"hidden_size={HIDDEN}"]
        keys += [
            f"epoch={epochs}",
            "eval_every=0",
            "device=cpu",
            "trainer=full_graph",
            "model=sage",
        ]
        for title, preprocess in (("pgl-dist", "false"), ("pgl-dist, preprocess", "true")):
            output = folder / preprocess
            ours = measure(
                [*PGL_DIST, "train", *keys, f"preprocess={preprocess}", f"output={output}"]
            )
            results[title] = pgl_dist.load_run(output).result, ours.peak_mb
    seconds = {k: statistics.median(r["epoch_seconds"][WARM_UP:]) for k, (r, _) in results.items()}
    rows += [
        [
            k,
            f"{seconds[k]:.3f}",
            f"{seconds['DGL'] / seconds[k]:.1f}" if "DGL" in seconds else "",
            f"{r['loss'][-1]:.3f}",
            f"{mb:.0f}",
        ]
        for k, (r, mb) in results.items()
    ]
    header = ["Tool", "Seconds an epoch", "Times DGL's speed", "Last loss", "Peak MB"]
    print_table(f"Full-graph GraphSAGE, {LAYERS} layers of {HIDDEN}, {size}", header, rows)


if __name__ == "__main__":
    main()

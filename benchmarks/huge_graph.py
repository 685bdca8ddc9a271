"""`fast` from part files to vectors, on graphs with planted communities, up to a billion edges."""

import argparse
import os
import sys
import tempfile
import time
from pathlib import Path

import pgl_dist
from benchmarks.edge_files import FORMATS, INSIDE, apart, write_planted
from benchmarks.measure import PGL_DIST, measure, print_table

HEADER = ["Nodes", "Edges", "Keys", "Loading, s", "Training, s", "Smoothing and saving, s"]
HEADER += [
    "Whole, s",
    "µs an edge",
    "Tables + graph, MB",
    "Peak MB",
    "Peak MB of its own",
    "Micro-F1",
]


def train(folder: Path, words: str) -> list[object]:
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        keys = [f"dataset={folder}/edges", f"labels={folder}/labels.csv", *words.split()]
        began = time.time()
        job = measure(
            [*PGL_DIST, "train", "fast", *keys, f"output={scratch}/run"], {"PGL_DIST_DATA": scratch}
        )
        run = pgl_dist.load_run(f"{scratch}/run")
        loading = (run.path / "config.yaml").stat().st_mtime - began
        (store,) = Path(scratch).glob("graphs/[!.]*")
        graph = pgl_dist.load_graph(store)
        held = sum(file.stat().st_size for file in [*store.iterdir(), *run.path.glob("model/*")])
        training, f1 = sum(run.result["epoch_seconds"]), run.metrics["micro_f1"]
    seconds = (loading, training, job.seconds - loading - training, job.seconds)
    return [
        *(f"{graph.num_nodes:,}", f"{graph.num_edges:,}", f"`{words}`"),
        *(f"{one:,.0f}" for one in seconds),
        f"{job.seconds / graph.num_edges * 1e6:.2f}",
        *(f"{mb:,.0f}" for mb in (held / 2**20, job.peak_mb, job.own_mb)),
        f"{f1:.3f}",
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, nargs="+", default=[200_000, 2_000_000, 20_000_000])
    parser.add_argument("--edges-a-node", type=int, default=50)
    parser.add_argument("--keys", nargs="+", default=["table_dtype=float16"], help="Of each job.")
    parser.add_argument(
        "--inside", type=float, default=INSIDE, help="The share of edges within a community."
    )
    parser.add_argument("--format", choices=FORMATS, default="csv")
    parser.add_argument("--folder", help="On a disk with 50 bytes free for each edge.")
    options, rows = parser.parse_args(), []
    for nodes in options.nodes:
        with tempfile.TemporaryDirectory(dir=options.folder) as folder:
            edges = nodes * options.edges_a_node
            apart(write_planted, nodes, edges, folder, options.format, options.inside)
            os.sync()
            for words in options.keys:
                rows.append(train(Path(folder), words))
                print(*rows[-1], file=sys.stderr, flush=True)  # the largest job takes long
    print_table(f"`fast` from {options.format} parts, 128 columns", HEADER, rows)


if __name__ == "__main__":
    main()

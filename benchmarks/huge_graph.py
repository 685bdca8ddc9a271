"""From a text file of 100M edges to embeddings.npy, beside the same at a tenth of the size."""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv

import pgl_dist
from benchmarks.measure import PGL_DIST, measure, print_table

EDGES_A_NODE, COLUMNS, PIECE = 10, 128, 1 << 22


def write_edges(nodes: int, path: str) -> None:
    """Every node has ten edges, to targets that lean towards a few hubs."""
    random = np.random.default_rng(0)
    hubs = random.permutation(nodes).astype(np.int32)
    options = pyarrow.csv.WriteOptions(include_header=False)
    with Path(path).open("wb") as file:
        for start in range(0, nodes * EDGES_A_NODE, PIECE):
            sources = np.arange(start, min(start + PIECE, nodes * EDGES_A_NODE)) % nodes
            targets = hubs[(random.random(len(sources)) ** 2 * nodes).astype(np.int64)]
            pyarrow.csv.write_csv(pa.table({"a": sources, "b": targets}), file, options)


def run(nodes: int) -> tuple[float, list[object]]:
    with tempfile.TemporaryDirectory() as folder:
        edges = f"{folder}/edges.csv"
        # In a process of its own, since a child's peak memory starts from its parent's.
        code = f"from benchmarks.huge_graph import *; write_edges({nodes}, {edges!r})"
        subprocess.run([sys.executable, "-c", code], check=True)
        keys = [f"dataset={edges}", "epoch=1", f"embed_size={COLUMNS}", f"output={folder}/run"]
        job = measure([*PGL_DIST, "train", "deepwalk", *keys], {"PGL_DIST_DATA": folder})
        a_walk = pgl_dist.load_run(f"{folder}/run").result["epoch_seconds"][0] / nodes * 1e6
    held = nodes * (2 * 4 * COLUMNS + 8 + 2 * 4 * EDGES_A_NODE) / 2**20
    figures = [f"{job.seconds:.0f}", f"{a_walk:.1f}", f"{job.peak_mb:,.0f}", f"{held:,.0f}"]
    return a_walk, [f"{nodes:,}", f"{nodes * EDGES_A_NODE:,}", *figures]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, default=10_000_000)
    nodes = parser.parse_args().nodes
    (small, small_row), (large, large_row) = run(nodes // 10), run(nodes)
    header = ["Nodes", "Edges", "Whole seconds", "µs a walk", "Peak MB", "Tables + CSR, MB"]
    print_table(
        f"One walk a node; a walk takes {large / small:.2f} times as long",
        header,
        [small_row, large_row],
    )


if __name__ == "__main__":
    main()

"""The sparse product beside the memory's bandwidth, and `fast` on graphs of two sizes."""

import argparse
import os
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import numpy as np

import pgl_dist
from benchmarks.edge_files import EDGES_A_NODE, apart, write_edges
from benchmarks.measure import PGL_DIST, measure, print_table
from pgl_dist.spectral.dense import aligned_empty
from pgl_dist.spectral.host_shard import STRIP_BYTES
from pgl_dist.spectral.means import neighbor_means

_READ_BYTES = 1 << 30  # far more than any cache holds


def least_seconds(action: Callable[[], object]) -> float:
    times = []
    for _ in range(4):
        began = time.perf_counter()
        action()
        times.append(time.perf_counter() - began)
    return min(times)


def read_bandwidth(threads: int) -> float:
    """Bytes a second, as all threads read a large array from its start to its end."""
    parts = np.array_split(np.ones(_READ_BYTES // 4, np.int32), threads)
    with ThreadPoolExecutor(threads) as pool:
        return _READ_BYTES / least_seconds(lambda: list(pool.map(np.max, parts)))


def product_bandwidth(edges: str, threads: int) -> float:
    """Bytes a second: a row and an index for each entry, and each node's row read and written."""
    means = neighbor_means(pgl_dist.load_graph(edges), 1.0)
    nodes, width = means.columns, STRIP_BYTES // 4
    strip, out = aligned_empty(nodes, width), aligned_empty(nodes, width)
    strip[:] = 1
    moved = len(means.indices) * (4 * width + 4) + nodes * (8 * width + 12)
    return moved / least_seconds(lambda: means.multiply(strip, threads, out=out))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, nargs="+", default=[200_000, 2_000_000])
    parser.add_argument("--threads", type=int, default=2)
    options, rows = parser.parse_args(), []
    with tempfile.TemporaryDirectory() as folder:
        files = {nodes: f"{folder}/{nodes}.csv" for nodes in options.nodes}
        # All jobs come first, since a child's peak memory starts from its parent's.
        for nodes, edges in files.items():
            apart(write_edges, nodes, edges)
            keys = [f"dataset={edges}", f"threads={options.threads}", f"output={edges}-run"]
            job = measure([*PGL_DIST, "train", "fast", *keys], {"PGL_DIST_DATA": folder})
            cost = [f"{job.seconds:.1f}", f"{job.seconds / nodes * 1e6:.1f}", f"{job.peak_mb:,.0f}"]
            rows.append([f"{nodes:,}", *cost, f"{job.peak_mb * 2**20 / nodes:,.0f}"])
        os.environ["PGL_DIST_DATA"] = folder
        memory = read_bandwidth(options.threads)
        for row, edges in zip(rows, files.values(), strict=True):
            product = product_bandwidth(edges, options.threads)
            row += [f"{product / 1e9:.1f}", f"{product / memory:.0%}"]
    title = f"`fast`, with {EDGES_A_NODE} edges a node and 128 columns"
    header = ["Nodes", "Whole seconds", "µs a node", "Peak MB", "Bytes a node", "Product, GB/s"]
    header.append("Share of the memory's bandwidth")
    print_table(f"{title}; the memory reads {memory / 1e9:.1f} GB/s", header, rows)


if __name__ == "__main__":
    main()

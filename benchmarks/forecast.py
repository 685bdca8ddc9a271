"""A FORECAST of `fast` on 8 GPUs and on 8 hosts, apart from loading. It measures neither.

One rank's own seconds and its traffic are measured here on a smaller graph, and grow with the
nodes. The links' speeds and the GPU's kernels are assumptions, which stand below.
"""

import argparse
import json
import os
import sys
from typing import Any

from benchmarks.cost_model import Link, Traffic
from benchmarks.measure import PGL_DIST, measure, print_table

RANKS = 8
NVLINK = Link(200e9, 30e-6)  # about half of an H100's, as NCCL's all-to-all reaches
ETHERNET = Link(10e9 / 8, 200e-6, one_way_at_a_time=True)
GPU_BYTES_A_SECOND = 1.3e12  # 40% of an H100's memory, for rows that are read at random
PCIE_BYTES_A_SECOND = 25e9
DISK_BYTES_A_SECOND = 16e9  # of a host's NVMe disks together
# `fast`, with 10 edges a node. With float16, one 80 GB GPU holds 100M nodes.
WIDTH, ARCS, WALKS, ROWS_A_WALK, STEPS_A_WALK, PRODUCTS, MAPS = 128, 20, 1, 52, 24, 18, 10
TRIES_A_STEP = 9  # of a walk that keeps to one of 8 hands
SECTOR = 32  # the bytes that a GPU reads for one number
GPU_ROUNDS = 5  # since the host of a GPU takes about a second, and its noise grows with the nodes
HEADER = ["Machine", "Host, s", "Kernels, s", "Link, s", "Whole, s", "Speed-up"]


def kernel_seconds(nodes: float, ranks: int) -> float:
    """Of one GPU, by the bytes that its kernels move."""
    tries = TRIES_A_STEP if ranks > 1 else 1
    training = WALKS * (2 * ROWS_A_WALK * 2 * WIDTH + STEPS_A_WALK * tries * 2 * SECTOR)
    maps = MAPS * (16 if ranks > 1 else 8) * 4 * WIDTH  # passes over float32 rows
    columns = WIDTH // ranks
    strips = -(-columns // 32)  # each of which reads the graph
    products = PRODUCTS * ((ARCS + 2) * 4 * columns + strips * 4 * ARCS)
    return nodes * ((training + maps) / ranks + products) / GPU_BYTES_A_SECOND


def lone_rank(dataset: str, ranks: int, **keys: Any) -> tuple[float, Traffic]:
    code = f"from benchmarks.lone_rank import *; print_costs({dataset!r}, {ranks}, {keys!r})"
    rounds = GPU_ROUNDS if keys["device"] == "gpu" else 1
    outputs = (measure([sys.executable, "-c", code]).output for _ in range(rounds))
    runs = [json.loads(output.splitlines()[-1]) for output in outputs]
    seconds = min(run["seconds"] for run in runs)  # since noise only ever adds
    return seconds, Traffic(runs[0]["sent"], runs[0]["calls"])


def grown(nodes: float, sizes: list[int], ranks: int, **keys: Any) -> tuple[float, Traffic]:
    """Seconds follow the line through two sizes, so that what is fixed does not grow."""
    runs = [lone_rank(f"generated:nodes={size}", ranks, **keys) for size in sizes]
    (small, _), (large, traffic) = runs
    seconds = large + (large - small) / (sizes[1] - sizes[0]) * (nodes - sizes[1])
    return seconds, traffic.times(nodes / sizes[1])


def on_gpus(nodes: float, sizes: list[int], ranks: int) -> list[float]:
    """Nothing is taken to overlap, and no host writes faster than its disks."""
    host, traffic = grown(nodes, sizes, ranks, device="gpu", table_dtype="float16", threads=2)
    written = nodes * WIDTH * (2 * 2 + 4)  # two tables and the vectors
    host = max(host, written / DISK_BYTES_A_SECOND)
    link = traffic.seconds_on(NVLINK) + written / ranks / PCIE_BYTES_A_SECOND
    return [host, kernel_seconds(nodes, ranks), link]


def on_hosts(nodes: float, sizes: list[int], ranks: int) -> list[float]:
    host, traffic = grown(nodes, sizes, ranks, device="cpu", threads=2)
    to_rank_0 = nodes * 4 * WIDTH * (ranks - 1) / ranks / ETHERNET.bytes_a_second
    return [host, 0, traffic.seconds_on(ETHERNET) + to_rank_0]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=float, default=1e8, help="Of the forecast.")
    parser.add_argument("--gpu-sizes", type=int, nargs=2, default=[1_000_000, 4_000_000])
    parser.add_argument("--host-sizes", type=int, nargs=2, default=[300_000, 1_000_000])
    options, rows = parser.parse_args(), []
    for size in {*options.gpu_sizes, *options.host_sizes}:
        measure([*PGL_DIST, "info", f"generated:nodes={size}"])  # fills the cache
    os.sync()  # or the first job would wait for the disk to take it
    machines = [("H100s", on_gpus, options.gpu_sizes), ("Hosts", on_hosts, options.host_sizes)]
    for name, forecast, sizes in machines:
        parts = {ranks: forecast(options.nodes, sizes, ranks) for ranks in (1, RANKS)}
        for ranks, own in parts.items():
            seconds = (f"{part:,.0f}" for part in [*own, sum(own)])
            rows.append([f"{name}: {ranks}", *seconds, f"{sum(parts[1]) / sum(own):.1f}"])
    print_table(f"FORECAST for {options.nodes:,.0f} nodes", HEADER, rows)


if __name__ == "__main__":
    main()

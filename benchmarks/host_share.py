"""The host's share of `fast` on a GPU: the whole job, on a device whose kernels take no time.

Each job is a process that starts from edge files, with an empty cache and no labels. Python's start
is left out. Smoothing runs beside the checkpoint, so the phases overlap.
"""

import argparse
import json
import os
import statistics
import sys
import tempfile
from pathlib import Path

from benchmarks.edge_files import apart, write_planted
from benchmarks.free_device import free_gpu
from benchmarks.gpu import phases_of_fast
from benchmarks.measure import measure, print_table

PHASES = [
    "Preparing the data and the model",
    "Training",
    "Saving a checkpoint",
    "Smoothing",
    "Writing and scoring the results",
    "The whole job",
]


def print_phases(dataset: str) -> None:
    """Runs the job in this process, and prints the seconds of each phase as JSON."""
    with free_gpu():
        print(json.dumps(phases_of_fast(Path(dataset), "gpu")))


def time_phases(dataset: str) -> dict[str, float]:
    code = f"from benchmarks.host_share import print_phases; print_phases({dataset!r})"
    os.sync()
    job = measure([sys.executable, "-c", code])
    return dict(json.loads(job.output.splitlines()[-1]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("datasets", nargs="*", help="Default: 10M and 100M generated edges.")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        datasets = {Path(name).name: name for name in options.datasets}
        for nodes, edges in [] if datasets else [(10**6, 10**7), (2 * 10**6, 10**8)]:
            apart(write_planted, nodes, edges, f"{folder}/{edges}", "csv")
            datasets[f"{nodes:,} nodes, {edges:,} edges"] = f"{folder}/{edges}/edges"
        runs = [[time_phases(one) for _ in range(options.rounds)] for one in datasets.values()]
    rows = [
        [name, *(f"{statistics.median(run[name] for run in own):.2f}" for own in runs)]
        for name in PHASES
    ]
    print_table("The host's seconds in `fast`", ["Phase", *datasets], rows)


if __name__ == "__main__":
    main()

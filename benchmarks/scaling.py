"""How a whole job's time and memory fall with threads and ranks, on a graph that is cached.

Ranks go at the pace of the slower core, and a virtual machine's cores are slowed by its neighbours
at random, so the layouts take turns and the median counts.
"""

import argparse
import statistics
import tempfile
from dataclasses import dataclass

import pgl_dist
from benchmarks.measure import PGL_DIST, measure, print_table

JOBS = ["fast", "deepwalk epoch=1"]
BASELINE = "threads=1"
LAYOUTS = ["threads=2", "threads=1 --ranks=2"]
HEADER = ["Job", "Layout", "Seconds", "Speed-up", "Of them training", "Own MB of a rank", "Share"]


@dataclass(frozen=True)
class Timing:
    sharding: str
    seconds: float
    training: float
    own_mb: float


def time_job(words: str, dataset: str) -> Timing:
    with tempfile.TemporaryDirectory() as folder:
        keys = [f"dataset={dataset}", "eval_every=0", f"output={folder}/run"]
        job = measure([*PGL_DIST, "train", *words.split(), *keys])
        result = pgl_dist.load_run(f"{folder}/run").result
    layout = result["table_layout"]
    sharding = layout["sharding"] if layout["ranks"] * layout["turns"] > 1 else ""
    return Timing(sharding, job.seconds, sum(result["epoch_seconds"]), job.own_mb)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset", nargs="?", default="generated:nodes=1000000")
    parser.add_argument(
        "--jobs", nargs="+", default=JOBS, help="Each a recipe and keys, in quotes."
    )
    parser.add_argument("--baseline", default=BASELINE, help="The keys to compare with.")
    parser.add_argument("--layouts", nargs="+", default=LAYOUTS, help="Each some keys, in quotes.")
    parser.add_argument("--rounds", type=int, default=3)
    options, rows = parser.parse_args(), []
    measure([*PGL_DIST, "info", options.dataset])  # fills the cache
    for job in options.jobs:
        timings: dict[str, list[Timing]] = {
            keys: [] for keys in [options.baseline, *options.layouts]
        }
        for _ in range(options.rounds):
            for keys, runs in timings.items():
                runs.append(time_job(f"{job} {keys}", options.dataset))
        medians = {keys: _median(runs) for keys, runs in timings.items()}
        baseline = medians[options.baseline]
        for keys, one in medians.items():
            speed = f"{one.seconds:.1f}", f"{baseline.seconds / one.seconds:.2f}"
            memory = f"{one.own_mb:,.0f}", f"{one.own_mb / baseline.own_mb:.0%}"
            name = f"`{keys}` {one.sharding}".strip()
            rows.append([f"`{job}`", name, *speed, f"{one.training:.1f}", *memory])
    print_table(options.dataset, HEADER, rows)


def _median(runs: list[Timing]) -> Timing:
    seconds = statistics.median_low(run.seconds for run in runs)
    return next(run for run in runs if run.seconds == seconds)


if __name__ == "__main__":
    main()

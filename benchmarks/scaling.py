"""How a whole job's time and memory fall with threads and ranks, on a graph that is cached.

Ranks go at the pace of the slower core, and a virtual machine's cores are slowed by its neighbours
at random, so the layouts take turns and the median counts. A job draws its walks on one more
thread, which one rank runs on an idle core. The row "on one core" shows what that is worth.
"""

import argparse
import os
import shutil
import statistics
import tempfile
from dataclasses import dataclass

import pgl_dist
from benchmarks.measure import PGL_DIST, measure, print_table

JOBS = ["fast", "deepwalk epoch=1"]
BASELINE = "threads=1"
LAYOUTS = ["threads=2", "threads=1 --ranks=2"]
HEADER = ["Job", "Layout", "Seconds", "Of them training", "Speed-up", "Range by round"]
HEADER += ["Own MB of a rank", "Share"]


@dataclass(frozen=True)
class Layout:
    keys: str
    on_one_core: bool = False


@dataclass(frozen=True)
class Timing:
    sharding: str
    seconds: float
    training: float
    own_mb: float


def time_job(words: str, layout: Layout, dataset: str) -> Timing:
    pinned = ["taskset", "--cpu-list", min(os.sched_getaffinity(0))] if layout.on_one_core else []
    with tempfile.TemporaryDirectory() as folder:
        keys = [*layout.keys.split(), f"dataset={dataset}", "eval_every=0", f"output={folder}/run"]
        job = measure([*pinned, *PGL_DIST, "train", *words.split(), *keys])
        result = pgl_dist.load_run(f"{folder}/run").result
    tables = result["table_layout"]
    sharding = tables["sharding"] if tables["ranks"] * tables["turns"] > 1 else ""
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
    baseline = Layout(options.baseline)
    pinned = [Layout(options.baseline, on_one_core=True)] if shutil.which("taskset") else []
    layouts = [baseline, *pinned, *map(Layout, options.layouts)]
    for job in options.jobs:
        timings: dict[Layout, list[Timing]] = {layout: [] for layout in layouts}
        for _ in range(options.rounds):
            for layout, runs in timings.items():
                runs.append(time_job(job, layout, options.dataset))
        rows += [_row(job, layout, runs, timings[baseline]) for layout, runs in timings.items()]
    print_table(options.dataset, HEADER, rows)


def _row(job: str, layout: Layout, runs: list[Timing], baseline_runs: list[Timing]) -> list[str]:
    one, baseline = _median(runs), _median(baseline_runs)
    by_round = [base.seconds / run.seconds for base, run in zip(baseline_runs, runs, strict=True)]
    remark = "on one core" if layout.on_one_core else one.sharding
    return [
        *(f"`{job}`", f"`{layout.keys}` {remark}".strip()),
        *(f"{one.seconds:.1f}", f"{one.training:.1f}"),
        *(f"{baseline.seconds / one.seconds:.2f}", f"{min(by_round):.2f} to {max(by_round):.2f}"),
        *(f"{one.own_mb:,.0f}", f"{one.own_mb / baseline.own_mb:.0%}"),
    ]


def _median(runs: list[Timing]) -> Timing:
    seconds = statistics.median_low(run.seconds for run in runs)
    return next(run for run in runs if run.seconds == seconds)


if __name__ == "__main__":
    main()

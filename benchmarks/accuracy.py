"""Prints the mean score of each job on each dataset: test accuracy, Micro-F1 or link AUC."""

import argparse
import shlex
import statistics
import tempfile
from pathlib import Path

import pgl_dist
from benchmarks.measure import PGL_DIST, measure, print_table

METRICS = ("test", "micro_f1", "auc")  # by default, the first that a run has


def score(job: str, dataset: str, seed: int, metric: str | None) -> float:
    with tempfile.TemporaryDirectory() as folder:
        words = [*shlex.split(job), *shlex.split(f"dataset={dataset}"), f"seed={seed}"]
        measure([*PGL_DIST, "train", *words, f"output={folder}/run"])
        metrics = pgl_dist.load_run(f"{folder}/run").metrics
    for name in [metric] if metric else METRICS:
        if name in metrics:
            return float(metrics[name])
    raise SystemExit(
        f"`{shlex.join(words)}` has no score named {metric or ' or '.join(METRICS)}, only "
        f"{list(metrics)}. Give it labels= or holdout=, or choose another --metric."
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", nargs="+", help="Each a recipe, keys and any --ranks, in quotes.")
    parser.add_argument(
        "--datasets", nargs="+", required=True, help="Each a dataset and its keys, in quotes."
    )
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--metric", help=f"Default: the first of {METRICS} that a run has.")
    options, rows = parser.parse_args(), []
    for job in options.jobs:
        means = (
            statistics.mean(score(job, dataset, seed, options.metric) for seed in options.seeds)
            for dataset in options.datasets
        )
        rows.append([f"`{job}`", *(f"{mean:.3f}" for mean in means)])
    names = [Path(shlex.split(dataset)[0]).name for dataset in options.datasets]
    print_table(f"Mean score for seeds {options.seeds}", ["Job", *names], rows)


if __name__ == "__main__":
    main()

"""Whether a job on many ranks learns as well as on one. The ranks may share a few cores.

Smoothing hides bad training, so a smoothed run's node table is also scored by itself.
"""

import argparse
import math
import sys
import tempfile

import numpy as np

import pgl_dist
from benchmarks.measure import PGL_DIST, measure, print_table
from pgl_dist.evaluation.classification import class_matrix, classify, scored_rows
from pgl_dist.models.skipgram.tables import run_tables

HEADER = ["Data", "Job", "Ranks", "Sharding", "Micro-F1", "Link MRR", "Micro-F1 of the node table"]


def node_table_f1(run: pgl_dist.Run) -> float:
    graph = run.graph
    if graph is None or graph.labels is None or not run.config.smooth_rounds:
        return math.nan
    rows = scored_rows(graph.ids, graph.labels)
    return classify(run_tables(run)[0].read(rows), class_matrix(graph.labels, rows))["micro_f1"]


def train(words: list[str]) -> tuple[str, list[float]]:
    """The sharding that the job took, and its scores."""
    with tempfile.TemporaryDirectory() as folder:
        measure([*PGL_DIST, "train", *words, f"output={folder}/run"])
        run = pgl_dist.load_run(f"{folder}/run")
        scores = [run.metrics.get("micro_f1", math.nan), run.metrics["mrr"], node_table_f1(run)]
        return run.result["table_layout"]["sharding"], scores


def mean_scores(words: list[str], ranks: int, seeds: int) -> list[object]:
    runs = [train([*words, f"seed={seed}", f"--ranks={ranks}"]) for seed in range(seeds)]
    means = np.mean([scores for _, scores in runs], axis=0)
    sharding = runs[0][0] if ranks > 1 else ""
    return [ranks, sharding, *("" if math.isnan(mean) else f"{mean:.3f}" for mean in means)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", nargs="+", help="Each a dataset and its keys, in quotes.")
    parser.add_argument(
        "--jobs", nargs="+", default=["fast", "deepwalk"], help="Each a recipe and keys, in quotes."
    )
    parser.add_argument("--ranks", type=int, nargs="+", default=[1, 8])
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--holdout", type=float, default=0.1, help="For the links' score.")
    options, rows = parser.parse_args(), []
    for data in options.data:
        for job in options.jobs:
            words = f"{job} holdout={options.holdout} dataset={data}".split()
            for ranks in options.ranks:
                rows.append([data, f"`{job}`", *mean_scores(words, ranks, options.seeds)])
                print(*rows[-1], file=sys.stderr, flush=True)  # the whole table takes long
    print_table(f"Means of {options.seeds} seed(s)", HEADER, rows)


if __name__ == "__main__":
    main()

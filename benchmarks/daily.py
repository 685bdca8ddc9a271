"""Updates of vectors beside full runs: one day's time and quality, and the quality after many."""

import argparse
import shutil
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow import csv

import pgl_dist
from benchmarks.measure import PGL_DIST, measure, print_table
from pgl_dist.evaluation.probe import Probe, fit_probe
from pgl_dist.graph.graph import Graph, arc_sources
from pgl_dist.runs.update_job import drift_of

NEW_SHARE = 0.01  # of the nodes, each day
FITTED_NODES, SCORED_NODES = 20_000, 50_000  # at most
UNCACHED = {"PGL_DIST_CACHE_GB": "0"}  # a day's file is always new to the cache


class Days:
    """Each node is born on a random day, or on day 0. An edge comes with its later end."""

    def __init__(self, graph: Graph, days: int) -> None:
        assert graph.labels is not None and graph.ids.are_integers, "give numbered, labelled nodes"
        self.labels, self.ids = graph.labels, graph.ids
        random = np.random.default_rng(0)
        draws = random.random(graph.num_nodes)
        born = (days - np.floor(draws / NEW_SHARE)).clip(min=0).astype(np.int8)
        edges = np.column_stack([arc_sources(graph), graph.neighbors])
        self._edges = edges[edges[:, 0] <= edges[:, 1]]
        self._edge_days = born[self._edges].max(axis=1)
        is_old = np.zeros(graph.num_nodes, bool)
        is_old[self._edges[self._edge_days == 0]] = True
        rows = random.permutation(graph.labels.labelled_rows())
        rows = rows[graph.outdegree()[rows] > 0]
        self.fitted = rows[is_old[rows]][: min(FITTED_NODES, is_old.sum() // 2)]
        others = rows[~np.isin(rows, self.fitted)]
        self.every = others[:SCORED_NODES]
        self.old = others[is_old[others]][:SCORED_NODES]
        self.new = others[~is_old[others]][:SCORED_NODES]

    def write(self, path: Path, first: int, last: int) -> Path:
        chosen = self._edges[(self._edge_days >= first) & (self._edge_days <= last)]
        ends = [self.ids.take(end).values for end in chosen.T]
        csv.write_csv(pa.table(ends, names=["source", "target"]), path)
        return path

    def classifier(self, run: pgl_dist.Run) -> Probe:
        truth = self.labels.indicators(self.fitted)
        return fit_probe(self._vectors(run, self.fitted), truth, len(self.fitted))

    def micro_f1(self, classifier: Probe, run: pgl_dist.Run, rows: np.ndarray) -> float:
        """Each node is given as many classes as it has."""
        truth, scores = self.labels.indicators(rows), classifier.outputs(self._vectors(run, rows))
        chosen = (-scores).argsort(axis=1).argsort(axis=1) < truth.sum(axis=1, keepdims=True)
        return round(float((chosen & truth).sum() / truth.sum()), 4)

    def _vectors(self, run: pgl_dist.Run, rows: np.ndarray) -> np.ndarray:
        return np.asarray(run.embeddings[run.ids.rows_of(self.ids.take(rows).values)])


def mean_cosine(old: pgl_dist.Run, new: pgl_dist.Run) -> str:
    rows = new.ids.rows_of(old.ids.values)
    drift = sum(
        drift_of(own, new.embeddings[rows[at]]).sum() for at, own in old.vector_file.pieces()
    )
    return f"{1 - drift / len(rows):.4f}"


def compare(graph: Graph, options: argparse.Namespace, folder: Path) -> None:
    days, last = Days(graph, options.days), options.days

    def timed(*words: object, output: str, repeats: int = 1) -> tuple[pgl_dist.Run, float]:
        seconds = []
        for _ in range(repeats):
            shutil.rmtree(folder / output, ignore_errors=True)
            flag = "output" if words[0] == "train" else "--output"
            command = [*PGL_DIST, *words, f"threads={options.threads}", f"{flag}={folder / output}"]
            seconds.append(measure(command, UNCACHED).seconds)
        return pgl_dist.load_run(folder / output), float(np.median(seconds))

    train = ["train", *options.recipe.split()]
    first, _ = timed(*train, f"dataset={days.write(folder / 'old.csv', 0, 0)}", output="0")
    run = first
    for day in range(1, last + 1):
        rows, before = days.write(folder / "new.csv", day, day), run
        if day < last:
            run = before.update(rows, folder / str(day), threads=options.threads)
        else:
            run, seconds = timed("update", run.path, rows, output="last", repeats=options.repeats)
        if before is not first:
            shutil.rmtree(before.path)
    whole = f"dataset={days.write(folder / 'all.csv', 0, last)}"
    full, full_seconds = timed(*train, whole, output="full", repeats=options.repeats)

    table = []
    for name, one, time in (
        (f"{last} update(s)", run, seconds),
        ("A full run", full, full_seconds),
    ):
        classifier = days.classifier(one)
        scores = [days.micro_f1(classifier, one, rows) for rows in (days.every, days.new)]
        table.append([name, f"{time:.2f}", mean_cosine(first, one), *scores])
    title = f"`{options.recipe}` on {options.graph}, with {len(days.new):,} new nodes scored"
    header = ["", "Seconds of one", "Cosine with day 0", "Micro-F1", "Of the new nodes"]
    print_table(title, header, table)
    classifier = days.classifier(first)
    before_and_after = [(first, days.old), (run, days.old), (run, days.every)]
    scores = [days.micro_f1(classifier, *job) for job in before_and_after]
    header = ["Old nodes on day 0", "Old nodes at the end", "All nodes at the end"]
    print_table("Micro-F1 of the classifier of day 0", header, [scores])
    due = [day for day, update in enumerate(run.updates, 1) if update["full_run_due"]]
    print(f"\nA full run was first due on day {due[0]}." if due else "\nNo full run was due.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("graph", help="A dataset with labels, such as generated:nodes=2000000.")
    parser.add_argument("--days", type=int, default=1, choices=range(1, 91), metavar="1..90")
    parser.add_argument("--recipe", default="fast", help="It may be followed by keys.")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--repeats", type=int, default=1, help="Of each timed process.")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        compare(pgl_dist.load_graph(options.graph), options, Path(folder))


if __name__ == "__main__":
    main()

"""Runs embedding jobs, ours and the peers', and compares their times at equal quality."""

import compileall
import random
import tempfile
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import numpy as np

import pgl_dist
from benchmarks.drivers.vectors import write_vectors
from benchmarks.embedders import embed, keys_of, suffix_of, title_of
from benchmarks.measure import PGL_DIST, Measurement, measure, print_table
from benchmarks.peers import PeerFailed
from pgl_dist.errors import UserError
from pgl_dist.storage.atomic import remove

TOLERANCE = 0.005  # of Micro-F1, in the peer's favour: about twice the noise of a run
MOST_SCORED = 20_000  # labelled nodes


class Result(NamedTuple):
    name: str
    ours: bool
    seconds: float
    peak_mb: float
    micro_f1: float
    macro_f1: float


def fastest_equal(job: Result, results: Iterable[Result]) -> Result | None:
    """The fastest peer whose vectors are as good as the job's."""
    equal = [r for r in results if not r.ours and r.micro_f1 >= job.micro_f1 - TOLERANCE]
    return min(equal, key=lambda result: result.seconds, default=None)


def compare(
    title: str,
    data: Path,
    peers: Sequence[str],
    jobs: Sequence[str],
    threads: int,
    delimiter: str = ",",
    runs: int = 1,
) -> list[Result]:
    """Prints the table. `data` holds edges.csv and group-edges.csv.

    Each job is run `runs` times, and its median time counts.
    """
    compileall.compile_dir(Path(pgl_dist.__file__).parent, quiet=2)  # as pip does for the peers
    edges, finished, results, failures = data / "edges.csv", [], [], []
    with tempfile.TemporaryDirectory() as folder:
        for number, job in enumerate(peers):
            output = Path(folder, f"{number}{suffix_of(job)}")
            try:
                cost = _median([embed(job, edges, output, threads, delimiter) for _ in range(runs)])
                finished.append((title_of(job), False, output, cost))
            except PeerFailed as failure:
                failures.append([title_of(job), str(failure)])
        for number, job in enumerate(jobs):
            output = Path(folder, str(number))
            keys = [f"dataset={edges}", f"threads={threads}", "eval_every=0", f"output={output}"]
            words = [*PGL_DIST, "train", *job.split(), *keys]
            costs = []
            for run in range(runs):
                remove(output)
                # An empty cache, so that we parse the file each time, as the peers do.
                costs.append(measure(words, {"PGL_DIST_DATA": f"{output}-cache-{run}"}))
            cost = _median(costs)
            finished.append((f"`{job}`", True, output, cost))

        labels = Path(folder, "labels.csv")
        nodes = _sample_labels(data / "group-edges.csv", labels)
        with ThreadPoolExecutor(threads) as pool:
            scoring = [pool.submit(_f1, output, labels, nodes) for _, _, output, _ in finished]
        for (name, ours, _, cost), scores in zip(finished, scoring, strict=True):
            try:
                results.append(Result(name, ours, cost.seconds, cost.peak_mb, *scores.result()))
            except UserError as error:
                if ours:
                    raise
                failures.append([name, f"Gave no usable vectors: {error}"])
    header = ["Job", "Seconds", "Over the first", "Peak MB", "Micro-F1", "Macro-F1"]
    header.append("Over the fastest peer of equal quality")
    print_table(title, header, [*(_row(result, results) for result in results), *failures])
    print("", *(f"- {title_of(job)}: `{' '.join(keys_of(job))}`" for job in peers), sep="\n")
    return results


def _median(costs: list[Measurement]) -> Measurement:
    return sorted(costs, key=lambda cost: cost.seconds)[len(costs) // 2]


def _sample_labels(source: Path, target: Path) -> list[str]:
    """Copies the `node,label` lines of a fixed sample of the nodes, and returns those nodes."""
    lines = [(line.partition(",")[0], line) for line in source.read_text().splitlines()]
    nodes = sorted({node for node, _ in lines})
    kept = set(random.Random(0).sample(nodes, min(len(nodes), MOST_SCORED)))
    target.write_text("".join(f"{line}\n" for node, line in lines if node in kept))
    return sorted(kept)


def _f1(output: Path, labels: Path, nodes: Sequence[str]) -> tuple[float, float]:
    # Imported late: a child's peak memory starts from its parent's.
    from pgl_dist.runs.evaluate import evaluate_stored

    if output.suffix == ".npz" and output.exists():
        with np.load(output) as arrays:
            ids, vectors = arrays["ids"], arrays["vectors"]
        scored, output = np.isin(ids, nodes), output.with_suffix(".txt")
        write_vectors(str(output), ids[scored], [vectors[scored]], 0)
    scores = evaluate_stored(output, labels)
    return scores["micro_f1"], scores["macro_f1"]


def _row(job: Result, results: Sequence[Result]) -> list[object]:
    cost = [f"{job.seconds:.2f}", f"{results[0].seconds / job.seconds:.1f}", f"{job.peak_mb:.0f}"]
    row = [job.name, *cost, job.micro_f1, job.macro_f1]
    if job.ours:
        peer = fastest_equal(job, results)
        row.append(f"{peer.seconds / job.seconds:.1f}, over {peer.name}" if peer else "No equal")
    return row

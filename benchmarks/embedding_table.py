"""Runs embedding jobs, ours and the peers', and compares their times at equal quality."""

import compileall
import tempfile
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

import pgl_dist
from benchmarks.embedders import embed, keys_of, suffix_of, title_of
from benchmarks.measure import PGL_DIST, Measurement, measure, print_table
from benchmarks.peers import PeerFailed
from pgl_dist.errors import UserError
from pgl_dist.graph.arrow import from_texts
from pgl_dist.graph.ids import NodeIds
from pgl_dist.storage.atomic import remove

TOLERANCE = 0.005  # of Micro-F1, in the peer's favour: about twice the noise of a run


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

    The jobs take turns `runs` times, and each one's median time counts. A job of ours is timed
    without scoring, unless it has the word `scored`.
    """
    compileall.compile_dir(Path(pgl_dist.__file__).parent, quiet=2)  # as pip does for the peers
    edges, labels = data / "edges.csv", data / "group-edges.csv"
    results, failures = [], {}
    with tempfile.TemporaryDirectory() as folder:
        names = [f"{number}{suffix_of(job)}" for number, job in enumerate(peers)]
        names += [f"run-{number}" for number in range(len(jobs))]
        outputs = {
            job: Path(folder, name) for job, name in zip([*peers, *jobs], names, strict=True)
        }
        costs: dict[str, list[Measurement]] = {job: [] for job in outputs}
        for _ in range(runs):
            for job in [job for job in peers if job not in failures]:
                try:
                    costs[job].append(embed(job, edges, outputs[job], threads, delimiter))
                except PeerFailed as failure:
                    failures[job] = str(failure)
            for job in jobs:
                costs[job].append(_train(job, edges, labels, outputs[job], threads))
        for job in [job for job in outputs if job not in failures]:
            ours, cost = job in jobs, _median(costs[job])
            try:
                scores = _f1(outputs[job], edges, labels)
            except UserError as error:
                if ours:
                    raise
                failures[job] = f"Gave no usable vectors: {error}"
                continue
            name = f"`{job}`" if ours else title_of(job)
            results.append(Result(name, ours, cost.seconds, cost.peak_mb, *scores))
    header = ["Job", "Seconds", "Over the first", "Peak MB", "Micro-F1", "Macro-F1"]
    header.append("Over the fastest peer of equal quality")
    rows = [_row(result, results) for result in results]
    print_table(title, header, [*rows, *([title_of(job), why] for job, why in failures.items())])
    print("", *(f"- {title_of(job)}: `{' '.join(keys_of(job))}`" for job in peers), sep="\n")
    return results


def _median(costs: list[Measurement]) -> Measurement:
    return sorted(costs, key=lambda cost: cost.seconds)[len(costs) // 2]


def _train(job: str, edges: Path, labels: Path, output: Path, threads: int) -> Measurement:
    words = [word for word in job.split() if word != "scored"]
    words.append(f"labels={labels}" if "scored" in job.split() else "eval_every=0")
    words += [f"dataset={edges}", f"threads={threads}", f"output={output}"]
    remove(output)
    # An empty cache, so that we parse the file each time, as the peers do.
    with tempfile.TemporaryDirectory(dir=output.parent) as cache:
        return measure([*PGL_DIST, "train", *words], {"PGL_DIST_DATA": cache})


def _f1(output: Path, edges: Path, labels: Path) -> tuple[float, float]:
    # Imported late: a child's peak memory starts from its parent's.
    from pgl_dist.evaluation.classification import class_matrix, classify, scored_rows
    from pgl_dist.runs.evaluate import evaluate_stored
    from pgl_dist.runs.run import load_run

    if output.suffix == ".npz" and output.exists():
        graph = pgl_dist.load_graph(edges, labels=labels)
        assert graph.labels is not None
        with np.load(output) as arrays:
            ids, vectors = NodeIds(from_texts(arrays["ids"].tolist())), arrays["vectors"]
        rows = scored_rows(graph.ids, graph.labels)
        places = ids.rows_of(graph.ids.take(rows).text())
        if (places < 0).any():
            raise UserError(f"{(places < 0).sum():,} labelled nodes have no vector.")
        scores = classify(vectors[places], class_matrix(graph.labels, rows))
    else:
        scores = evaluate_stored(load_run(output) if output.is_dir() else output, labels)
    return scores["micro_f1"], scores["macro_f1"]


def _row(job: Result, results: Sequence[Result]) -> list[object]:
    cost = [f"{job.seconds:.2f}", f"{results[0].seconds / job.seconds:.1f}", f"{job.peak_mb:.0f}"]
    row = [job.name, *cost, job.micro_f1, job.macro_f1]
    if job.ours:
        peer = fastest_equal(job, results)
        row.append(f"{peer.seconds / job.seconds:.1f}, over {peer.name}" if peer else "No equal")
    return row

"""Runs embedding jobs, ours and the peers', and compares their times at equal quality."""

import tempfile
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from benchmarks.embedders import embed, keys_of, title_of
from benchmarks.measure import PGL_DIST, measure, print_table
from benchmarks.peers import PeerFailed
from pgl_dist.errors import UserError

TOLERANCE = 0.01  # of Micro-F1, in the peer's favour: about three times the noise of a run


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
    title: str, data: Path, peers: Sequence[str], jobs: Sequence[str], threads: int
) -> list[Result]:
    """Prints the table. `data` holds edges.csv and group-edges.csv."""
    edges, finished, results, failures = data / "edges.csv", [], [], []
    with tempfile.TemporaryDirectory() as folder:
        for number, job in enumerate(peers):
            output = Path(folder, f"{number}.txt")
            try:
                finished.append((title_of(job), False, output, embed(job, edges, output, threads)))
            except PeerFailed as failure:
                failures.append([title_of(job), str(failure)])
        for number, job in enumerate(jobs):
            output = Path(folder, str(number))
            keys = [f"dataset={edges}", f"threads={threads}", "eval_every=0", f"output={output}"]
            # An empty cache, so that we parse the file each time, as the peers do.
            cache = {"PGL_DIST_DATA": f"{output}-cache"}
            cost = measure([*PGL_DIST, "train", *job.split(), *keys], cache)
            finished.append((f"`{job}`", True, output, cost))

        # Imported late: a child's peak memory starts from its parent's.
        from pgl_dist.results.evaluate import evaluate_stored

        for name, ours, output, cost in finished:
            try:
                scores = evaluate_stored(output, data / "group-edges.csv")
            except UserError as error:
                if ours:
                    raise
                failures.append([name, f"Gave no usable vectors: {error}"])
            else:
                f1 = scores["micro_f1"], scores["macro_f1"]
                results.append(Result(name, ours, cost.seconds, cost.peak_mb, *f1))
    header = ["Job", "Seconds", "Over the first", "Peak MB", "Micro-F1", "Macro-F1"]
    header.append("Over the fastest peer of equal quality")
    print_table(title, header, [*(_row(result, results) for result in results), *failures])
    print("", *(f"- {title_of(job)}: `{' '.join(keys_of(job))}`" for job in peers), sep="\n")
    return results


def _row(job: Result, results: Sequence[Result]) -> list[object]:
    cost = [f"{job.seconds:.1f}", f"{results[0].seconds / job.seconds:.1f}", f"{job.peak_mb:.0f}"]
    row = [job.name, *cost, job.micro_f1, job.macro_f1]
    if job.ours:
        peer = fastest_equal(job, results)
        row.append(f"{peer.seconds / job.seconds:.1f}, over {peer.name}" if peer else "No equal")
    return row

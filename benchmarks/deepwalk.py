"""The reference DeepWalk job on BlogCatalog beside PecanPy: whole processes, on the same cores."""

import argparse
import tempfile
from pathlib import Path

from benchmarks.chart import draw
from benchmarks.measure import PGL_DIST, measure, print_table
from benchmarks.pecanpy import pecanpy_command
from pgl_dist.data.named import NAMED


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument(
        "jobs", nargs="*", default=["deepwalk"], help="Ours: each a recipe and keys, in quotes."
    )
    parser.add_argument("--chart", type=Path, help="Also draw time against quality here.")
    options = parser.parse_args()
    data = NAMED["blogcatalog"]()
    with tempfile.TemporaryDirectory() as folder:
        peer = Path(folder, "pecanpy.txt")
        command = pecanpy_command(data / "edges.csv", peer, walks=80, threads=options.threads)
        results = {"PecanPy": (peer, measure(command))}
        for number, job in enumerate(options.jobs):
            run = Path(folder, str(number))
            keys = [f"dataset={data / 'edges.csv'}", f"threads={options.threads}", "eval_every=0"]
            # An empty cache, so that we parse the file each time, as the peer does.
            cache = {"PGL_DIST_DATA": f"{run}-cache"}
            ours = measure([*PGL_DIST, "train", *job.split(), *keys, f"output={run}"], cache)
            results[f"`{job}`"] = (run, ours)

        # Imported late: a child's peak memory starts from its parent's.
        from pgl_dist.evaluation.stored import evaluate_stored

        rows, points = [], {}
        for name, (vectors, result) in results.items():
            scores = evaluate_stored(vectors, data / "group-edges.csv")
            ratio = results["PecanPy"][1].seconds / result.seconds
            cost = [f"{result.seconds:.1f}", f"{ratio:.1f}", f"{result.peak_mb:.0f}"]
            points[name] = (result.seconds, scores["micro_f1"])
            rows.append([name, *cost, scores["micro_f1"], scores["macro_f1"]])
    header = ["Job", "Seconds", "Speed-up", "Peak MB", "Micro-F1", "Macro-F1"]
    print_table(f"BlogCatalog, {options.threads} threads", header, rows)
    if options.chart:
        draw(points, f"BlogCatalog on {options.threads} threads", options.chart)


if __name__ == "__main__":
    main()

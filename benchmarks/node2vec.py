"""node2vec on BlogCatalog beside PecanPy, and on a large star, as whole processes."""

import argparse
import tempfile
from pathlib import Path

from benchmarks.measure import PGL_DIST, measure, print_table
from benchmarks.pecanpy import pecanpy_command
from pgl_dist.data.named import NAMED


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--walks", type=int, default=10)
    parser.add_argument("--p", type=float, default=0.25)
    parser.add_argument("--q", type=float, default=0.25)
    parser.add_argument("--leaves", type=int, default=100_000, help="Of the star.")
    parser.add_argument(
        "--data",
        type=Path,
        help="A folder with edges.csv and group-edges.csv. Default: BlogCatalog.",
    )
    options = parser.parse_args()
    data = options.data or NAMED["blogcatalog"]()
    edges, bias = data / "edges.csv", {"p": options.p, "q": options.q}
    train = [*PGL_DIST, "train", "node2vec", f"epoch={options.walks}", f"threads={options.threads}"]
    with tempfile.TemporaryDirectory() as folder:
        peer, run, star = (Path(folder, name) for name in ("pecanpy.txt", "run", "star.txt"))
        command = pecanpy_command(edges, peer, walks=options.walks, threads=options.threads, **bias)
        keys = [f"dataset={edges}", f"p={options.p}", f"q={options.q}", "eval_every=0"]
        results = {
            "PecanPy": (peer, measure(command)),
            "`node2vec`": (run, measure([*train, *keys, f"output={run}"])),
        }
        star.write_text("".join(f"0 {leaf + 1}\n" for leaf in range(options.leaves)))
        on_star = measure([*train, f"dataset={star}", "p=0.25", "q=4", f"output={folder}/star"])

        # Imported late: a child's peak memory starts from its parent's.
        from pgl_dist.evaluation.stored import evaluate_stored

        rows = []
        for name, (vectors, result) in results.items():
            scores = evaluate_stored(vectors, data / "group-edges.csv")
            ratio = results["PecanPy"][1].seconds / result.seconds
            cost = [f"{result.seconds:.1f}", f"{ratio:.1f}", f"{result.peak_mb:.0f}"]
            rows.append([name, *cost, scores["micro_f1"], scores["macro_f1"]])
    job = f"{options.walks} walks a node, {options.threads} threads"
    header = ["Job", "Seconds", "Speed-up", "Peak MB", "Micro-F1", "Macro-F1"]
    print_table(
        f"{options.data or 'BlogCatalog'}, p = {options.p}, q = {options.q}, {job}", header, rows
    )
    star_row = [f"{options.leaves:,}", f"{on_star.seconds:.1f}", f"{on_star.peak_mb:.0f}"]
    print_table(f"A star, p = 0.25, q = 4, {job}", ["Leaves", "Seconds", "Peak MB"], [star_row])


if __name__ == "__main__":
    main()

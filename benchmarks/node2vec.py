"""node2vec on BlogCatalog beside its peers, and on a large star, as whole processes."""

import argparse
import tempfile
from pathlib import Path

from benchmarks.embedding_table import compare
from benchmarks.measure import PGL_DIST, measure, print_table
from pgl_dist.data.datasets.named import NAMED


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
    walks, threads, bias = options.walks, options.threads, f"p={options.p} q={options.q}"
    job = f"{walks} walks a node, {threads} threads"
    # The star is first: a child's peak memory starts from its parent's, which scoring raises.
    with tempfile.TemporaryDirectory() as folder:
        star = Path(folder, "star.txt")
        star.write_text("".join(f"0 {leaf + 1}\n" for leaf in range(options.leaves)))
        keys = [f"dataset={star}", "p=0.25", "q=4", f"epoch={walks}", f"threads={threads}"]
        on_star = measure([*PGL_DIST, "train", "node2vec", *keys, f"output={folder}/star"])
    mode = "" if options.p == options.q == 1 else "mode=SparseOTF"
    peers = [
        f"pecanpy num-walks={walks} {bias} {mode}",
        f"fastnode2vec epochs={walks} {bias} alpha=0.05 table=sum",
    ]
    title = f"{options.data or 'BlogCatalog'}, p = {options.p}, q = {options.q}, {job}"
    # The second job is for the peer whose own settings learn more from a walk.
    jobs = [f"node2vec epoch={count} {bias}" for count in (walks, 3 * walks)]
    compare(title, data, peers, jobs, threads)
    star_row = [f"{options.leaves:,}", f"{on_star.seconds:.1f}", f"{on_star.peak_mb:.0f}"]
    print_table(f"A star, p = 0.25, q = 4, {job}", ["Leaves", "Seconds", "Peak MB"], [star_row])


if __name__ == "__main__":
    main()

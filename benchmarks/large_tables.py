"""DeepWalk with 2 walks a node beside PecanPy, on a graph whose tables exceed the CPU's cache."""

import argparse
import gzip
import tempfile
from pathlib import Path

from benchmarks.measure import PGL_DIST, measure, print_table
from benchmarks.pecanpy import pecanpy_command


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("edges", type=Path, help="Gzipped, with tabs, such as cnr-2000.")
    parser.add_argument("--threads", type=int, default=2)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        edges = Path(folder, "edges.tsv")
        edges.write_bytes(gzip.decompress(options.edges.read_bytes()))
        output, threads = Path(folder, "pecanpy.txt"), options.threads
        peer = measure(pecanpy_command(edges, output, walks=2, threads=threads, delimiter="\t"))
        keys = [f"dataset={edges}", "epoch=2", f"threads={threads}", f"output={folder}/run"]
        ours = measure([*PGL_DIST, "train", "deepwalk", *keys], {"PGL_DIST_DATA": folder})
    rows = [
        [name, f"{job.seconds:.1f}", f"{peer.seconds / job.seconds:.1f}", f"{job.peak_mb:.0f}"]
        for name, job in (("PecanPy", peer), ("`deepwalk epoch=2`", ours))
    ]
    print_table(options.edges.name, ["Job", "Seconds", "Speed-up", "Peak MB"], rows)


if __name__ == "__main__":
    main()

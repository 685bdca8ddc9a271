"""DeepWalk with 2 walks a node beside PecanPy, on a graph whose tables exceed the CPU's cache."""

import argparse
import gzip
import tempfile
from pathlib import Path

from benchmarks.embedders import embed
from benchmarks.measure import PGL_DIST, measure, print_table
from benchmarks.peers import PeerFailed


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("edges", type=Path, help="Gzipped, with tabs, such as cnr-2000.")
    parser.add_argument("--threads", type=int, default=2)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        edges = Path(folder, "edges.tsv")
        edges.write_bytes(gzip.decompress(options.edges.read_bytes()))
        output, threads = Path(folder, "pecanpy.txt"), options.threads
        keys = [f"dataset={edges}", "epoch=2", f"threads={threads}", f"output={folder}/run"]
        ours = measure([*PGL_DIST, "train", "deepwalk", *keys], {"PGL_DIST_DATA": folder})
        try:
            peer = embed("pecanpy num-walks=2", edges, output, threads, delimiter="\t")
            rows = [["PecanPy", f"{peer.seconds:.1f}", "1.0", f"{peer.peak_mb:.0f}"]]
            ratio = f"{peer.seconds / ours.seconds:.1f}"
        except PeerFailed as failure:
            rows, ratio = [["PecanPy", str(failure)]], ""
    rows.append(["`deepwalk epoch=2`", f"{ours.seconds:.1f}", ratio, f"{ours.peak_mb:.0f}"])
    print_table(options.edges.name, ["Job", "Seconds", "Speed-up", "Peak MB"], rows)


if __name__ == "__main__":
    main()

"""`neighbors --all` beside faiss's exact index, as whole processes."""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq

from benchmarks.measure import PGL_DIST, Measurement, measure, print_table
from benchmarks.peers import PeerFailed, run_peer


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", help="A run folder, or a dataset to train `fast` on.")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--top", type=int, default=10)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder, run = Path(name), Path(options.source)
        if not (run / "run.json").exists():
            keys = [f"dataset={run}", "eval_every=0", f"output={(run := folder / 'run')}"]
            measure([*PGL_DIST, "train", "fast", *keys])
        words = [*PGL_DIST, "neighbors", run, "--all", "--top", options.top]
        words += ["--threads", options.threads, "--output"]
        exact = measure([*words, folder / "exact.parquet"])
        quick = measure([*words, folder / "quick.parquet", "--approximate"])
        recall = quick.output.partition(": recall ")[2].split()[0]
        rows = [_row("pgl-dist", exact), _row("pgl-dist --approximate", quick, f"recall {recall}")]
        arguments = [f"--vectors={run / 'embeddings.npy'}", f"--top={options.top}"]
        arguments.append(f"--output={folder / 'faiss.npy'}")
        try:
            peer = run_peer(
                "faiss", "benchmarks.drivers.faiss_neighbors", arguments, options.threads
            )
            ours = pq.read_table(folder / "exact.parquet")["score"].to_numpy()
            gap = np.abs(np.load(folder / "faiss.npy").ravel() - ours).max()
            rows.append(_row("faiss IndexFlatIP", peer, f"cosines differ by {gap:.0e} at most"))
        except PeerFailed as failure:
            rows.append(["faiss IndexFlatIP", str(failure)])
        nodes, columns = np.load(run / "embeddings.npy", mmap_mode="r").shape
    title = f"{options.top} neighbours of {nodes:,} nodes in {columns} columns"
    print_table(f"{title}, {options.threads} threads", ["", "Seconds", "Peak MB", ""], rows)


def _row(name: str, taken: Measurement, remark: str = "") -> list[str]:
    return [name, f"{taken.seconds:.1f}", f"{taken.peak_mb:.0f}", remark]


if __name__ == "__main__":
    main()

"""Sampled and unsupervised GraphSAGE beside DGL and PyG, on the same graph, features and cores.

All take 100 random features, 47 classes, every node training, fan-out 10 and 25, dropout 0.5 and
Adam. Start-up and evaluation are left out. A peer runs with and without a loader process, and its
faster time counts.
"""

import argparse
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from benchmarks.measure import print_table
from benchmarks.peers import PEERS, PeerFailed
from benchmarks.sampled_job import TRAINERS, train_ours, train_peer

PEER_EDGE_STEPS = 20  # an epoch of edges would take DGL minutes
KEYS = {"fan_out": [10, 25], "learning_rate": 0.003, "weight_decay": 0.0, "dropout": 0.5}
# The trainer, the hidden size and the batch size.
JOBS = {
    "16": ("sampled", 16, 1000),
    "256": ("sampled", 256, 1000),
    "unsupervised": ("unsupervised", 16, 10_000),
}


def rows_of(job: str, peers: Sequence[str], folder: Path, threads: int) -> Iterator[list[str]]:
    trainer, hidden, batch = JOBS[job]
    title, epochs = f"{trainer}, hidden {hidden}, batch {batch:,}", 3 if trainer == "sampled" else 1
    keys = {**KEYS, "trainer": trainer, "hidden_size": hidden, "batch_size": batch}
    keys |= {"threads": threads, "epoch": epochs, "eval_every": 0}
    last, peak = train_ours(keys, folder, folder / job)
    seconds, steps = last["seconds"], last["step"] // epochs
    yield [title, "pgl-dist", f"{seconds:.2f}", f"{peak:.0f}"]
    timed = steps if trainer == "sampled" else min(steps, PEER_EDGE_STEPS)
    for name in (name for name in peers if trainer in TRAINERS[name]):
        try:
            runs = (
                train_peer(name, keys, folder, timed, workers=n) for n in range(min(threads, 2))
            )
            [step], peak = min(runs)
            cells = [f"{step * steps:.2f}", f"{peak:.0f}", f"{step * steps / seconds:.1f}"]
        except PeerFailed as failure:
            cells = [str(failure)]
        yield [title, PEERS[name].title, *cells]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset", nargs="?", default="generated:nodes=75000,edges=1300000")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--jobs", nargs="+", choices=JOBS, default=list(JOBS))
    parser.add_argument("--peers", nargs="*", choices=TRAINERS, default=list(TRAINERS))
    options = parser.parse_args()
    rows: list[list[str]] = []
    with tempfile.TemporaryDirectory() as name:
        # In a process of its own: a child's peak memory starts from its parent's.
        code = "import sys, benchmarks.sampled_job as b; b.write_data(*sys.argv[1:], made_up=True)"
        subprocess.run([sys.executable, "-c", code, options.dataset, name], check=True)
        for job in dict.fromkeys(options.jobs):
            rows += rows_of(job, options.peers, Path(name), options.threads)
    header = ["GraphSAGE", "Tool", "Seconds an epoch", "Peak MB", "Our speed-up"]
    print_table(f"{Path(options.dataset).name}, {options.threads} threads", header, rows)


if __name__ == "__main__":
    main()

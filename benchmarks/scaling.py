"""How DeepWalk's training time falls with threads and ranks. Start-up is shown apart."""

import argparse
import tempfile

import pgl_dist
from benchmarks.measure import PGL_DIST, measure, print_table

_FUSED, _PROGRAM = "deepwalk epoch=40", "deepwalk engine=program epoch=3"
# Each job is compared with one rank of one thread on the same engine.
JOBS = {
    _FUSED: ["threads=2", "threads=1 --ranks=2", "threads=1 --ranks=2 sharding=replicated"],
    _PROGRAM: ["threads=1 --ranks=2", "threads=1 --ranks=2 sharding=replicated"],
}


def run(words: str, dataset: str) -> tuple[float, float, float]:
    """Training seconds, whole seconds, and bytes that a rank sends for each walk."""
    with tempfile.TemporaryDirectory() as folder:
        keys = [f"dataset={dataset}", "eval_every=0", f"output={folder}/run"]
        whole = measure([*PGL_DIST, "train", *words.split(), *keys]).seconds
        done = pgl_dist.load_run(f"{folder}/run")
        walks = len(done.ids) * done.config.epoch
        return sum(done.result["epoch_seconds"]), whole, done.result["bytes_sent"][0] / walks


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset", nargs="?", default="BlogCatalog")
    dataset = parser.parse_args().dataset
    rows = []
    for job, variants in JOBS.items():
        results = {keys: run(f"{job} {keys}", dataset) for keys in ["threads=1", *variants]}
        for keys, (training, whole, sent) in results.items():
            ratio = results["threads=1"][0] / training
            figures = [f"{training:.1f}", f"{ratio:.2f}", f"{whole:.1f}", f"{sent:,.0f}"]
            rows.append([f"`{job} {keys}`", *figures])
    header = ["Job", "Training seconds", "Speed-up", "Whole seconds", "Bytes sent a walk"]
    print_table(dataset, header, rows)


if __name__ == "__main__":
    main()

"""How DeepWalk's training time falls with threads and ranks. Start-up is shown apart.

Ranks go at the pace of the slower core, and a virtual machine's cores are slowed by its neighbours
at random. The fastest epoch shows what the code costs, and the median what this machine gives.
Two jobs of one thread side by side share nothing, so they show the most that two cores can give.
"""

import argparse
import statistics
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

import pgl_dist
from benchmarks.measure import PGL_DIST, measure, print_table

_RANKS = ["threads=1 --ranks=2", "threads=1 --ranks=2 sharding=replicated"]
# Each job is compared with one rank of one thread on the same engine.
JOBS = {"deepwalk epoch=20": ["threads=2", *_RANKS], "deepwalk_distributed epoch=5": _RANKS}


@dataclass
class Runs:
    epochs: list[float] = field(default_factory=list)  # seconds
    others: list[float] = field(default_factory=list)  # seconds of each run outside its epochs
    sent: float = 0  # bytes, by a rank for each walk

    def add(self, words: str, dataset: str) -> None:
        with tempfile.TemporaryDirectory() as folder:
            keys = [f"dataset={dataset}", "eval_every=0", f"output={folder}/run"]
            whole = measure([*PGL_DIST, "train", *words.split(), *keys]).seconds
            done = pgl_dist.load_run(f"{folder}/run")
            self.epochs += done.result["epoch_seconds"]
            self.others.append(whole - sum(done.result["epoch_seconds"]))
            self.sent = done.result["bytes_sent"][0] / (len(done.ids) * done.config.epoch)

    def add_side_by_side(self, words: str, dataset: str) -> None:
        """Two jobs do two epochs in the time of the slower."""
        first, second = Runs(), Runs()
        with ThreadPoolExecutor(2) as pool:
            list(pool.map(lambda runs: runs.add(words, dataset), (first, second)))
        self.epochs += [max(pair) / 2 for pair in zip(first.epochs, second.epochs, strict=True)]
        self.others += first.others + second.others

    def figures(self, baseline: "Runs") -> list[str]:
        cells = []
        for pick in (min, statistics.median):
            seconds = pick(self.epochs)
            cells += [f"{seconds:.3f}", f"{pick(baseline.epochs) / seconds:.2f}"]
        return [*cells, f"{statistics.median(self.others):.1f}", f"{self.sent:,.0f}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset", nargs="?", default="BlogCatalog")
    parser.add_argument("--rounds", type=int, default=3, help="The layouts take turns.")
    options = parser.parse_args()
    rows = []
    for job, variants in JOBS.items():
        results = {keys: Runs() for keys in ["threads=1", *variants]}
        apart = Runs()
        for _ in range(options.rounds):
            for keys, runs in results.items():
                runs.add(f"{job} {keys}", options.dataset)
            apart.add_side_by_side(f"{job} threads=1", options.dataset)
        baseline = results["threads=1"]
        rows += [[f"`{job} {keys}`", *runs.figures(baseline)] for keys, runs in results.items()]
        rows.append([f"Two of `{job} threads=1`, side by side", *apart.figures(baseline)])
    header = ["Job", "Fastest epoch", "Speed-up", "Median epoch", "Speed-up"]
    print_table(options.dataset, [*header, "Other seconds", "Bytes sent a walk"], rows)


if __name__ == "__main__":
    main()

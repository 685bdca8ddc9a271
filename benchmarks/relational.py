"""The recipe `relational` on real tables, with no key but the data's.

formula1 is RelBench's driver-dnf. Rolling sees all rows before each label's date, and frozen trains
and predicts on tables that end with 2009. On bitcoin_otc the label is whether a rating is negative.
"""

import argparse
import json
import statistics
import tempfile
import time
from pathlib import Path
from typing import Any

import pandas as pd

import pgl_dist
from benchmarks.measure import print_table
from benchmarks.peers import PeerFailed, run_peer
from pgl_dist.config.data import DataKeys
from pgl_dist.data.related.propose import propose

CASES = ("formula1-rolling", "formula1-frozen", "bitcoin_otc")
FROZEN_AT = "2010-01-01"


def data_keys(case: str, data: Path, scratch: Path) -> dict[str, Any]:
    if case == "bitcoin_otc":
        names = ["source", "target", "rating", "time"]
        ratings = pd.read_csv(data / case / "soc-sign-bitcoinotc.csv.gz", names=names)
        ratings["negative"] = (ratings.rating < 0).astype(int)
        ratings.to_csv(scratch / "ratings.csv", index=False)
        links = {"source": "users", "target": "users"}
        table = {"path": scratch / "ratings.csv", "time": "time", "links": links}
        targets = {"table": "ratings", "label": "negative", "hide": ["rating"]}
        return {"tables": {"users": {}, "ratings": table}, "targets": targets}
    keys, _ = propose(data / "formula1", DataKeys())
    for name, table in keys["tables"].items():
        if case.endswith("frozen") and "time" in table:
            rows = pd.read_csv(data / "formula1" / table["path"])
            table["path"] = scratch / f"{name}.csv"
            rows[rows[table["time"]] < FROZEN_AT].to_csv(table["path"], index=False)
    return keys


def lightgbm(ratings: Path, run: pgl_dist.Run, seeds: list[int]) -> list[str]:
    """On the run's own split. The file is in the order of time, as the run's targets are."""
    assert run.graph and run.graph.split
    sizes = len(run.graph.split.train), len(run.graph.split.valid)
    try:
        done = run_peer(
            "lightgbm", "benchmarks.drivers.lightgbm_edges", [ratings, *sizes, *seeds], 1
        )
    except PeerFailed as failure:
        return [str(failure)]
    scores = json.loads(done.output.splitlines()[-1])
    return [f"{scores['test']:.3f}, refitted {scores['refitted_test']:.3f}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="holds the folders formula1 and bitcoin_otc")
    parser.add_argument("--cases", nargs="+", choices=CASES, default=CASES)
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--threads", type=int, default=2)
    options, rows = parser.parse_args(), []
    for case in options.cases:
        with tempfile.TemporaryDirectory() as name:
            scratch = Path(name)
            keys = data_keys(case, options.data, scratch) | {"threads": options.threads}
            began, cpu = time.perf_counter(), time.process_time()
            runs = [
                pgl_dist.train("relational", **keys, seed=seed, output=scratch / str(seed))
                for seed in options.seeds
            ]
            spent = time.perf_counter() - began, time.process_time() - cpu
            means = [
                statistics.mean(run.metrics[name] for run in runs)
                for name in ("valid", "test", "own_table_test")
            ]
            by_seed = ", ".join(f"{run.metrics['test']:.3f}" for run in runs)
            row = [case, *(f"{mean:.3f}" for mean in means), by_seed]
            row += [f"{seconds / len(runs):.0f}" for seconds in spent]
            if case == "bitcoin_otc":
                row += lightgbm(scratch / "ratings.csv", runs[0], options.seeds)
            rows.append(row)
    header = ["Data", "Valid", "Test", "Own table", "By seed", "Seconds", "CPU seconds", "LightGBM"]
    print_table(f"AUC, the mean of seeds {options.seeds}", header, rows)


if __name__ == "__main__":
    main()

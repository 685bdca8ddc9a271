"""The recipe `recommend` beside a tuned ALS, from the file to every user's list, and for one."""

import argparse
import csv
import json
import sys
import tempfile
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path

import numpy as np

import pgl_dist
from benchmarks.measure import PGL_DIST, Measurement, measure, print_table
from benchmarks.peers import PeerFailed, run_peer

# Users, items, a user's mean number of items, and how much taste counts against chance.
GENERATED = {"dense": (943, 1682, 100, 0.8), "sparse": (8000, 6000, 6, 1.3)}
TIMED_USERS = 500


def generated_log(users: int, items: int, mean: int, sharpness: float) -> np.ndarray:
    """Users choose by 16 hidden tastes and by each item's appeal. That model suits ALS."""
    random = np.random.default_rng(1)
    tastes = random.normal(size=(users, 16))
    traits = random.normal(size=(items, 16)) / np.sqrt(np.arange(1, 17))
    appeal = 1.3 * random.normal(size=items)
    sizes = random.lognormal(np.log(mean) - 0.4, 0.9, users).astype(int).clip(2, items // 3)
    edges = []
    for user, size in enumerate(sizes):
        liking = sharpness * traits @ tastes[user] + appeal + random.gumbel(size=items)
        edges += [(user, item) for item in np.argpartition(-liking, size)[:size]]
    return np.array(edges)


def split_files(data: str, folder: Path) -> list[Path]:
    """The training and the test file. Unless `data` has its own, a random fifth is for testing."""
    if Path(data).is_dir():
        return [next(Path(data).glob(f"{part}.csv*")) for part in ("train", "test")]
    if data in GENERATED:
        edges = np.unique(generated_log(*GENERATED[data]), axis=0)
    else:
        edges = np.unique(np.loadtxt(data, np.int64, usecols=(0, 1)), axis=0)
    held = np.random.default_rng(0).random(len(edges)) < 0.2
    train, test = edges[~held], edges[held]
    test = test[np.isin(test[:, 0], train[:, 0]) & np.isin(test[:, 1], train[:, 1])]
    for part, rows in (("train", train), ("test", test)):
        np.savetxt(folder / f"{part}.csv", rows, "%d", ",", header="user,item", comments="")
    return [folder / "train.csv", folder / "test.csv"]


def scored(name: str, lists: Path, test: Path, *steps: Measurement) -> list[str]:
    """A row of the table. Every tool's lists are scored here, from its file."""
    graph = pgl_dist.load_graph(test, node_types=["user", "item"], directed=True)
    ids, found = list(graph.ids), defaultdict(list)
    with lists.open(newline="") as file:
        for row in csv.DictReader(file):
            found[row["id"]].append(row["target"])
    gains, scores = 1 / np.log2(np.arange(20) + 2), []
    for user in np.flatnonzero(graph.outdegree()):
        wanted = {ids[n] for n in graph.neighbors[graph.offsets[user] : graph.offsets[user + 1]]}
        hits = [place for place, item in enumerate(found[ids[user]]) if item in wanted]
        scores.append([len(hits) / len(wanted), gains[hits].sum() / gains[: len(wanted)].sum()])
    seconds, peak = sum(step.seconds for step in steps), max(step.peak_mb for step in steps)
    return [name, *(f"{v:.4f}" for v in np.mean(scores, axis=0)), f"{seconds:.1f}", f"{peak:.0f}"]


def one_user_cells(train: Path, serve: Callable[[str], Measurement]) -> list[str]:
    """A list's median time in a process that stays open, and a whole process that makes one."""
    ids = pgl_dist.load_graph(train, node_types=["user", "item"]).ids
    users = [node for node in ids if node.startswith("user:")]
    users = np.random.default_rng(0).permutation(users)[:TIMED_USERS].tolist()
    median = float(serve(f"--users={users}").output.rpartition("median_ms=")[2].split()[0])
    return [f"{median:.2f}", f"{serve(f'--users={users[:1]}').seconds:.2f}"]


def recipe_row(recipe: str, train: Path, test: Path, threads: int, folder: Path) -> list[str]:
    run, lists = folder / recipe, folder / f"{recipe}.csv"
    keys = [f"dataset={train}", "node_types=[user,item]", f"threads={threads}", f"output={run}"]
    trained = measure([*PGL_DIST, "train", recipe, *keys], {"PGL_DIST_CACHE_GB": "0"})
    listed = measure(
        [*PGL_DIST, "recommend", run, "--top=20", f"--threads={threads}", "--output", lists]
    )
    driver = [sys.executable, "-m", "benchmarks.drivers.latency", f"--model={run}"]
    one = one_user_cells(train, lambda users: measure([*driver, users]))
    return scored(f"`{recipe}`", lists, test, trained, listed) + one


def als_row(given: str | None, train: Path, test: Path, threads: int, folder: Path) -> list[str]:
    def run(*words: str) -> Measurement:
        keys = {"train": train, "threads": threads, "model": folder, "output": folder / "als"}
        arguments = [*(f"--{k}={v}" for k, v in keys.items()), *words]
        return run_peer("implicit", "benchmarks.drivers.implicit_als", arguments, threads)

    try:
        if given is None:
            run("--als=64,32,8", "--search=True")
            given = ",".join(f"{value:g}" for value in json.loads((folder / "als").read_text()))
        whole = run(f"--als={given}", "--search=False")
        return scored(f"ALS ({given})", folder / "als", test, whole) + one_user_cells(train, run)
    except PeerFailed as failure:
        return ["ALS", str(failure)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "data",
        nargs="*",
        default=list(GENERATED),
        help="`dense`, `sparse`, a file of `user item` numbers, or a folder with train.csv and "
        "test.csv, whose header is user,item.",
    )
    parser.add_argument("--recipes", nargs="*", default=["recommend"])
    parser.add_argument(
        "--als", help="FACTORS,REGULARIZATION,ALPHA. Default: searched for, which is not timed."
    )
    parser.add_argument("--threads", type=int, default=2)
    options = parser.parse_args()
    for data in options.data:
        with tempfile.TemporaryDirectory() as name:
            train, test = split_files(data, Path(name))
            job = train, test, options.threads, Path(name)
            rows = [recipe_row(recipe, *job) for recipe in options.recipes]
            rows.append(als_row(options.als, *job))
        header = [
            "",
            "Recall@20",
            "NDCG@20",
            "Seconds",
            "Peak MB",
            "One list, ms",
            "A process for one list, s",
        ]
        print_table(f"{data}, {options.threads} threads", header, rows)


if __name__ == "__main__":
    main()

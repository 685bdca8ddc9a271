"""The recommender from day to day: an update beside a new fit, new items, and trends."""

import argparse
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import csv

import pgl_dist
from benchmarks.daily import UNCACHED, mean_cosine
from benchmarks.measure import PGL_DIST, measure, print_table

TYPES = ["user", "item"]
TOP, DAY = 20, 86_400


def update_beside_fit(data: Path, share: float, threads: int, seed: int, folder: Path) -> None:
    """The last rows of train.csv are the update."""
    train, test = (next(data.glob(f"{part}.csv*")) for part in ("train", "test"))
    rows = csv.read_csv(train)
    cut = round(len(rows) * (1 - share))
    for name, part in (("old", rows[:cut]), ("new", rows[cut:]), ("all", rows)):
        csv.write_csv(part, folder / f"{name}.csv")
    fit = [*PGL_DIST, "train", "recommend", "node_types=[user,item]", f"seed={seed}"]
    jobs: dict[str, list[object]] = {
        "old": [*fit, f"dataset={folder / 'old.csv'}", f"output={folder / 'old'}"],
        "update": [
            *PGL_DIST,
            "update",
            folder / "old",
            folder / "new.csv",
            "--output",
            folder / "update",
        ],
        "fit": [*fit, f"dataset={folder / 'all.csv'}", f"output={folder / 'fit'}"],
    }
    seconds = {
        k: measure([*job, f"threads={threads}"], UNCACHED).seconds for k, job in jobs.items()
    }
    had = set(zip(*rows.to_pydict().values(), strict=True))
    wanted: dict[int, set[int]] = {}
    for user, item in zip(*csv.read_csv(test).to_pydict().values(), strict=True):
        wanted.setdefault(user, set()).add(item)
    old, table = pgl_dist.load_run(folder / "old"), []
    for name, title in (("update", "An update"), ("fit", "A new fit")):
        run = pgl_dist.load_run(folder / name)
        lists = run.recommend(top=TOP).to_pandas("native")
        pairs = list(zip(lists["id"].tolist(), lists["target"].tolist(), strict=True))
        recall = sum(1 / len(wanted[u]) for u, i in pairs if i in wanted.get(u, ())) / len(wanted)
        owned = sum(pair in had for pair in pairs)
        table.append([title, f"{seconds[name]:.2f}", f"{recall:.4f}", mean_cosine(old, run), owned])
    header = ["", "Seconds", "Recall@20", "Cosine with the old vectors", "Listed items already had"]
    print_table(f"{data.name}, with its last {share:.0%} as new rows", header, table)


def choices(random: np.random.Generator, liking: np.ndarray, count: int) -> np.ndarray:
    """[users, count]: distinct items, drawn by the exponential of `liking`."""
    return np.argpartition(-(liking + random.gumbel(size=liking.shape)), count)[:, :count]


def new_item_recall(users: int, items: int, folder: Path) -> tuple[float, float]:
    """Recall@20 of the items that have only features, and that of chance.

    Users choose by hidden traits and appeal. A genre and four noisy numbers show some traits, and
    the price shows none. A tenth of the items are new, so all their rows are in the test.
    """
    random = np.random.default_rng(0)
    genres = random.integers(12, size=items)
    traits = random.normal(size=(12, 8))[genres] + 0.6 * random.normal(size=(items, 8))
    liking = 0.6 * random.normal(size=(users, 8)) @ traits.T + random.normal(size=items)
    pairs = np.column_stack([np.repeat(np.arange(users), 25), choices(random, liking, 25).ravel()])
    shown = traits[:, :4] + 0.5 * random.normal(size=(items, 4))
    features = {"item": np.arange(items), "genre": [f"g{genre}" for genre in genres]}
    features |= {"price": random.lognormal(size=items), **{f"x{k}": shown[:, k] for k in range(4)}}
    csv.write_csv(pa.table(features), folder / "items.csv")
    is_new = pairs[:, 1] % 10 == 0
    csv.write_csv(pa.table(list(pairs[~is_new].T), TYPES), folder / "log.csv")
    keys: dict[str, Any] = {
        "dataset": folder / "log.csv",
        "features": folder / "items.csv",
        "embed_size": 64,
    }
    run = pgl_dist.train("recommend", output=folder / "new-items", epoch=1, **keys)
    return run.evaluate(pairs[is_new])["recall@20"], TOP / (items - 0.9 * 25)


def trend_recalls(users: int, items: int, folder: Path) -> dict[str, float]:
    """Recall@20 on the last 3 of 100 days. An item's appeal peaks at its launch, and fades."""
    random = np.random.default_rng(0)
    taste = 0.5 * random.normal(size=(users, 6)) @ random.normal(size=(6, items))
    appeal, launches = random.normal(size=items), random.uniform(-10, 100, items)
    days = []
    for day in range(100):
        active, ages = random.choice(users, users // 5, replace=False), day - launches
        heat = np.where(ages < 0, -np.inf, np.log(0.01 + np.exp(-ages.clip(min=0) / 7)))
        chosen = choices(random, taste[active] + appeal + heat, 1)[:, 0]
        days.append(
            np.column_stack([active, chosen, day * DAY + random.integers(DAY, size=len(active))])
        )
    log, test = np.concatenate(days[:97]), np.concatenate(days[97:])
    csv.write_csv(pa.table(list(log.T), [*TYPES, "time"]), folder / "timed.csv")
    keys: dict[str, Any] = {
        "dataset": folder / "timed.csv",
        "time_column": "time",
        "embed_size": 64,
    }
    run = pgl_dist.train("recommend", output=folder / "trends", epoch=1, **keys)
    scores = run.evaluate(test[:, :2])
    return {
        "`recommend`": scores["recall@20"],
        "Recent popularity, as printed": scores["recent_popularity_recall@20"],
        **{f"The last {n} days": _window_recall(log, test, (97 - n) * DAY) for n in (3, 14)},
        "Popularity": scores["popularity_recall@20"],
    }


def _window_recall(log: np.ndarray, test: np.ndarray, since: int) -> float:
    ranked = np.argsort(-np.bincount(log[log[:, 2] >= since, 1])).tolist()
    recalls = []
    for user in np.intersect1d(test[:, 0], log[:, 0]):
        had = set(log[log[:, 0] == user, 1].tolist())
        if wanted := set(test[test[:, 0] == user, 1].tolist()) - had:
            listed = [item for item in ranked[: TOP + len(had)] if item not in had][:TOP]
            recalls.append(len(wanted.intersection(listed)) / len(wanted))
    return round(float(np.mean(recalls)), 4)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "data",
        nargs="?",
        type=Path,
        help="A folder with train.csv and test.csv, headed user,item. Default: generated logs.",
    )
    parser.add_argument("--share", type=float, default=0.05)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--seed", type=int, default=0, help="Of both fits.")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        if options.data:
            update_beside_fit(
                options.data, options.share, options.threads, options.seed, Path(name)
            )
            return
        recall, chance = new_item_recall(3000, 2000, Path(name))
        print_table("New items", ["Recall@20", "By chance"], [[recall, f"{chance:.4f}"]])
        recalls = trend_recalls(3000, 2000, Path(name))
        print_table("Trends", ["Lists", "Recall@20"], list(recalls.items()))


if __name__ == "__main__":
    main()

"""Generates a shop's database of five related tables, with the question of who will leave.

A customer who gives a poor review, or buys poor products, soon orders less. Only the links show it.
"""

import argparse
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

START, DAYS, HORIZON = np.datetime64("2023-01-01T00:00:00"), 720, 60
TABLES: dict[str, dict[str, Any]] = {
    "customers": {"key": "customer_id", "time": "signed_up"},
    "products": {"key": "product_id"},
    "orders": {"key": "order_id", "time": "placed_at", "links": {"customer_id": "customers"}},
    "items": {"links": {"order_id": "orders", "product_id": "products"}},
    "reviews": {
        "time": "posted_at",
        "links": {"customer_id": "customers", "product_id": "products"},
    },
}
TARGETS = {"table": "customers", "key": "customer_id", "time": "date", "label": "left"}
_ASKED_DAYS = {"train": (360, 420, 480), "valid": (540,), "test": (600,)}


def shop(rows: int, seed: int = 0) -> dict[str, pd.DataFrame]:
    """About `rows` rows in the five tables, and the targets `train`, `valid` and `test`."""
    random = np.random.default_rng(seed)
    people, goods = max(rows // 50, 10), max(rows // 500, 10)
    joined = random.uniform(0, 340, people)
    mood = random.normal(size=people)
    leaves = joined + random.exponential(450 * np.exp(0.8 * mood))
    active = np.minimum(leaves, DAYS) - joined
    pace = random.gamma(3, size=people) * active
    buyers = random.choice(people, int(0.3 * rows), p=pace / pace.sum())
    placed = joined[buyers] + random.random(len(buyers)) * active[buyers]
    quality = np.sort(random.normal(size=goods))
    baskets = random.integers(len(buyers), size=int(0.58 * rows))
    ranks = 0.5 + 0.15 * mood[buyers[baskets]] + random.normal(0, 0.25, len(baskets))
    bought = (ranks.clip(0, 0.999) * goods).astype(int)
    reviewed = random.integers(len(baskets), size=int(0.1 * rows))
    writers = buyers[baskets[reviewed]]
    stars = (3.2 + mood[writers] + random.normal(size=len(writers))).round().clip(1, 5)
    columns: dict[str, dict[str, Any]] = {
        "customers": {
            "customer_id": np.arange(people),
            "signed_up": _moments(joined),
            "age": random.integers(18, 80, people),
            "region": random.choice(["north", "south", "east", "west"], people),
        },
        "products": {
            "product_id": np.arange(goods),
            "grade": (quality + random.normal(0, 0.3, goods)).round(2),
            "shelf": random.choice([f"shelf {k}" for k in range(8)], goods),
        },
        "orders": {
            "order_id": np.arange(len(buyers)),
            "customer_id": buyers,
            "placed_at": _moments(placed),
            "shipped_at": _moments(placed + random.exponential(4, len(buyers))),
            "amount": random.lognormal(3, 1, len(buyers)).round(2),
            "channel": pd.Categorical.from_codes(buyers % 7 % 3, ["web", "app", "store"]),
        },
        "items": {
            "order_id": baskets,
            "product_id": bought,
            "quantity": random.geometric(0.6, len(baskets)),
        },
        "reviews": {
            "customer_id": writers,
            "product_id": bought[reviewed],
            "posted_at": _moments(placed[baskets[reviewed]] + random.exponential(5, len(writers))),
            "stars": stars.astype(int),
        },
    }
    frames = {name: pd.DataFrame(each) for name, each in columns.items()}
    for part, days in _ASKED_DAYS.items():
        frames[part] = pd.concat([_targets(day, buyers, placed) for day in days], ignore_index=True)
    return frames


def keys_for(sources: dict[str, Any]) -> dict[str, Any]:
    """The keys `tables` and `targets`, for what `shop` or `write_shop` gave."""
    tables = {name: {"path": sources[name], **spec} for name, spec in TABLES.items()}
    return {"tables": tables, "targets": TARGETS | {part: sources[part] for part in _ASKED_DAYS}}


def write_shop(
    frames: dict[str, pd.DataFrame], folder: Path, suffix: str = "csv"
) -> dict[str, str]:
    folder.mkdir(parents=True, exist_ok=True)
    paths = {name: str(folder / f"{name}.{suffix}") for name in frames}
    for name, frame in frames.items():
        (frame.to_csv if suffix == "csv" else frame.to_parquet)(paths[name], index=False)
    return paths


def _moments(days: np.ndarray) -> np.ndarray:
    return START + (days * 86_400).astype("timedelta64[s]")


def _targets(day: int, buyers: np.ndarray, placed: np.ndarray) -> pd.DataFrame:
    """Those who ordered lately, and whether they will order no more for a while."""
    asked = np.unique(buyers[(placed < day) & (placed >= day - 2 * HORIZON)])
    stay = np.isin(asked, buyers[(placed >= day) & (placed < day + HORIZON)])
    date = _moments(np.full(len(asked), day))
    return pd.DataFrame({"customer_id": asked, "date": date, "left": (~stay).astype(int)})


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("rows", type=int, nargs="?", default=100_000)
    options = parser.parse_args()
    write_shop(shop(options.rows), options.folder)

"""ALS from `implicit`: searches its settings on a validation split, or writes every user's list.

It can also save its model, and time single users' lists from a saved one.
"""

import csv
import gzip
import json
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from implicit.cpu.als import AlternatingLeastSquares
from scipy import sparse
from threadpoolctl import threadpool_limits

from benchmarks.drivers.latency import print_median_ms
from benchmarks.drivers.vectors import read_keys

Settings = tuple[int, float, float]  # factors, regularization, alpha


def fit(matrix: Any, settings: Settings, threads: int) -> Any:
    factors, regularization, alpha = settings
    model = AlternatingLeastSquares(
        factors, regularization, alpha, iterations=15, num_threads=threads, random_state=0
    )
    model.fit(matrix, show_progress=False)
    return model


def top_lists(model: Any, matrix: Any, users: np.ndarray) -> np.ndarray:
    return np.asarray(model.recommend(users, matrix[users], N=20)[0])


def serve(folder: Path, names: list[str]) -> None:
    model = AlternatingLeastSquares.load(folder / "als.npz")
    matrix, ids = sparse.load_npz(folder / "matrix.npz"), np.load(folder / "ids.npz")
    users, items = ids["users"], ids["items"]

    def list_of(name: str) -> list[str]:
        user = int(np.searchsorted(users, int(name.removeprefix("user:"))))
        return [f"item:{item}" for item in items[model.recommend(user, matrix[user], N=20)[0]]]

    print_median_ms(list_of, names)


def search(matrix: Any, start: Settings, threads: int) -> Settings:
    """Doubles or halves one setting at a time, for as long as NDCG@20 rises."""
    random, held = np.random.default_rng(0), matrix.copy()
    held.data[random.random(held.nnz) > 0.1] = 0
    held.eliminate_zeros()
    kept = matrix - held
    users = random.permutation(np.flatnonzero(held.getnnz(axis=1) * kept.getnnz(axis=1)))[:4000]
    gains = 1 / np.log2(np.arange(20) + 2)
    ideal = np.cumsum(gains)[np.minimum(held[users].getnnz(axis=1), 20) - 1]

    @cache
    def ndcg(settings: Settings) -> float:
        hits = held[users[:, None], top_lists(fit(kept, settings, threads), kept, users)].toarray()
        print(settings, value := float((hits @ gains / ideal).mean()), flush=True)
        return value

    best, before = start, None
    while best != before:
        before = factors, regularization, alpha = best
        best = max([best, *((factors, regularization * s, alpha) for s in (2, 0.5))], key=ndcg)
        best = max([best, *((factors, best[1], alpha * s) for s in (2, 0.5))], key=ndcg)
        sizes = [size for size in (factors * 2, factors // 2) if 8 <= size <= 256]
        best = max([best, *((size, *best[1:]) for size in sizes)], key=ndcg)
    return best


def main() -> None:
    keys = read_keys()
    if "users" in keys:  # a list is one product, which its BLAS may share among the threads
        serve(Path(keys["model"]), keys["users"])
        return
    threadpool_limits(1, "blas")  # as implicit asks, since it has threads of its own
    with (gzip.open if keys["train"].endswith(".gz") else open)(keys["train"], "rt") as file:
        pairs = np.loadtxt(file, np.int64, delimiter=",", skiprows=1)
    (users, rows), (items, columns) = (np.unique(ids, return_inverse=True) for ids in pairs.T)
    matrix = sparse.csr_matrix((np.ones(len(pairs), np.float32), (rows, columns)))
    if keys["search"]:
        Path(keys["output"]).write_text(json.dumps(search(matrix, keys["als"], keys["threads"])))
        return
    model, folder = fit(matrix, keys["als"], keys["threads"]), Path(keys["model"])
    model.save(folder / "als.npz")
    sparse.save_npz(folder / "matrix.npz", matrix, compressed=False)
    np.savez(folder / "ids.npz", users=users, items=items)
    threadpool_limits(keys["threads"], "blas")  # which makes the lists sooner
    lists = top_lists(model, matrix, np.arange(len(users)))
    with Path(keys["output"]).open("w", newline="") as output:
        writer = csv.writer(output)
        writer.writerow(["id", "rank", "target"])
        for user, own in zip(users, items[lists].tolist(), strict=True):
            writer.writerows((f"user:{user}", n, f"item:{item}") for n, item in enumerate(own, 1))


if __name__ == "__main__":
    main()

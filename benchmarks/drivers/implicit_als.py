"""ALS from `implicit`: searches its settings on a validation split, or writes every user's list."""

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

from benchmarks.drivers.vectors import read_keys

Settings = tuple[int, float, float]  # factors, regularization, alpha


def top_lists(matrix: Any, users: np.ndarray, settings: Settings, threads: int) -> np.ndarray:
    factors, regularization, alpha = settings
    model = AlternatingLeastSquares(
        factors, regularization, alpha, iterations=15, num_threads=threads, random_state=0
    )
    model.fit(matrix, show_progress=False)
    return np.asarray(model.recommend(users, matrix[users], N=20)[0])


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
        hits = held[users[:, None], top_lists(kept, users, settings, threads)].toarray()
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
    threadpool_limits(1, "blas")  # as implicit asks, since it has threads of its own
    with (gzip.open if keys["train"].endswith(".gz") else open)(keys["train"], "rt") as file:
        pairs = np.loadtxt(file, np.int64, delimiter=",", skiprows=1)
    (users, rows), (items, columns) = (np.unique(ids, return_inverse=True) for ids in pairs.T)
    matrix = sparse.csr_matrix((np.ones(len(pairs), np.float32), (rows, columns)))
    if keys["search"]:
        Path(keys["output"]).write_text(json.dumps(search(matrix, keys["als"], keys["threads"])))
        return
    lists = top_lists(matrix, np.arange(len(users)), keys["als"], keys["threads"])
    with Path(keys["output"]).open("w", newline="") as output:
        writer = csv.writer(output)
        writer.writerow(["id", "rank", "target"])
        for user, own in zip(users, items[lists].tolist(), strict=True):
            writer.writerows((f"user:{user}", n, f"item:{item}") for n, item in enumerate(own, 1))


if __name__ == "__main__":
    main()

"""The CPU time of scoring 100 nodes of a loaded graph: python -m benchmarks.predict_cost"""

import statistics
import tempfile
import time
from typing import Any

import numpy as np

import pgl_dist

DEGREE, COLUMNS, CHOSEN, REPEATS = 10, 16, 100, 21


def random_graph(nodes: int) -> pgl_dist.Graph:
    random = np.random.default_rng(0)
    return pgl_dist.load_graph(
        random.integers(0, nodes, (nodes * DEGREE // 2, 2)),
        features=random.standard_normal((nodes, COLUMNS), np.float32),
        labels=random.integers(0, 4, nodes),
    )


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        keys: dict[str, Any] = {"epoch": 1, "threads": 1, "scale_features": True, "eval_every": 0}
        run = pgl_dist.train("sage_sampled", random_graph(1000), output=folder, **keys)
        for nodes in (100_000, 1_000_000):
            graph, random, seconds = random_graph(nodes), np.random.default_rng(1), []
            for _ in range(REPEATS):
                chosen, began = random.choice(nodes, CHOSEN), time.process_time()
                run.predict(graph, chosen)
                seconds.append(time.process_time() - began)
            first, median = 1000 * seconds[0], 1000 * statistics.median(seconds)
            print(f"{nodes:,} nodes: median {median:.1f} ms of CPU, first call {first:.1f} ms")


if __name__ == "__main__":
    main()

"""The peak memory of a GCN on wide sparse features: python -m benchmarks.sparse_features"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from scipy import sparse

import pgl_dist

NODES, COLUMNS, SET_IN_A_ROW = 200_000, 100_000, 30


def write_dataset(folder: Path) -> None:
    """A third of a node's columns come from a range that belongs to its class."""
    graph = pgl_dist.generate_graph(nodes=NODES)
    assert graph.labels is not None
    random = np.random.default_rng(0)
    columns = random.integers(0, COLUMNS, (NODES, SET_IN_A_ROW))
    columns[:, ::3] = columns[:, ::3] % 1000 + 1000 * graph.labels.values[:, None]
    offsets = np.arange(NODES + 1) * SET_IN_A_ROW
    values = np.ones(columns.size, np.float32)
    matrix = sparse.csr_matrix((values, columns.ravel(), offsets), (NODES, COLUMNS))
    sparse.save_npz(folder / "features.npz", matrix, compressed=False)
    np.save(folder / "labels.npy", graph.labels.values)
    sources = np.repeat(graph.nodes, graph.outdegree())
    np.save(folder / "edges.npy", np.column_stack([sources, graph.neighbors]))


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        write_dataset(folder)
        data = ["dataset=edges.npy", "features=features.npz", "labels=labels.npy", "threads=1"]
        for recipe, epochs in (("gcn_full", 5), ("gcn_sampled", 1)):
            job = [recipe, *data, f"epoch={epochs}", f"eval_every={epochs}", f"output={recipe}"]
            subprocess.run(
                [sys.executable, "-m", "pgl_dist", "train", *job],
                cwd=folder,
                env={**os.environ, "PGL_DIST_DATA": str(folder / f"cache-{recipe}")},
                stdout=subprocess.DEVNULL,
                check=True,
            )
            result = json.loads((folder / recipe / "result.json").read_text())
            peak, accuracy = result["peak_rss_mb"][0], result["metrics"]["test"]
            print(f"{recipe}: peak {peak:,.0f} MB, test accuracy {accuracy:.3f}")


if __name__ == "__main__":
    main()

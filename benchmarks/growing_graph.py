"""Trains on 90% of BlogCatalog's nodes, then on all of them from those vectors."""

import tempfile

import numpy as np

import pgl_dist
from benchmarks.measure import print_table
from pgl_dist.graph.graph import Graph, build_graph


def without_a_tenth(graph: Graph) -> Graph:
    kept = np.random.default_rng(0).random(graph.num_nodes) < 0.9
    sources, rows = np.repeat(graph.nodes, graph.outdegree()), np.cumsum(kept) - 1
    inside = kept[sources] & kept[graph.neighbors]
    ids = graph.ids.take(np.flatnonzero(kept))
    return build_graph(ids, rows[sources[inside]], rows[graph.neighbors[inside]])


def unit(vectors: np.ndarray) -> np.ndarray:
    return np.asarray(vectors / np.linalg.norm(vectors, axis=1, keepdims=True))


def main() -> None:
    graph = pgl_dist.load_graph("BlogCatalog")
    with tempfile.TemporaryDirectory() as folder:
        old = pgl_dist.train("deepwalk", without_a_tenth(graph), output=f"{folder}/old")
        jobs: dict[str, dict[str, object]] = {
            "From scratch, 80 walks": {"seed": 1},
            "`init_from`, 8 walks": {"init_from": old.path, "epoch": 8},
            "`init_from` and `freeze`, 8 walks": {
                "init_from": old.path,
                "epoch": 8,
                "freeze": True,
            },
        }
        rows = []
        for number, (name, keys) in enumerate(jobs.items()):
            run = pgl_dist.train(
                {**pgl_dist.load_config("deepwalk"), **keys}, graph, output=f"{folder}/{number}"
            )
            had_vector = old.embeddings.any(axis=1)
            now = run.embeddings[run.ids.rows_of(old.ids)[had_vector]]
            cosine = (unit(now) * unit(old.embeddings[had_vector])).sum(axis=1).mean()
            rows.append([name, run.metrics["micro_f1"], f"{cosine:.3f}"])
    print_table("BlogCatalog", ["Job", "Micro-F1", "Mean cosine to the old vectors"], rows)


if __name__ == "__main__":
    main()

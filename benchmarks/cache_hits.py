"""The hit rate of each cache policy over an epoch, beside that of the best fixed set of rows."""

import argparse
from dataclasses import replace
from pathlib import Path

import numpy as np

from benchmarks.measure import print_table
from pgl_dist import load_graph
from pgl_dist.distributed.group import Group
from pgl_dist.graph.graph import Graph
from pgl_dist.graph.node_data import Labels, Split
from pgl_dist.models.gnn.layouts import ReplicatedLayout
from pgl_dist.models.gnn.sampled.batches import BatchMaker
from pgl_dist.models.gnn.sampled.cache import hottest_first, read_counts
from pgl_dist.sampling.steps import StepPlan


def hit_rates(graph: Graph, train: np.ndarray, share: float, batch_size: int) -> list[float]:
    """By degree, by presampling, and with hindsight."""
    blank, group = np.zeros((graph.num_nodes, 1), np.float32), Group("cpu")
    split = Split(train, train[:0], train[:0])
    graph = replace(graph, feature_matrix=blank, labels=Labels.numbered(blank[:, 0]), split=split)
    layout, plan = ReplicatedLayout(graph, group, 1), StepPlan(len(train), batch_size, seed=0)
    make, steps = BatchMaker(layout, plan, [10, 25], group), plan.steps_per_epoch
    reads = read_counts(map(make, range(steps)), graph.num_nodes)
    orders = [hottest_first(policy, layout, make, steps) for policy in ("degree", "presample")]
    held = int(share * graph.num_nodes)
    return [reads[order[:held]].sum() / reads.sum() for order in (*orders, np.argsort(-reads))]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset", nargs="?", default="generated:nodes=75000,edges=1300000")
    parser.add_argument("--share", type=float, default=0.2, help="Of the rows, in the cache.")
    options = parser.parse_args()
    graph, rows = load_graph(options.dataset), []
    order = np.random.default_rng(0).permutation(graph.nodes)
    for training, batch_size in ((1.0, 1000), (0.1, 1000), (1.0, 100)):
        train = np.sort(order[: max(1, int(training * len(order)))])
        rates = hit_rates(graph, train, options.share, batch_size)
        rows.append([f"{training:.0%}", batch_size, *(f"{rate:.3f}" for rate in rates)])
    header = ["Training nodes", "Batch", "`degree`", "`presample`", "Best possible"]
    title = f"{Path(options.dataset).name}, fan-out 10 and 25, {options.share:.0%} of the rows"
    print_table(title, header, rows)


if __name__ == "__main__":
    main()

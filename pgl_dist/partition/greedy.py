"""PaGraph's partitioner, which keeps each training node with the nodes that it samples from."""

import numpy as np

from pgl_dist._native.partition import assign_greedily, reach
from pgl_dist.graph.graph import Graph
from pgl_dist.progress import phase
from pgl_dist.sampling.blocks import reverse_graph


def assign_training_nodes(
    graph: Graph, train_rows: np.ndarray, parts: int, hops: int
) -> np.ndarray:
    """The part of each of `train_rows`, by the rule in csrc/partition/greedy.h, over in-arcs."""
    if parts == 1:
        return np.zeros(len(train_rows), np.int32)
    reverse = reverse_graph(graph)
    rows = np.ascontiguousarray(train_rows, np.int32)
    with phase("Giving the training nodes to parts", len(rows)) as progress:
        offsets, sources = reverse.offsets, reverse.neighbors
        return assign_greedily(offsets, sources, rows, parts, hops, progress.advance)


def closure(graph: Graph, rows: np.ndarray, hops: int) -> np.ndarray:
    """`rows`, and every row with a path of at most `hops` arcs to one of them, ascending."""
    reverse = reverse_graph(graph)
    rows = np.ascontiguousarray(rows, np.int32)
    return np.sort(reach(reverse.offsets, reverse.neighbors, rows, hops))


def greedy_owners(graph: Graph, training: np.ndarray, parts: int, hops: int) -> np.ndarray:
    """Gives every row one owner. `training` marks the training rows.

    Hop by hop, each part takes a fair share of the free rows near its training nodes.
    """
    reverse = reverse_graph(graph)
    rows = np.flatnonzero(training)
    assigned = assign_training_nodes(graph, rows, parts, hops)
    owners = np.full(graph.num_nodes, -1, np.int32)
    owners[rows] = assigned
    room = np.maximum(0, -(-graph.num_nodes // parts) - np.bincount(assigned, minlength=parts))
    for hop in range(1, hops + 1):
        for part in np.flatnonzero(room):
            roots = rows[assigned == part].astype(np.int32)
            near = reach(reverse.offsets, reverse.neighbors, roots, hop)
            taken = near[owners[near] < 0][: room[part]]
            owners[taken] = part
            room[part] -= len(taken)
    free = np.flatnonzero(owners < 0)
    owners[free] = np.repeat(np.arange(parts), room)[: len(free)]
    return owners

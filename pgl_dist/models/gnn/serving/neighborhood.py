"""The k-hop neighbourhoods of a few nodes, at a cost that does not grow with the graph."""

from bisect import bisect_left

import numpy as np

from pgl_dist.graph.arrow import to_numbers
from pgl_dist.graph.graph import Graph
from pgl_dist.graph.ids import NodeIds
from pgl_dist.models.gnn.features.vectors import inward
from pgl_dist.partition.part import arcs_into
from pgl_dist.sampling.blocks import Block


def exact_blocks(graph: Graph, rows: np.ndarray, hops: int) -> list[Block]:
    """With every neighbour, from the input layer to the distinct `rows`."""
    reverse, blocks = inward(graph), []
    for _ in range(hops):
        offsets, places = arcs_into(reverse.offsets, rows)
        ends = np.concatenate([rows, reverse.neighbors[places]])
        _, first, numbers = np.unique(ends, return_index=True, return_inverse=True)
        order = np.argsort(first)  # which puts the destinations first
        sources = np.argsort(order).astype(np.int32)[numbers[len(rows) :]]
        reached = ends[first[order]].astype(np.int32)
        weights = None if reverse.weights is None else reverse.weights[places]
        degrees = _summed_weights(reverse, rows), _summed_weights(graph, reached)
        blocks.append(Block(offsets, sources, weights, reached, *degrees))
        rows = reached
    return blocks[::-1]


def arc_counts(graph: Graph, rows: np.ndarray) -> np.ndarray:
    """[len(rows), 2]: the number of arcs into each row, and out of it."""
    return np.column_stack([g.offsets[rows + 1] - g.offsets[rows] for g in (inward(graph), graph)])


def find_rows(ids: NodeIds, wanted: NodeIds) -> np.ndarray:
    """The row of each id, or -1. Rows follow the sorted ids, so a few are found by bisection."""
    if len(wanted) > len(ids) // 100 + 100:
        return ids.rows_of(wanted.values)
    if ids.are_integers:
        numbers = [int(name) if name.removeprefix("-").isdecimal() else 0 for name in wanted]
        sought = np.array([number if abs(number) < 2**63 else 0 for number in numbers], np.int64)
        rows = np.searchsorted(to_numbers(ids.values), sought)
    else:
        rows = np.array([bisect_left(ids, name) for name in wanted], np.int64)
    rows = rows.clip(max=len(ids) - 1).astype(np.int32)
    missed = np.flatnonzero([a != b for a, b in zip(ids.take(rows), wanted, strict=True)])
    if len(missed):
        rows[missed] = ids.rows_of(wanted.take(missed).values)
    return rows


def _summed_weights(graph: Graph, rows: np.ndarray) -> np.ndarray:
    counts = graph.offsets[rows + 1] - graph.offsets[rows]
    if graph.weights is None:
        return counts.astype(np.float32)
    weights = graph.weights[arcs_into(graph.offsets, rows)[1]]
    owners = np.repeat(np.arange(len(rows)), counts)
    return np.bincount(owners, weights, len(rows)).astype(np.float32)

"""Holds edges out of a graph, and draws the non-edges that they are scored against."""

from dataclasses import dataclass, replace

import numpy as np

from pgl_dist.errors import UserError
from pgl_dist.graph.graph import Graph
from pgl_dist.graph.relations import with_records
from pgl_dist.sampling.keys import generator

MOST_EDGES = 20_000  # that are scored
CANDIDATES = 100  # that each target is ranked among
_REDRAWS = 200


@dataclass(frozen=True)
class LinkTest:
    """The arrays are int32 rows. A pair with no non-edge to be found is left out of its array."""

    edges: np.ndarray  # [edges, 2]: the held-out edges, or a sample of them
    non_edges: np.ndarray  # [about as many, 2]: pairs of the same types that have no edge
    rankings: np.ndarray  # [about as many, 2 + CANDIDATES]: an edge, then other targets
    # [any, 2]: every source and target that a list should find. A target that is no node is -1.
    wanted: np.ndarray | None = None
    relation: str | None = None  # the name of the relation that `wanted` is ranked in


def hold_out(graph: Graph, fraction: float, seed: int) -> tuple[Graph, LinkTest]:
    """Removes that share of the linked pairs, with their arcs both ways. Loops stay."""
    random, nodes = generator(seed, "holdout"), graph.num_nodes
    sources = arc_sources(graph)
    pairs, pair_of_arc = np.unique(pair_keys(sources, graph.neighbors, nodes), return_inverse=True)
    proper = np.flatnonzero(pairs // nodes != pairs % nodes)
    held = np.zeros(len(pairs), bool)
    held[random.choice(proper, held_count(fraction, len(proper)), replace=False)] = True
    kept = ~held[pair_of_arc]
    held_arcs = np.column_stack([sources[~kept], graph.neighbors[~kept]]).astype(np.int32)

    # One arc of each pair, so an undirected edge is ranked from either end with equal chance.
    arcs = random.permutation(np.flatnonzero(~kept))
    arcs = arcs[np.sort(np.unique(pair_of_arc[arcs], return_index=True)[1])[:MOST_EDGES]]
    edges = np.column_stack([sources[arcs], graph.neighbors[arcs]]).astype(np.int32)
    test = _test_of(edges, _NonEdges(graph, pairs, random))
    return without_edges(graph, held_arcs, both_ways=True), replace(test, wanted=held_arcs)


def held_count(fraction: float, edges: int) -> int:
    count = round(fraction * edges)
    if not 0 < count < edges:
        raise UserError(
            f"holdout={fraction} of {edges:,} edges leaves none to "
            f"{'train on' if count else 'score'}. Change holdout."
        )
    return count


def sampled_test(graph: Graph, edges: np.ndarray, seed: int) -> LinkTest:
    """Draws non-edges for a sample of `edges` [n, 2], which may or may not be in `graph`."""
    random, nodes = generator(seed, "holdout", 1), graph.num_nodes
    linked = [
        pair_keys(arc_sources(graph), graph.neighbors, nodes),
        pair_keys(edges[:, 0], edges[:, 1], nodes),
    ]
    draws = _NonEdges(graph, np.sort(np.concatenate(linked)), random)
    return _test_of(edges[random.permutation(len(edges))[:MOST_EDGES]], draws)


def without_edges(
    graph: Graph, edges: np.ndarray, *, both_ways: bool, label: str | None = None
) -> Graph:
    """Removes `edges` [n, 2]. With a `label`, a pair keeps its edges of other relations."""
    nodes, records = graph.num_nodes, graph.records

    def is_held(sources: np.ndarray, targets: np.ndarray) -> np.ndarray:
        held, asked = (
            pair_keys(first, second, nodes, ordered=not both_ways)
            for first, second in (edges.T, (sources, targets))
        )
        held.sort()
        return np.asarray(held.take(np.searchsorted(held, asked), mode="clip") == asked)

    if records is not None:
        held = is_held(records.sources, records.targets)
        if label is not None:
            held &= records.in_relations([label], "target_relation")
        return with_records(graph, records.take(~held))
    sources = arc_sources(graph)
    kept = ~is_held(sources, graph.neighbors)
    offsets = np.concatenate([[0], np.cumsum(np.bincount(sources[kept], minlength=nodes))])
    weights = None if graph.weights is None else graph.weights[kept]
    return replace(graph, offsets=offsets, neighbors=graph.neighbors[kept], weights=weights)


def arc_sources(graph: Graph) -> np.ndarray:
    return np.repeat(graph.nodes, graph.outdegree())


def pair_keys(
    first: np.ndarray, second: np.ndarray, nodes: int, *, ordered: bool = False
) -> np.ndarray:
    """One number for two rows. Unless they are `ordered`, it is the same either way round."""
    if not ordered:
        first, second = np.minimum(first, second), np.maximum(first, second)
    return np.asarray(first.astype(np.int64) * nodes + second)


class _NonEdges:
    def __init__(self, graph: Graph, pairs: np.ndarray, random: np.random.Generator) -> None:
        self._nodes, self._pairs, self._random = graph.num_nodes, pairs, random
        self._types = np.zeros(self._nodes, np.int32) if graph.types is None else graph.types.values
        self._bounds = np.searchsorted(self._types, np.arange(self._types[-1] + 2))

    def instead_of(self, edges: np.ndarray, columns: slice) -> np.ndarray:
        """Replaces those ends of each edge by uniform nodes of their types, until the two ends
        differ and have no edge. A pair that has too few such choices becomes -1."""
        result, pending = edges.copy(), np.arange(len(edges))
        for _ in range(_REDRAWS):
            types = self._types[edges[pending, columns]]
            drawn = self._random.integers(self._bounds[types], self._bounds[types + 1])
            result[pending, columns] = drawn
            first, second = result[pending].T
            wanted = pair_keys(first, second, self._nodes)
            found = self._pairs.take(np.searchsorted(self._pairs, wanted), mode="clip")
            if not len(pending := pending[(found == wanted) | (first == second)]):
                break
        result[pending] = -1
        return result


def _test_of(edges: np.ndarray, draws: _NonEdges) -> LinkTest:
    non_edges = draws.instead_of(edges, slice(0, 2))
    non_edges = non_edges[non_edges[:, 0] >= 0]
    # A source that is linked to nearly all nodes drops out at its first failure.
    rankings = np.pad(edges, [(0, 0), (0, CANDIDATES)])
    usable = np.arange(len(edges))
    for column in range(2, 2 + CANDIDATES):
        targets = draws.instead_of(edges[usable], slice(1, 2))[:, 1]
        rankings[usable, column] = targets
        usable = usable[targets >= 0]
    if not len(non_edges) or not len(usable):
        raise UserError(
            "Nearly all pairs of nodes are linked, so there are no non-edges to score the "
            "held-out edges against. Train without holdout and test_edges."
        )
    return LinkTest(edges, non_edges, rankings[usable])

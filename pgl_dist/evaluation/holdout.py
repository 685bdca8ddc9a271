"""Holds edges out of a graph, and draws the non-edges that they are scored against."""

from dataclasses import dataclass, replace

import numpy as np

from pgl_dist.errors import UserError
from pgl_dist.graph.graph import Graph
from pgl_dist.sampling.keys import generator

MOST_EDGES = 20_000  # that are scored
CANDIDATES = 100  # that each target is ranked among
_REDRAWS = 200


@dataclass(frozen=True)
class LinkTest:
    """All are int32 rows. A pair with no non-edge to be found is left out of its array."""

    edges: np.ndarray  # [edges, 2]: the held-out edges, or a sample of them
    non_edges: np.ndarray  # [about as many, 2]: pairs of the same types that have no edge
    rankings: np.ndarray  # [about as many, 2 + CANDIDATES]: an edge, then other targets


def hold_out(graph: Graph, fraction: float, seed: int) -> tuple[Graph, LinkTest]:
    """Removes that share of the linked pairs, with their arcs both ways. Loops stay."""
    random, nodes = generator(seed, "holdout"), graph.num_nodes
    sources = np.repeat(np.arange(nodes), graph.outdegree())
    pairs, pair_of_arc = np.unique(_pair(sources, graph.neighbors, nodes), return_inverse=True)
    proper = np.flatnonzero(pairs // nodes != pairs % nodes)
    count = round(fraction * len(proper))
    if not 0 < count < len(proper):
        raise UserError(
            f"holdout={fraction} of {len(proper):,} edges leaves none to "
            f"{'train on' if count else 'score'}. Change holdout."
        )
    held = np.zeros(len(pairs), bool)
    held[random.choice(proper, count, replace=False)] = True
    kept = ~held[pair_of_arc]

    # One arc of each pair, so an undirected edge is ranked from either end with equal chance.
    arcs = random.permutation(np.flatnonzero(~kept))
    arcs = arcs[np.sort(np.unique(pair_of_arc[arcs], return_index=True)[1])[:MOST_EDGES]]
    edges = np.column_stack([sources[arcs], graph.neighbors[arcs]]).astype(np.int32)
    test = _test_of(edges, _NonEdges(graph, pairs, random))

    offsets = np.concatenate([[0], np.cumsum(np.bincount(sources[kept], minlength=nodes))])
    weights = None if graph.weights is None else graph.weights[kept]
    return replace(graph, offsets=offsets, neighbors=graph.neighbors[kept], weights=weights), test


def _pair(first: np.ndarray, second: np.ndarray, nodes: int) -> np.ndarray:
    """One number for two rows, in either order."""
    return np.asarray(
        np.minimum(first, second).astype(np.int64) * nodes + np.maximum(first, second)
    )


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
            wanted = _pair(first, second, self._nodes)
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
            "holdout: nearly all pairs of nodes are linked, so there are no non-edges to score "
            "the held-out edges against. Set holdout=0."
        )
    return LinkTest(edges, non_edges, rankings[usable])

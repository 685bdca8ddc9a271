"""Turns a batch of arcs into the pairs that a GNN learns from."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from pgl_dist._native.sampling import Distribution
from pgl_dist.errors import UserError
from pgl_dist.graph.graph import Graph
from pgl_dist.sampling.negatives import DEGREE_POWER, capped
from pgl_dist.sampling.neighbors import distinct_rows

_DRAW_BITS = 30


@dataclass(frozen=True)
class Pairs:
    """Each source is scored against its destination, and then against its negatives."""

    rows: np.ndarray  # int32: the distinct rows of the graph that take part
    sources: np.ndarray  # int32 [arcs]: places in `rows`
    others: np.ndarray  # int32 [arcs, 1 + negatives]: places in `rows`

    @classmethod
    def of(cls, arcs: np.ndarray, negatives: np.ndarray, num_nodes: int) -> "Pairs":
        """From int32 rows of the graph: [2, arcs] and [arcs, negatives]."""
        ends = np.column_stack([arcs.T, negatives])
        rows, numbers = distinct_rows(ends.ravel(), num_nodes)
        numbers = numbers.reshape(ends.shape)
        return cls(rows, numbers[:, 0].copy(), numbers[:, 1:].copy())


class PairSampler(Protocol):
    def pairs(self, arcs: np.ndarray, share: slice, key: int) -> Pairs:
        """For one share of a batch of int32 [2, arcs]."""


class DegreeSampler:
    """Negatives are drawn by in-degree, and follow an arc's place in its batch."""

    def __init__(self, in_degree: np.ndarray, neg_num: int, neg_share: bool) -> None:
        if not in_degree.any():
            raise UserError(
                "The graph has no edges to learn from, or all have weight 0. Check dataset=, or "
                "set weighted=false to ignore weights."
            )
        in_degree = capped(in_degree, DEGREE_POWER)
        self._negatives = Distribution.weighted(np.power(in_degree, DEGREE_POWER, dtype=np.float32))
        self._num_nodes, self._each = len(in_degree), neg_num
        self._group = neg_num if neg_share else 1

    def pairs(self, arcs: np.ndarray, share: slice, key: int) -> Pairs:
        places = np.arange(share.start, share.stop)
        negatives = self._negatives.draw(places // self._group, self._each, key)
        return Pairs.of(arcs[:, share], negatives, self._num_nodes)


class TypedSampler:
    """Negatives are drawn evenly from the destination's type, and follow the arc's two ends."""

    def __init__(self, graph: Graph, neg_num: int) -> None:
        self._num_nodes, self._each = graph.num_nodes, neg_num
        types = np.zeros(1, np.int32) if graph.types is None else graph.types.values
        # The nodes of a type have consecutive rows.
        starts = np.flatnonzero(np.diff(types, prepend=-1))
        self._bounds = np.append(starts, graph.num_nodes)

    def pairs(self, arcs: np.ndarray, share: slice, key: int) -> Pairs:
        sources, destinations = arcs[:, share]
        kinds = np.searchsorted(self._bounds, destinations[:, None], side="right")
        first, stop = self._bounds[kinds - 1], self._bounds[kinds]
        items = sources.astype(np.int64) * self._num_nodes + destinations
        negatives = first + uniform_draws(items, self._each, key) * (stop - first)
        return Pairs.of(arcs[:, share], negatives.astype(np.int32), self._num_nodes)


def uniform_draws(items: np.ndarray, each: int, key: int) -> np.ndarray:
    """[items, each] numbers in [0, 1), which depend on the key and the int64 item alone."""
    draws = Distribution(2**_DRAW_BITS).draw(items, each, key)
    return draws.reshape(len(items), each) / 2**_DRAW_BITS

"""Samples in-neighbours, one hop at a time, and numbers them into blocks."""

from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from pgl_dist._native.neighbors import Sampler, drop_pairs, number_rows
from pgl_dist.sampling.blocks import Block

ALL = -1  # the fan-out that keeps every neighbour


@dataclass(frozen=True)
class Hop:
    """The arcs drawn into some rows, in CSR form. Both ends are rows of the whole graph."""

    rows: np.ndarray  # int32 [destinations]
    offsets: np.ndarray  # int64 [destinations + 1]
    sources: np.ndarray  # int32 [arcs]
    weights: np.ndarray | None  # float32 [arcs]
    scale: np.ndarray  # float32 [destinations]: its arcs in the graph over those drawn

    def without(self, pairs: np.ndarray) -> "Hop":
        """Drops the arcs, either way, between the rows of each column of int32 [2, pairs]."""
        offsets, sources = self.offsets.copy(), self.sources.copy()
        weights = None if self.weights is None else self.weights.copy()
        drop_pairs(offsets, sources, weights, self.rows, pairs)
        weights = None if weights is None else weights[: offsets[-1]]
        return replace(self, offsets=offsets, sources=sources[: offsets[-1]], weights=weights)

    def block(self, in_degree: np.ndarray, out_degree: np.ndarray) -> Block:
        """The degrees are float32 [nodes], of the whole graph. `rows` must be distinct."""
        rows, sources = number_rows(self.rows, self.sources, len(in_degree))
        into, out_of = in_degree.take(self.rows), out_degree.take(rows)
        return Block(self.offsets, sources, self.weights, rows, into, out_of, self.scale)


class HopSampler(Protocol):
    def sample(self, rows: np.ndarray, fan_out: int, key: int) -> Hop: ...


class NeighborSampler:
    """Draws from lists of in-neighbours: those of a whole graph, or of one part's nodes."""

    def __init__(
        self, offsets: np.ndarray, sources: np.ndarray, weights: np.ndarray | None, threads: int = 1
    ) -> None:
        self._native, self._threads = Sampler(offsets, sources, weights), threads

    def sample(
        self, rows: np.ndarray, fan_out: int, key: int, lists: np.ndarray | None = None
    ) -> Hop:
        """Up to `fan_out` arcs into each row, uniformly and without replacement.

        A row's draw depends only on `key`, the row and its list. `lists` says where each row's
        list is, if not at the row's own number.
        """
        lists = rows if lists is None else lists
        return Hop(rows, *self._native.sample(lists, rows, fan_out, key, self._threads))


def distinct_rows(rows: np.ndarray, num_nodes: int) -> tuple[np.ndarray, np.ndarray]:
    """The distinct rows in order of first appearance, and the place of each row among them."""
    return number_rows(rows[:0], rows, num_nodes)

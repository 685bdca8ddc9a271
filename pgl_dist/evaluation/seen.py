"""What other runs have trained on. A job that builds on those runs may score none of it."""

from dataclasses import dataclass

import numpy as np

from pgl_dist.graph.graph import Graph, has_arcs
from pgl_dist.graph.ids import NodeIds


@dataclass(frozen=True)
class SeenByRun:
    run: str  # its folder, for messages
    ids: NodeIds
    graph: Graph | None  # the edges that it trained on; if unknown, any pair of `ids` may be one
    trained: np.ndarray  # the rows whose labels it trained on
    validated: np.ndarray  # the rows whose labels it chose its model by


@dataclass(frozen=True)
class Seen:
    """By a job's inputs, and by the inputs of those. It is false if there are none."""

    by_run: tuple[SeenByRun, ...] = ()

    def __bool__(self) -> bool:
        return bool(self.by_run)

    @property
    def runs(self) -> str:
        """Their folders, for a message."""
        return ", ".join(dict.fromkeys(seen.run for seen in self.by_run))

    def edges(self, ids: NodeIds, pairs: np.ndarray) -> np.ndarray:
        """bool [n]: which `pairs` [n, 2], as rows of `ids`, a run had as an edge, either way."""
        found = np.zeros(len(pairs), bool)
        for seen in self.by_run:
            theirs = np.where(pairs >= 0, seen.ids.rows_of(ids.values)[pairs], -1)
            known = np.flatnonzero((theirs >= 0).all(axis=1))
            if seen.graph is None:
                found[known] = True
                continue
            first, second = theirs[known].T
            found[known] |= has_arcs(seen.graph, first, second)
            if seen.graph.directed:
                found[known] |= has_arcs(seen.graph, second, first)
        return found

    def labels(self, ids: NodeIds, *, trained_only: bool = False) -> np.ndarray:
        """bool by row of `ids`: whether a run has learned from that node's label.

        `trained_only` leaves out those that only chose a model, which may validate again.
        """
        found = np.zeros(len(ids), bool)
        for seen in self.by_run:
            theirs = seen.trained if trained_only else np.union1d(seen.trained, seen.validated)
            if len(theirs):
                rows = ids.rows_of(seen.ids.take(theirs).values)
                found[rows[rows >= 0]] = True
        return found

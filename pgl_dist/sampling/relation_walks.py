"""Walks along a metapath whose steps name relations."""

import numpy as np

from pgl_dist._native.sampling import Walker
from pgl_dist.errors import UserError
from pgl_dist.graph.graph import Graph
from pgl_dist.graph.relations import relation_graph
from pgl_dist.sampling.metapath_schema import Cycle, MetapathSchema


class RelationWalker:
    """A plain walk on a layered graph, which has a layer of nodes for each step of the cycle.

    A layer is a copy of the nodes of its step's type. It keeps only the arcs that the step may
    take, and they lead into the next layer. `starts` are the rows that can take the first step.
    """

    def __init__(self, graph: Graph, schema: MetapathSchema, cycle: Cycle, threads: int) -> None:
        layers = [schema.rows(kind) for kind in cycle.types]
        firsts = np.cumsum([0, *map(len, layers)])
        if firsts[-1] >= 2**31:
            raise UserError("metapaths: a cycle of relations is too long for so many nodes.")
        # Row r of the graph is node r + shifts[k] in layer k.
        self._shifts = (firsts[:-1] - [rows.start for rows in layers]).astype(np.int32)
        by_relation = {
            name: graph if name is None else relation_graph(graph, [name], "metapaths")
            for name in set(cycle.relations)
        }
        degrees, neighbors, weights = [], [], []
        for step, (rows, name) in enumerate(zip(layers, cycle.relations, strict=True)):
            own, after = by_relation[name], (step + 1) % len(layers)
            arcs = slice(own.offsets[rows.start], own.offsets[rows.stop])
            targets = own.neighbors[arcs]
            kept = (targets >= layers[after].start) & (targets < layers[after].stop)
            if own.weights is not None:
                kept &= own.weights[arcs] > 0
                weights.append(own.weights[arcs][kept])
            if not kept.any():
                ends = [schema.names[cycle.types[k]] for k in (step, after) if schema.names]
                raise UserError(
                    f"metapaths: no edge of the relation '{name}' leads "
                    f"{'from ' + ' to '.join(ends) if ends else 'anywhere'}. Change the metapath"
                    f"{', or set directed=false' if graph.directed else ''}."
                )
            sources = np.repeat(np.arange(len(rows)), own.outdegree()[rows.start : rows.stop])
            degrees.append(np.bincount(sources[kept], minlength=len(rows)))
            neighbors.append(targets[kept] + self._shifts[after])
        self.starts = np.flatnonzero(degrees[0]) + layers[0].start
        offsets = np.concatenate([[0], np.cumsum(np.concatenate(degrees))])
        self._walker = Walker(
            offsets,
            np.concatenate(neighbors),
            np.concatenate(weights) if weights else None,
            threads,
        )

    def walk(self, rows: np.ndarray, items: np.ndarray, length: int, key: int) -> np.ndarray:
        """int32 [len(rows), length] rows of the graph, with -1 after the end of a walk."""
        walks = self._walker.walk(rows + self._shifts[0], items, length, key)
        return np.where(walks < 0, walks, walks - np.resize(self._shifts, length))

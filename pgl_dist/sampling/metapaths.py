"""Metapaths: the cycle of node types and relations that one names, and walks along relations."""

from dataclasses import dataclass

import numpy as np

from pgl_dist._native.sampling import Walker
from pgl_dist.errors import UserError, suggestion
from pgl_dist.graph.graph import Graph
from pgl_dist.graph.relations import relation_graph


@dataclass(frozen=True)
class Cycle:
    """Step k leaves a node of `types[k]` along `relations[k]`, or any edge if that is None."""

    types: list[int]
    relations: list[str | None]


class MetapathSchema:
    """A graph's types and relations. In a graph that has only relations, all nodes are type 0."""

    def __init__(self, graph: Graph) -> None:
        self.relations = graph.records.relation_names if graph.records else ()
        if graph.types is None and not self.relations:
            raise UserError(
                "model=metapath2vec needs a graph with node types. Give one edge file for each "
                "relation, as in 'relations={paper-author: pa.txt, paper-venue: pv.txt}', or name "
                "the two columns of a bipartite file, as in 'node_types=[user,item]'."
            )
        self.names = graph.types.names if graph.types else ()
        types = graph.types.values if graph.types else np.zeros(graph.num_nodes, np.int32)
        count = max(1, len(self.names))
        self.bounds: list[int] = np.searchsorted(types, np.arange(count + 1)).tolist()
        self._linked = np.zeros((count, count), bool)
        for source in range(count):
            arcs = slice(*graph.offsets[self.bounds[source : source + 2]])
            targets = graph.neighbors[arcs]
            if graph.weights is not None:
                targets = targets[graph.weights[arcs] > 0]
            self._linked[source, types[targets]] = True

    def rows(self, kind: int) -> range:
        return range(self.bounds[kind], self.bounds[kind + 1])

    def default_metapaths(self) -> list[str]:
        if not self.names:
            raise UserError(
                "The graph has relations but no node types, so metapath2vec needs metapaths= to "
                f"name cycles of relations, as in 'metapaths=[{'-'.join(self.relations[:2])}]'."
            )
        pairs = [
            (self.names[a], self.names[b]) for a, b in np.argwhere(self._linked & self._linked.T)
        ]
        if not pairs:
            raise UserError(
                f"No relation leads both ways: the edges lead {self._links()}. "
                "Set directed=false, or give a cycle of types in metapaths=."
            )
        return [f"{a}-{a}" if a == b else f"{a}-{b}-{a}" for a, b in pairs]

    def cycle(self, metapath: str) -> Cycle:
        """`a-b` and `a-b-a` are the same cycle, and so are `a-r-b` and `a-r-b-r-a`."""
        words = self._words(metapath)
        if not self.names:
            return Cycle([0] * len(words), list(words))
        types: list[int] = []
        relations: list[str | None] = []
        for word in words:
            if word in self.names:
                types.append(self.names.index(word))
                relations.append(None)
            elif types and relations[-1] is None:
                relations[-1] = word
            else:
                raise UserError(
                    f"metapaths: in '{metapath}', the relation '{word}' does not follow a type. "
                    "Put each relation between two types, as in user-buy-item."
                )
        if len(types) < 2:
            raise UserError(f"metapaths: '{metapath}' has no step. Join types by '-', as in a-b-a.")
        if relations[-1] is None and types[0] == types[-1]:
            types, relations = types[:-1], relations[:-1]
        elif relations[-1] is None and len(types) == 2:
            relations[-1] = relations[0]
        for source, target in zip(types, [*types[1:], types[0]], strict=True):
            if not self._linked[source, target]:
                raise UserError(
                    f"metapaths: '{metapath}' needs a step from {self.names[source]} to "
                    f"{self.names[target]}, since a walk repeats it as a cycle, but the edges lead "
                    f"only {self._links()}. Change the metapath."
                )
        return Cycle(types, relations)

    def _words(self, metapath: str) -> list[str]:
        """Its types and relations. The name of a relation may itself hold a '-'."""
        pieces, words = [piece.strip() for piece in metapath.split("-")], []
        while pieces:
            joined = ["-".join(pieces[:size]) for size in range(len(pieces), 0, -1)]
            known = [name for name in joined if name in self.relations]
            if pieces[0] in self.names:
                known = pieces[:1]
            if not known:
                raise self._unknown(metapath, pieces[0])
            words.append(known[0])
            pieces = pieces[known[0].count("-") + 1 :]
        return words

    def _unknown(self, metapath: str, name: str) -> UserError:
        lists = {"types": self.names, "relations": self.relations}
        lists = {kind: names for kind, names in lists.items() if names}
        return UserError(
            f"metapaths: '{metapath}' names the {' or '.join(kind[:-1] for kind in lists)} "
            f"'{name}', which the graph lacks.{suggestion(name, self.names + self.relations)}"
            + "".join(f" Its {kind} are: {', '.join(names[:20])}." for kind, names in lists.items())
        )

    def _links(self) -> str:
        pairs = np.argwhere(self._linked)
        return ", ".join(f"from {self.names[a]} to {self.names[b]}" for a, b in pairs) or "nowhere"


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

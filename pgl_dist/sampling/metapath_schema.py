"""What a metapath names in a graph: a cycle of node types, and the relation of each step."""

from dataclasses import dataclass

import numpy as np

from pgl_dist.errors import UserError, suggestion
from pgl_dist.graph.graph import Graph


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

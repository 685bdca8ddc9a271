"""Which nodes are recommended to which: a graph's sources, their targets, and the edges between."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from pgl_dist.errors import UserError, suggestion
from pgl_dist.graph.graph import Graph
from pgl_dist.graph.relations import relation_graph
from pgl_dist.ranking.lists import RowSets
from pgl_dist.storage.chunks import row_runs

log = logging.getLogger(__name__)

_PEOPLE = ("user", "customer", "member", "person", "visitor", "buyer")


@dataclass(frozen=True, eq=False)
class Relation:
    """Which nodes are recommended to which. A type's rows are consecutive, so each is a range."""

    graph: Graph  # with the edges of every relation
    source_type: str | None
    label: str | None  # such as `buy`. None stands for every edge between the two types.
    target_type: str | None

    @property
    def name(self) -> str | None:
        """As `target_relation` takes it."""
        return "-".join(filter(None, (self.source_type, self.label, self.target_type))) or None

    @cached_property
    def sources(self) -> range:
        return rows_of_type(self.graph, self.source_type)

    @cached_property
    def targets(self) -> range:
        return rows_of_type(self.graph, self.target_type)

    @cached_property
    def own_graph(self) -> Graph:
        """The graph without the edges of other labels."""
        if self.label is None:
            return self.graph
        return relation_graph(self.graph, [self.label], "target_relation")

    @cached_property
    def popularity(self) -> np.ndarray:
        """float32 by row of the graph: how many sources have an edge to it."""
        graph = self.own_graph
        ends = graph.neighbors[graph.offsets[self.sources.start] : graph.offsets[self.sources.stop]]
        counts = np.zeros(graph.num_nodes, np.int64)
        for run in row_runs(len(ends), 1):
            counts += np.bincount(ends[run], minlength=graph.num_nodes)
        return counts.astype(np.float32)

    def seen(self, sources: np.ndarray) -> RowSets:
        """What each source is never recommended: its own targets, its dislikes, and itself."""
        graph = self.own_graph
        sets = RowSets(graph.offsets, graph.neighbors).take(sources)
        if graph.dislikes is not None:
            disliked = self._dislikes.take(sources)
            sets = sets.with_more(disliked.owners, disliked.rows)
        return sets.with_more(np.arange(len(sources)), sources)

    @cached_property
    def _dislikes(self) -> RowSets:
        pairs = np.asarray(self.graph.dislikes)
        if not self.graph.directed:
            pairs = np.concatenate([pairs, pairs[:, ::-1]])
        return RowSets.of_pairs(pairs[:, 0], pairs[:, 1], self.graph.num_nodes)

    def holds(self, sources: np.ndarray, targets: np.ndarray) -> np.ndarray:
        """Whether each pair of rows has this relation's types."""
        return within(sources, self.sources) & within(targets, self.targets)


def within(rows: np.ndarray, span: range) -> np.ndarray:
    return (rows >= span.start) & (rows < span.stop)


def rows_of_type(graph: Graph, name: str | None) -> range:
    if graph.types is None or name is None:
        return range(graph.num_nodes)
    kind = graph.types.names.index(name)
    return range(*np.searchsorted(graph.types.values, [kind, kind + 1]).tolist())


def choose_relation(graph: Graph, keys: Mapping[str, Any], name: str | None = None) -> Relation:
    """The relation called `name`, or else the one that a run's `keys` choose or list first."""
    name = name or keys.get("target_relation") or _first_relation(graph, keys)
    if name is None or graph.types is None:
        relation = Relation(graph, None, name, None)
    else:
        relation = _typed_relation(graph, name, graph.types.names)
    if not relation.popularity[relation.targets.start : relation.targets.stop].any():
        raise UserError(
            f"No edge of the graph has the relation {relation.name}. Choose another, written as "
            "user-item or user-buy-item."
        )
    return relation


def _typed_relation(graph: Graph, name: str, types: tuple[str, ...]) -> Relation:
    parts = name.split("-")
    labels = graph.records.relation_names if graph.records else ()
    if len(parts) == 1 or (name in labels and parts[0] not in types):
        # A label alone, such as buy or add-to-cart, stands for the types of its first edge.
        records = relation_graph(graph, [name], "target_relation").records
        ends = _types_at(graph, records.sources[:1], records.targets[:1]) if records else []
        parts = [*ends[:1], name, *ends[1:]]
    for end in (parts[0], parts[-1]):
        if end not in types:
            raise UserError(
                f"The relation '{name}' names the type '{end}', which the graph lacks."
                f"{suggestion(end, types)} Its types are: {', '.join(types)}."
            )
    return Relation(graph, parts[0], "-".join(parts[1:-1]) or None, parts[-1])


def _first_relation(graph: Graph, keys: Mapping[str, Any]) -> str | None:
    """The two types of the first edge that was listed, whatever its label."""
    if graph.types is None:
        return None
    spec = graph.spec.get("edges", {})
    files = keys.get("relations") or spec.get("files") or {}
    listed = keys.get("node_types") or next(iter(files), "").split("-")
    if len(listed) < 2:
        listed = spec.get("node_types")
    if listed:
        return f"{listed[0]}-{listed[-1]}"
    if graph.records is not None:
        return "-".join(_types_at(graph, graph.records.sources[:1], graph.records.targets[:1]))
    first = np.flatnonzero(graph.outdegree())[:1]
    ends = _types_at(graph, first, graph.neighbors[graph.offsets[first]])
    if graph.directed or ends[0] == ends[1]:
        return "-".join(ends)
    # An undirected graph without a spec does not say which end was listed first.
    ends.sort(key=lambda name: not name.lower().startswith(_PEOPLE))
    if not ends[0].lower().startswith(_PEOPLE):
        log.warning(
            "Each %s is given a list of the type %s. Name the relation, as in %s, to change that.",
            ends[0],
            ends[1],
            "-".join(ends[::-1]),
        )
    return "-".join(ends)


def _types_at(graph: Graph, *rows: np.ndarray) -> list[str]:
    types = graph.types
    return [types.names[kind] for kind in types.values[np.concatenate(rows)]] if types else []

"""Graphs made of some of another graph's edge records."""

from collections.abc import Iterable
from dataclasses import replace

from pgl_dist.errors import UserError
from pgl_dist.graph.edge_records import EdgeRecords
from pgl_dist.graph.graph import Graph, build_graph, has_arcs


def with_records(graph: Graph, records: EdgeRecords) -> Graph:
    """A graph of the same nodes and node data, whose edges are just these records."""
    built = build_graph(
        graph.ids, records.sources, records.targets, records.weights, directed=graph.directed
    )
    return replace(
        graph,
        offsets=built.offsets,
        neighbors=built.neighbors,
        weights=built.weights,
        records=records,
    )


def relation_graph(graph: Graph, names: Iterable[str], key: str = "relation") -> Graph:
    """The graph of the edges that have one of these relations. `key` is named in an error.

    A pair that was held out of the adjacency stays out, even if its records are still there.
    """
    if graph.records is None or graph.records.relations is None:
        raise UserError(
            f"{key}: the graph's edges have no relations. Name each edge file as in "
            "'relations={user-buy-item: buy.csv}', or set relation_column=."
        )
    records = graph.records.take(graph.records.in_relations(names, key))
    return with_records(graph, records.take(has_arcs(graph, records.sources, records.targets)))

"""A graph's relations: as edge sets, or as graphs of their own."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from pgl_dist.errors import UserError
from pgl_dist.graph.edge_records import EdgeRecords
from pgl_dist.graph.graph import Graph, build_graph, has_arcs, pair_keys
from pgl_dist.graph.node_data import NodeTypes
from pgl_dist.graph.sets import EdgeSet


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


def graph_edge_sets(graph: Graph) -> list[EdgeSet]:
    """Empty if the graph has neither types nor relations."""
    if graph.records is not None and graph.records.relations is not None:
        return edge_sets(graph.records, graph.types, graph.directed)
    if graph.types is None:
        return []
    arcs = EdgeRecords(np.repeat(graph.nodes, graph.outdegree()), graph.neighbors)
    return edge_sets(arcs, graph.types, directed=True)


def edge_sets(records: EdgeRecords, types: NodeTypes | None, directed: bool) -> list[EdgeSet]:
    """The distinct arcs of each source type, relation and target type, as rows of the graph."""
    sources, targets = records.sources, records.targets
    kinds = np.zeros(len(records), np.int64)
    kinds += 0 if records.relations is None else records.relations
    if not directed:
        sources, targets = np.append(sources, targets), np.append(targets, sources)
        kinds = np.tile(kinds, 2)
    names = types.names if types else ("",)
    if types:
        kinds = (kinds * len(names) + types.values[sources]) * len(names) + types.values[targets]
    order = np.argsort(kinds, kind="stable")
    found = []
    for arcs in np.split(order, np.flatnonzero(np.diff(kinds[order])) + 1) if len(order) else ():
        relation, ends = divmod(int(kinds[arcs[0]]), len(names) ** 2)
        source, target = (names[end] for end in divmod(ends, len(names)))
        pairs = np.unique(pair_keys(sources[arcs], targets[arcs]))
        rows = (pairs >> 32).astype(np.int32), pairs.astype(np.int32)
        found.append(EdgeSet((records.relation_names or ("",))[relation], source, target, *rows))
    return found

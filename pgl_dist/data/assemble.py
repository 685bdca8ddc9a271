"""From what a reader hands over to a Graph."""

from dataclasses import replace

import numpy as np

from pgl_dist.data.by_node import NodeData
from pgl_dist.data.notes import counted, note, warn_of_lookalikes
from pgl_dist.data.raw import RawGraph
from pgl_dist.data.typed import node_types
from pgl_dist.errors import UserError
from pgl_dist.graph.edge_records import EdgeRecords
from pgl_dist.graph.graph import Graph, build_graph, has_arcs, pair_keys, with_num_edges
from pgl_dist.graph.ids import NodeIds, number_nodes


def assemble(raw: RawGraph, where: str) -> Graph:
    if not len(raw.sources):
        raise UserError(f"{where}: there are no edges. Each row needs a source and a target.")
    data = NodeData(raw.features, raw.labels, raw.split)
    described = [part.ids for part in vars(data).values() if part and part.adds_nodes]
    columns = [raw.sources, raw.targets, *raw.dislikes, *raw.nodes, *described]
    ids, (sources, targets, *others) = number_nodes(columns)
    graph = build_graph(ids, sources, targets, raw.weights, directed=raw.directed)
    num_edges = graph.num_edges
    graph = replace(graph, spec={"edges": raw.spec})
    if raw.dislikes:
        graph = replace(graph, dislikes=pairs_without_edge(graph, others[0], others[1]))
    if raw.types:
        graph = replace(graph, types=node_types(ids, raw.types))
    if raw.relations is not None or raw.times is not None:
        graph = replace(graph, records=_records(raw, sources, targets, where))

    if not ids.are_integers:  # a large graph is not typed by hand
        warn_of_lookalikes(NodeIds(ids.values[:20_000]), "nodes", where)
    if merged := len(sources) - num_edges:
        note(f"{where}: merged {counted(merged, 'repeated or reversed edge')}.")
        if graph.weights is not None and np.isinf(graph.weights.max()):
            raise UserError(
                f"{where}: the weights of a repeated edge add up to more than float32 holds. "
                "Scale them down, or set weighted=false."
            )
    linked = graph.outdegree() > 0
    if graph.directed and not linked.all():
        linked[graph.neighbors] = True
    if data.features or data.labels or data.split:
        from pgl_dist.data.nodes.join import attach

        graph = attach(graph, data, linked)
    if len(lone := np.flatnonzero(~linked)):
        count = "1 node has" if len(lone) == 1 else f"{len(lone):,} nodes have"
        note(f"{where}: {count} no edges, such as '{ids[lone[0]]}'.")
    return with_num_edges(graph, num_edges)


def pairs_without_edge(graph: Graph, sources: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """int32 [n, 2], sorted and distinct. A dislike that was taken back is an edge, and not here."""
    pairs = np.unique(pair_keys(sources, targets)[~has_arcs(graph, sources, targets)])
    return np.column_stack([pairs >> 32, pairs & 0xFFFFFFFF]).astype(np.int32)


def _records(raw: RawGraph, sources: np.ndarray, targets: np.ndarray, where: str) -> EdgeRecords:
    records = EdgeRecords(sources, targets, raw.weights, times=raw.times)
    if raw.relations is None:
        return records
    names, (relations,) = number_nodes([raw.relations])
    warn_of_lookalikes(names[:20_000], "relations", where)
    return replace(records, relations=relations, relation_names=tuple(names))

"""Graphs made of some of another graph's edge records."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from pgl_dist.errors import UserError
from pgl_dist.graph.edge_records import EdgeRecords
from pgl_dist.graph.graph import Graph, build_graph


def with_records(graph: Graph, records: EdgeRecords) -> Graph:
    """A graph of the same nodes and node data, whose edges are just these records."""
    ends = (records.sources, records.targets)
    built = build_graph(graph.ids, *ends, records.weights, directed=graph.directed)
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
    count = np.int64(graph.num_nodes)
    arcs = np.repeat(graph.nodes * count, graph.outdegree()) + graph.neighbors
    wanted = records.sources * count + records.targets
    present = arcs.take(np.searchsorted(arcs, wanted), mode="clip") == wanted
    return with_records(graph, records.take(present))


def named_adjacencies(graph: Graph, keys: Mapping[str, Any]) -> list[np.ndarray | None]:
    """For a fingerprint, the arrays of each relation in a run's `metapaths` or `target_relation`.

    No order of the lines changes them. A job that names only types does not depend on relations,
    and gets none, so that its stored fingerprint still holds.
    """
    paths = [*(keys.get("metapaths") or ()), keys.get("target_relation") or ""]
    paths = ["-".join(word.strip() for word in f"-{path}-".split("-")) for path in paths]
    types = graph.types.names if graph.types else ()
    parts = (
        relation_graph(graph, [name])
        for name in (graph.records.relation_names if graph.records else ())
        if name.split("-")[0] not in types and any(f"-{name}-" in path for path in paths)
    )
    return [array for part in parts for array in (part.offsets, part.neighbors, part.weights)]

"""Puts a partition folder's graph together again."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa

from pgl_dist.graph.edge_records import EdgeRecords
from pgl_dist.graph.features import is_sparse, stack_rows
from pgl_dist.graph.graph import Graph, build_graph
from pgl_dist.graph.ids import NodeIds
from pgl_dist.graph.node_data import NodeTypes
from pgl_dist.partition.folder import PartitionFolder
from pgl_dist.partition.part import split_of


def read_whole(path: str | Path) -> Graph:
    """The graph that was cut, with the same rows."""
    folder = PartitionFolder.open(path)
    parts = [folder.read(index) for index in range(folder.plan.parts)]
    first = parts[0]
    own_rows = [part.rows[: part.size] for part in parts]

    def by_row(pieces: Sequence[np.ndarray]) -> np.ndarray:
        joined = np.empty((first.num_nodes, *pieces[0].shape[1:]), pieces[0].dtype)
        for rows, piece in zip(own_rows, pieces, strict=True):
            joined[rows] = piece
        return joined

    order = np.argsort(np.concatenate(own_rows))
    numbered = all(part.ids.are_integers for part in parts)
    ids = pa.concat_arrays([part.ids.values if numbered else part.ids.text() for part in parts])
    weights = [part.weights for part in parts if part.weights is not None]
    graph = build_graph(
        NodeIds(ids).take(order),
        np.concatenate([part.rows[part.neighbors] for part in parts]),
        np.concatenate([np.repeat(p.rows[: p.size], np.diff(p.offsets)) for p in parts]),
        np.concatenate(weights) if weights else None,
        directed=True,  # both arcs of an undirected edge are already here
    )
    graph = replace(graph, directed=first.directed)
    if first.features is not None:
        pieces = [part.features for part in parts if part.features is not None]
        matrix = stack_rows(pieces)[order] if is_sparse(first.features) else by_row(pieces)
        graph = replace(graph, feature_matrix=matrix)
    if first.feature_columns:
        codes = by_row([part.feature_columns.codes for part in parts if part.feature_columns])
        graph = replace(graph, feature_columns=replace(first.feature_columns, codes=codes))
    if first.labels:
        values = by_row([part.labels.values for part in parts if part.labels])
        graph = replace(graph, labels=replace(first.labels, values=values))
    if any(folder.marker["split_sizes"]):
        graph = replace(graph, split=split_of(by_row([p.roles[: p.size] for p in parts])))
    marker = folder.marker  # what belongs to no part is with part 0
    records = [Path(name).stem for name in folder.files(0) if name.startswith("record_")]
    arrays = folder.arrays(0, [*records, "types", "dislikes"])
    return replace(
        graph,
        types=NodeTypes(arrays["types"], tuple(marker["types"])) if "types" in arrays else None,
        records=EdgeRecords.from_arrays(arrays, marker.get("relations") or ()),
        dislikes=arrays.get("dislikes"),
        spec=marker.get("spec", {}),
        source_runs=folder.source_runs,
    )

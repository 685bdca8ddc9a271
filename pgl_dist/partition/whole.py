"""Puts a partition folder's graph together again."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa

from pgl_dist.graph.features import is_sparse, stack_rows
from pgl_dist.graph.graph import Graph, build_graph
from pgl_dist.graph.ids import NodeIds
from pgl_dist.partition.folder import PartitionFolder
from pgl_dist.partition.part import split_of


def read_whole(path: str | Path) -> Graph:
    """The graph that was cut, with the same rows."""
    folder = PartitionFolder.open(path)
    parts = [folder.read(index) for index in range(folder.plan.parts)]
    own_rows = [part.rows[: part.size] for part in parts]

    def by_row(pieces: Sequence[np.ndarray]) -> np.ndarray:
        joined = np.empty((parts[0].num_nodes, *pieces[0].shape[1:]), pieces[0].dtype)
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
    features = [part.features for part in parts if part.features is not None]
    matrix = None
    if features:
        matrix = stack_rows(features)[order] if is_sparse(features[0]) else by_row(features)
    columns = [part.feature_columns for part in parts if part.feature_columns]
    labels = [part.labels for part in parts if part.labels]
    return replace(
        graph,
        directed=parts[0].directed,
        feature_matrix=matrix,
        feature_columns=replace(columns[0], codes=by_row([own.codes for own in columns]))
        if columns
        else None,
        labels=replace(labels[0], values=by_row([own.values for own in labels]))
        if labels
        else None,
        split=parts[0].split and split_of(by_row([part.roles[: part.size] for part in parts])),
    )

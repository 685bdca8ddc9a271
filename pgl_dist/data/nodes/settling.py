"""The data keys that are applied to a graph after it has been read or taken from the cache."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from pgl_dist.config.data import DataKeys
from pgl_dist.data.by_node import ByNode
from pgl_dist.errors import UserError
from pgl_dist.graph.features import columns_of, row_normalized
from pgl_dist.graph.graph import Graph
from pgl_dist.graph.id_hashes import draws, id_hashes
from pgl_dist.graph.node_data import Labels, Split

DEFAULT_SHARES = (0.6, 0.2, 0.2)


def settled(graph: Graph, keys: DataKeys) -> Graph:
    """Applies the keys that cost too little to be cached."""
    if keys.task == "regression":
        graph = with_targets(graph)
    if isinstance(keys.split, list):
        return with_drawn_split(graph, keys.split, keys.split_seed)
    if keys.split_seed is None:
        return graph
    if graph.split is not None:
        raise UserError(
            "split_seed has no effect, since the data has a split of its own. Remove it, or draw "
            "a split with split=[0.6,0.2,0.2]."
        )
    return with_drawn_split(graph, DEFAULT_SHARES, keys.split_seed)


def normalized(graph: Graph) -> Graph:
    """A model that is trained on the result knows to treat new rows alike."""
    if graph.feature_matrix is None:
        raise UserError(
            "The graph has no features, and normalize_features=true asks for them. Set features=."
        )
    columns = columns_of(graph.feature_matrix, graph.feature_columns)
    tables = tuple(replace(table, normalized=True) for table in columns.tables)
    matrix = row_normalized(graph.feature_matrix)
    return replace(graph, feature_matrix=matrix, feature_columns=replace(columns, tables=tables))


def with_drawn_split(graph: Graph, shares: Sequence[float], seed: int | None) -> Graph:
    """Of the labelled nodes, or of all if there are no labels. A node's id decides its part."""
    rows = graph.nodes if graph.labels is None else graph.labels.labelled_rows().astype(np.int32)
    drawn = draws(id_hashes(graph.ids.take(rows)), (seed or 0) * 0x9E3779B97F4A7C15 % 2**64)
    parts = np.searchsorted(np.cumsum(shares).round(9), drawn, side="right")
    # In a tiny graph a part may draw nobody. It then takes a node from the largest.
    for part in (0, 2, 1):
        sizes = np.bincount(parts, minlength=4)
        if shares[part] and not sizes[part] and sizes.max() > (part > 0):
            spare = np.flatnonzero(parts == sizes.argmax())
            parts[spare[drawn[spare].argmax()]] = part
    split = Split(*(rows[parts == part] for part in range(3)))
    return replace(graph, split=split, spec={**graph.spec, "split": {"shares": list(shares)}})


def with_targets(graph: Graph) -> Graph:
    """For regression on labels that came with the graph as classes, whose names are numbers."""
    if (labels := graph.labels) is None or labels.numeric:
        return graph
    if labels.multi_label:
        raise UserError("task=regression needs numbers, and these nodes have several classes each.")
    from pgl_dist.data.nodes.labels import in_role

    part = ByNode(graph.ids.values, labels.values, "The labels", labels.classes)
    part = in_role(part, DataKeys(task="regression"))
    return replace(graph, labels=Labels(part.values, part.classes or ()))

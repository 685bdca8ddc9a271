"""Joins features, labels and a split to a graph's rows, by node id."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from pgl_dist.config.data import DataKeys
from pgl_dist.data.by_node import ByNode, NodeData
from pgl_dist.data.nodes.feature_rows import row_normalized, warn_of_summary_row, with_features
from pgl_dist.data.nodes.labels import in_role
from pgl_dist.data.notes import counted, note
from pgl_dist.errors import UserError
from pgl_dist.graph.graph import Graph
from pgl_dist.graph.node_data import Labels, Split

DEFAULT_FRACTIONS = (0.6, 0.2, 0.2)


def attach(graph: Graph, data: NodeData, linked: np.ndarray | None = None) -> Graph:
    """`linked` marks the rows that have edges, if the others may have come from `data` alone."""
    linked = np.ones(graph.num_nodes, bool) if linked is None else linked
    if data.features:
        rows = _rows(graph, data.features, linked)
        warn_of_summary_row(graph, data.features, rows, linked)
        graph = with_features(graph, data.features, rows)
        run = data.features.source_run
        graph = replace(graph, source_runs=(run,) if run else ())
    if data.labels:
        graph = replace(graph, labels=_labels(graph, data.labels, linked))
    if data.split:
        graph = replace(graph, split=_split(graph, data.split, linked))
    return graph


def normalized(graph: Graph) -> Graph:
    if graph.feature_matrix is None:
        raise UserError(
            "The graph has no features, and normalize_features=true asks for them. Set features= "
            "to a file, or to the folder of an embedding run."
        )
    return replace(graph, feature_matrix=row_normalized(graph.feature_matrix))


def random_split(graph: Graph, fractions: Sequence[float] = DEFAULT_FRACTIONS) -> Split:
    """Of the labelled nodes, or of all if there are no labels. It is the same for every seed."""
    rows = graph.nodes if graph.labels is None else graph.labels.labelled_rows().astype(np.int32)
    ends = np.maximum(np.rint(np.cumsum(fractions) * len(rows)).astype(int), 1)
    return Split(*map(np.sort, np.split(np.random.default_rng(0).permutation(rows), ends)[:3]))


def with_targets(graph: Graph) -> Graph:
    """For regression on labels that came with the graph as classes, whose names are numbers."""
    if (labels := graph.labels) is None or labels.numeric:
        return graph
    if labels.multi_label:
        raise UserError("task=regression needs numbers, and these nodes have several classes each.")
    part = ByNode(graph.ids.values, labels.values, "The labels", labels.classes)
    part = in_role(part, DataKeys(task="regression"))
    return replace(graph, labels=Labels(part.values, part.classes or ()))


def _rows(graph: Graph, part: ByNode, linked: np.ndarray) -> np.ndarray:
    """The graph's row for each of the part's ids, or -1."""
    rows = graph.ids.rows_of(part.ids)
    if not part.where:
        return rows
    if part.node_type and graph.types:
        linked = linked & (graph.types.values == graph.types.names.index(part.node_type))
    missing = linked.copy()
    missing[rows[rows >= 0]] = False
    example = graph.ids[int(missing.argmax())]
    if part.by_position and missing.any():
        raise UserError(
            f"{part.where}: row i belongs to node id i, so its {len(rows):,} rows cover the ids 0 "
            f"to {len(rows) - 1}, but the graph has the node '{example}'. Number the nodes from 0, "
            "or give a table whose first column is the node id."
        )
    if linked.any() and np.array_equal(missing, linked):
        theirs = f"'{part.ids[0].as_py()}'" if len(rows) else "nothing"
        raise UserError(
            f"{part.where}: none of its ids is a node of the graph's edges. It begins with "
            f"{theirs}, and the graph has ids such as '{example}'. Write the ids in the same way "
            "in both, with the node in the first column."
        )
    if len(unknown := np.flatnonzero(rows < 0)):
        note(
            f"{part.where}: dropped {counted(len(unknown), 'row')} for ids that are not in the "
            f"graph, such as '{part.ids[int(unknown[0])].as_py()}'."
        )
    return rows


def _labels(graph: Graph, part: ByNode, linked: np.ndarray) -> Labels:
    rows = _rows(graph, part, linked)
    warn_of_summary_row(graph, part, rows, linked)
    return labels_on_rows(part, rows, graph.num_nodes)


def labels_on_rows(part: ByNode, rows: np.ndarray, count: int) -> Labels:
    """`rows` has the row for each of the part's ids, or -1."""
    known = rows >= 0
    if part.classes is None:
        return Labels.from_pairs(rows[known], part.values[known], count)
    if part.values.dtype.kind == "f":
        targets = np.full((count, len(part.classes)), np.nan, np.float32)
        targets[rows[known]] = part.values[known]
        kept = np.isclose(targets[rows], part.values, 0, 0, equal_nan=True).all(axis=1)
        if len(lost := np.flatnonzero(known & ~kept)):
            node = part.ids[int(lost[0])].as_py()
            raise UserError(f"{part.where}: the node '{node}' has two rows that differ. Keep one.")
        return Labels(targets, part.classes)
    if part.values.ndim == 2:
        values = np.zeros((count, len(part.classes)), bool)
        values[rows[known]] = part.values[known]
        return Labels(values, part.classes)
    known &= part.values >= 0
    return Labels.from_codes(rows[known], part.values[known], part.classes, count)


def _split(graph: Graph, part: ByNode, linked: np.ndarray) -> Split:
    rows = _rows(graph, part, linked)
    parts = [np.unique(rows[(part.values == k) & (rows >= 0)]).astype(np.int32) for k in range(3)]
    if part.where:
        times = np.bincount(np.concatenate(parts), minlength=1)
        if times.max() > 1:
            node = graph.ids[int(times.argmax())]
            raise UserError(f"{part.where}: the node '{node}' is in two parts. Keep it in one.")
        if not len(parts[0]):
            raise UserError(f"{part.where}: no node is in the part `train`. Put some there.")
    return Split(*parts)

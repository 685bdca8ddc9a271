"""Joins features, labels and a split to a graph's rows, by node id."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from pgl_dist.config.data import DataKeys
from pgl_dist.data.limits import MAX_FEATURE_VALUES
from pgl_dist.data.nodes.labels import in_role
from pgl_dist.data.notes import counted, note, warn
from pgl_dist.data.raw import ByNode, NodeData
from pgl_dist.errors import UserError
from pgl_dist.graph.graph import Graph
from pgl_dist.graph.node_data import Labels, Split

DEFAULT_FRACTIONS = (0.6, 0.2, 0.2)
_CHUNK_VALUES = 1 << 22


def attach(graph: Graph, data: NodeData, linked: np.ndarray | None = None) -> Graph:
    """`linked` marks the rows that have edges, if the others may have come from `data` alone."""
    linked = np.ones(graph.num_nodes, bool) if linked is None else linked
    if data.features:
        graph = replace(graph, features=_features(graph, data.features, linked))
    if data.labels:
        graph = replace(graph, labels=_labels(graph, data.labels, linked))
    if data.split:
        graph = replace(graph, split=_split(graph, data.split, linked))
    return graph


def normalized(graph: Graph) -> Graph:
    if graph.features is None:
        raise UserError(
            "The graph has no features, and normalize_features=true asks for them. Set features= "
            "to a file, or to the folder of an embedding run."
        )
    features = np.empty_like(graph.features, np.float32)
    for rows in _chunks(len(features), graph.features.shape[1]):
        sums = np.abs(graph.features[rows]).sum(axis=1, keepdims=True)
        np.divide(graph.features[rows], np.where(sums > 0, sums, 1), out=features[rows])
    return replace(graph, features=features)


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


def _chunks(count: int, columns: int) -> Iterator[slice]:
    step = max(1, _CHUNK_VALUES // max(1, columns))
    return (slice(start, start + step) for start in range(0, count, step))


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


def _features(graph: Graph, part: ByNode, linked: np.ndarray) -> np.ndarray:
    rows, values = _rows(graph, part, linked), part.values
    where, columns = part.where or "The features", values.shape[1]
    if not 0 < graph.num_nodes * columns <= MAX_FEATURE_VALUES:
        raise UserError(
            f"{where}: it has {columns:,} feature columns for {graph.num_nodes:,} nodes. There "
            f"must be at least one, and at most {MAX_FEATURE_VALUES:,} values in all."
        )
    times = np.bincount(rows[rows >= 0], minlength=graph.num_nodes)
    if part.where and len(bare := np.flatnonzero(times == 0)):
        warn(
            f"{where}: it has no row for {counted(len(bare), 'node')}, such as "
            f"'{graph.ids[bare[0]]}'. Their features are 0."
        )
    dense = isinstance(values, np.ndarray)
    # A file's map is used as it is. An array that its owner could still change is copied.
    in_place = dense and values.dtype == np.float32 and not values.flags.writeable
    in_place = in_place and np.array_equal(rows, graph.nodes)
    features = values if in_place else np.zeros((graph.num_nodes, columns), np.float32)
    for span in _chunks(len(rows), columns):
        with np.errstate(over="ignore"):
            chunk = np.asarray(values[span] if dense else values[span].toarray(), np.float32)
        if len(bad := np.flatnonzero(~np.isfinite(chunk).all(axis=1))):
            raise UserError(
                f"{where}: a feature of the node '{part.ids[span.start + int(bad[0])].as_py()}' "
                "is not a finite number. Fill in the missing values."
            )
        if not in_place:
            known = rows[span] >= 0
            features[rows[span][known]] = chunk if known.all() else chunk[known]
    for index in np.flatnonzero((times[rows] > 1) & (rows >= 0)) if dense else ():
        if not np.array_equal(features[rows[index]], values[index].astype(np.float32)):
            raise UserError(
                f"{where}: the node '{graph.ids[rows[index]]}' has two rows that differ. Keep one."
            )
    return np.ascontiguousarray(features)


def _labels(graph: Graph, part: ByNode, linked: np.ndarray) -> Labels:
    return labels_on_rows(part, _rows(graph, part, linked), graph.num_nodes)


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

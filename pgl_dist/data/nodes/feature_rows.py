"""Moves features from the rows of their file to the rows of the graph."""

from dataclasses import replace

import numpy as np

from pgl_dist.data.by_node import ByNode
from pgl_dist.data.limits import MAX_FEATURE_VALUES
from pgl_dist.data.notes import counted, note, warn
from pgl_dist.errors import UserError
from pgl_dist.graph.features import (
    LARGEST_FEATURE,
    FeatureColumns,
    Matrix,
    compact,
    is_sparse,
)
from pgl_dist.graph.graph import Graph
from pgl_dist.storage.chunks import row_runs


def with_features(graph: Graph, part: ByNode, rows: np.ndarray) -> Graph:
    """`rows` has the graph's row for each of the part's ids, or -1."""
    where, width = part.where or "The features", part.values.shape[1]
    sparse = is_sparse(part.values)
    held = part.values.nnz if sparse else graph.num_nodes * width
    if not (width or (part.columns and part.columns.codes.size)) or held > MAX_FEATURE_VALUES:
        raise UserError(
            f"{where}: it has {width:,} feature columns for {graph.num_nodes:,} nodes. There "
            f"must be at least one, and at most {MAX_FEATURE_VALUES:,} values in all."
        )
    times = np.bincount(rows[rows >= 0], minlength=graph.num_nodes)
    bare = np.flatnonzero((times == 0) & _described(graph, part))
    # A dataset's own reader has no `where`, and a sparse row that lists nothing is all zeros.
    blank = bool(part.where) and not (sparse or part.zero_if_absent)
    missed = bare
    if part.node_type and graph.types:
        missed = bare[graph.types.values[bare] == graph.types.names.index(part.node_type)]
    if part.where and len(missed):
        warn(
            f"{where}: it has no row for {counted(len(missed), 'node')}, such as "
            f"'{graph.ids[missed[0]]}'. Their features are {'blank' if blank else 0}."
        )
    matrix = _sparse(graph, part, rows, where) if sparse else _dense(graph, part, rows, where)
    columns = part.columns and _columns(graph, part.columns, rows)
    if blank and len(bare):
        _make_blank(matrix, bare, columns)
    if not sparse and len(again := np.flatnonzero((times[rows] > 1) & (rows >= 0))):
        given = part.values[again].astype(np.float32)
        same = np.isclose(matrix[rows[again]], given, 0, 0, equal_nan=True).all(axis=1)
        if columns and part.columns:
            codes = part.columns.codes[again]
            same &= (columns.codes[rows[again], : codes.shape[1]] == codes).all(axis=1)
        if not same.all():
            node = graph.ids[rows[again[same.argmin()]]]
            raise UserError(f"{where}: the node '{node}' has two rows that differ. Keep one.")
    return replace(graph, feature_matrix=matrix, feature_columns=columns)


def _described(graph: Graph, part: ByNode) -> np.ndarray | bool:
    """The nodes that should have a row. A type may have no table."""
    if not (graph.types and part.columns and part.columns.tables[0].node_type):
        return True
    given = {table.node_type for table in part.columns.tables if table.width or table.texts}
    return np.array([name in given for name in graph.types.names])[graph.types.values]


def _make_blank(matrix: np.ndarray, rows: np.ndarray, columns: FeatureColumns | None) -> None:
    """With a table for each type, a node keeps its zeros in those of the other types."""
    if not (columns and columns.tables[0].node_type):
        matrix[rows] = np.nan
        return
    owners = np.repeat(range(len(columns.tables)), [table.width for table in columns.tables])
    matrix[rows] = np.where(columns.codes[rows, -1:] == owners, np.nan, 0)


def _dense(graph: Graph, part: ByNode, rows: np.ndarray, where: str) -> np.ndarray:
    values, blanks = part.values, 0
    # A file's map is used as it is. An array that its owner could still change is copied.
    in_place = values.dtype == np.float32 and not values.flags.writeable
    in_place = in_place and np.array_equal(rows, graph.nodes)
    features = values if in_place else np.zeros((graph.num_nodes, values.shape[1]), np.float32)
    for run in row_runs(len(rows), 4 * max(values.shape[1], 1)):
        with np.errstate(over="ignore"):
            chunk = np.asarray(values[run], np.float32)
        if not (np.abs(chunk) < LARGEST_FEATURE).all():
            if len(bad := np.flatnonzero((np.abs(chunk) >= LARGEST_FEATURE).any(axis=1))):
                raise _infinite(part, run.start + int(bad[0]), where)
            blanks += int(np.isnan(chunk).sum())
        if not in_place:
            known = rows[run] >= 0
            features[rows[run][known]] = chunk if known.all() else chunk[known]
    if blanks:
        note(f"{where}: {counted(blanks, 'blank cell')} among the numbers.")
    return np.ascontiguousarray(features)


def _sparse(graph: Graph, part: ByNode, rows: np.ndarray, where: str) -> Matrix:
    values = part.values.copy()
    values.sum_duplicates()
    with np.errstate(over="ignore"):
        values = values.astype(np.float32)
    if len(bad := np.flatnonzero(np.abs(values.data) >= LARGEST_FEATURE)):
        raise _infinite(part, int(np.searchsorted(values.indptr, bad[0], "right")) - 1, where)
    values.eliminate_zeros()
    values.resize(len(rows) + 1, values.shape[1])  # an empty row, for the nodes that have none
    places = np.full(graph.num_nodes, len(rows))
    places[rows[rows >= 0]] = np.flatnonzero(rows >= 0)
    return compact(values[places])


def _columns(graph: Graph, columns: FeatureColumns, rows: np.ndarray) -> FeatureColumns:
    codes = np.full((graph.num_nodes, columns.codes.shape[1]), -1, np.int32)
    codes[rows[rows >= 0]] = columns.codes[rows >= 0]
    if graph.types and columns.tables[0].node_type:
        types = [table.node_type for table in columns.tables]
        table_of = np.array([types.index(name) for name in graph.types.names], np.int32)
        codes = np.column_stack([codes, table_of[graph.types.values]])
    return FeatureColumns.of(columns.tables, codes)


def _infinite(part: ByNode, place: int, where: str) -> UserError:
    return UserError(
        f"{where}: a feature of the node '{part.ids[place].as_py()}' is infinite, or as large "
        "as the 3.4e38 that stands for no data. Write NaN for a value that is missing."
    )

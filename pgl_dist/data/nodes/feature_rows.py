"""Moves features from the rows of their file to the rows of the graph."""

import re
from dataclasses import replace

import numpy as np

from pgl_dist.data.by_node import ByNode
from pgl_dist.data.limits import MAX_FEATURE_VALUES
from pgl_dist.data.notes import counted, note, warn
from pgl_dist.errors import UserError
from pgl_dist.graph.features import (
    MOST_VALUES_HASHED_DENSELY,
    FeatureColumns,
    Matrix,
    compact,
    is_sparse,
)
from pgl_dist.graph.graph import Graph
from pgl_dist.storage.chunks import row_runs

_SUMMARY = re.compile(r"(.*:)?((grand |sub ?)?total|totals|sum|mean|average|合计|总计):?", re.I)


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
    if part.where and len(bare := np.flatnonzero((times == 0) & _described(graph, part))):
        warn(
            f"{where}: it has no row for {counted(len(bare), 'node')}, such as "
            f"'{graph.ids[bare[0]]}'. Their features are 0."
        )
    matrix = _sparse(graph, part, rows, where) if sparse else _dense(graph, part, rows, where)
    columns = part.columns and _columns(graph, part.columns, rows)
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


def warn_of_summary_row(graph: Graph, part: ByNode, rows: np.ndarray, linked: np.ndarray) -> None:
    """A spreadsheet's last rows often sum up the others, and are known by name or by value."""
    for place in range(max(len(rows) - 5, 0), len(rows)):
        if part.by_position or rows[place] < 0 or linked[rows[place]]:
            continue
        node, values = graph.ids[rows[place]], part.values
        sums = isinstance(values, np.ndarray) and values.ndim == 2 and place > 2
        sums = sums and values[place].any()
        sums = sums and np.allclose(np.nansum(values[:place], 0, np.float64), values[place], 1e-3)
        if sums or _SUMMARY.fullmatch(node):
            warn(
                f"{part.where}: the row '{node}' has no edges and looks like a total of the other "
                "rows, but it is read as a node. Remove it if it is none."
            )


def row_normalized(matrix: Matrix) -> Matrix:
    """Each row over the sum of its absolute values. Blanks stay blank."""
    if is_sparse(matrix):
        sizes = matrix.copy()
        sizes.data = np.nan_to_num(np.abs(sizes.data))
        sums = np.asarray(sizes.sum(axis=1), np.float32).ravel()
        # Where the fingerprint is the dense matrix's, fractions must round as in a dense sum.
        if np.prod(matrix.shape) <= MOST_VALUES_HASHED_DENSELY and (sizes.data % 1).any():
            for run in row_runs(len(sums), 4 * matrix.shape[1]):
                sums[run] = sizes[run].toarray().sum(axis=1)
        sizes.data = matrix.data / np.repeat(np.where(sums > 0, sums, 1), np.diff(matrix.indptr))
        return sizes
    features = np.empty_like(matrix, np.float32)
    for run in row_runs(len(features), 4 * max(matrix.shape[1], 1)):
        sums = np.nansum(np.abs(matrix[run]), axis=1, keepdims=True)
        np.divide(matrix[run], np.where(sums > 0, sums, 1), out=features[run])
    return features


def _described(graph: Graph, part: ByNode) -> np.ndarray | bool:
    """The nodes that should have a row. A type may have no table."""
    if not (graph.types and part.columns and part.columns.tables[0].node_type):
        return True
    given = {table.node_type for table in part.columns.tables if table.width or table.texts}
    return np.array([name in given for name in graph.types.names])[graph.types.values]


def _dense(graph: Graph, part: ByNode, rows: np.ndarray, where: str) -> np.ndarray:
    values, blanks = part.values, 0
    # A file's map is used as it is. An array that its owner could still change is copied.
    in_place = values.dtype == np.float32 and not values.flags.writeable
    in_place = in_place and np.array_equal(rows, graph.nodes)
    features = values if in_place else np.zeros((graph.num_nodes, values.shape[1]), np.float32)
    for run in row_runs(len(rows), 4 * max(values.shape[1], 1)):
        with np.errstate(over="ignore"):
            chunk = np.asarray(values[run], np.float32)
        if not np.isfinite(chunk).all():
            if len(bad := np.flatnonzero(np.isinf(chunk).any(axis=1))):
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
    if len(bad := np.flatnonzero(np.isinf(values.data))):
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
        f"{where}: a feature of the node '{part.ids[place].as_py()}' is not a finite number. "
        "Write NaN for a value that is missing."
    )

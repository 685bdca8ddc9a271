"""Joins features, labels and a split to a graph's rows, by node id."""

import re
import unicodedata
from dataclasses import replace
from pathlib import Path

import numpy as np

from pgl_dist.data.by_node import ByNode, NodeData
from pgl_dist.data.limits import MAX_FEATURE_VALUES
from pgl_dist.data.nodes.label_copies import (
    FROM_ATTRIBUTES,
    refuse_label_in_run,
    without_label_copies,
)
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
from pgl_dist.graph.ids import NodeIds
from pgl_dist.graph.node_data import Labels, Split
from pgl_dist.storage.chunks import row_runs

_COMPARED_IDS = 200_000
_SUMMARY = re.compile(r"(.*:)?((grand |sub ?)?total|totals|sum|mean|average|合计|总计):?", re.I)


def attach(graph: Graph, data: NodeData, linked: np.ndarray | None = None) -> Graph:
    """`linked` marks the rows that have edges, if the others may have come from `data` alone."""
    linked = np.ones(graph.num_nodes, bool) if linked is None else linked
    spec = dict(graph.spec)
    if data.features:
        graph = _with_features(graph, data.features, _rows(graph, data.features, linked))
        run = data.features.source_run
        graph = replace(graph, source_runs=(run,) if run else ())
        spec["features"] = data.features.spec
        spec.pop(FROM_ATTRIBUTES, None)
    if data.labels:
        rows = _rows(graph, data.labels, linked)
        graph = replace(graph, labels=labels_on_rows(data.labels, rows, graph.num_nodes))
        spec["labels"] = {"columns": list(data.labels.column_names)}
    if data.split:
        graph = replace(graph, split=_split(graph, data.split, linked))
        spec.pop("split", None)
    if spec != graph.spec:
        graph = replace(graph, spec=spec)
    if any(part and part.where for part in (data.features, data.labels)):
        listed = "feature_columns" in spec.get("features", {})
        names = spec.get("labels", {}).get("columns", ())
        graph = graph if listed else without_label_copies(graph, names)
        for source in graph.source_runs:
            if graph.labels:
                refuse_label_in_run(Path(source.path), graph.ids, graph.labels, names)
    return graph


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
        first = f"'{part.ids[0].as_py()}'" if len(rows) else "nothing"
        advice = (
            "Write the ids in the same way in both, or set id_column= to the column that has them."
        )
        if part.source_run and ":" in first and not graph.types:
            advice = "That run's graph had types. Set node_types= to them, as in [user,item]."
        raise UserError(
            f"{part.where}: none of its ids is a node of the graph's edges. It begins with "
            f"{first}, and the graph has ids such as '{example}'. {advice}"
        )
    strangers = (rows < 0) | ~linked[rows]
    if missing.any() and strangers.any() and not part.by_position:
        ids = NodeIds(part.ids)
        theirs = ids.take(np.flatnonzero(strangers)[:_COMPARED_IDS])
        ours = graph.ids.take(np.flatnonzero(missing)[:_COMPARED_IDS])
        if not (graph.ids.are_integers and ids.are_integers):
            matched = ids.take(np.flatnonzero(~strangers)[:_COMPARED_IDS])
            _refuse_other_spellings(part.where, theirs, ours, not "".join(matched).isascii())
    if not part.by_position:
        _refuse_totals(graph, part, rows, linked)
    if len(unknown := np.flatnonzero(rows < 0)):
        note(
            f"{part.where}: dropped {counted(len(unknown), 'row')} for ids that are not in the "
            f"graph, such as '{part.ids[int(unknown[0])].as_py()}'."
        )
    return rows


def _refuse_other_spellings(where: str, theirs: NodeIds, ours: NodeIds, any_match: bool) -> None:
    """`theirs` have no edges, and `ours` no row. `any_match`: some id beyond ASCII has both."""

    def outline(name: str) -> str:
        name = unicodedata.normalize("NFKC", name).casefold().strip()
        name = re.sub(r"(?<![^:])0+(?=\d)|(?<=\d)\.0+$", "", name)
        return name if any_match else re.sub(r"[^\0->@-~]+", "?", name)

    by_outline = {outline(name): name for name in ours}
    for name in theirs:
        if twin := by_outline.get(outline(name)):
            advice = "" if name.isascii() and twin.isascii() else " Save both files as UTF-8."
            raise UserError(
                f"{where}: it has the id {name!r} where the edges have {twin!r}. Write the ids in "
                f"the same way in both.{advice}"
            )


def _refuse_totals(graph: Graph, part: ByNode, rows: np.ndarray, linked: np.ndarray) -> None:
    """A spreadsheet's last rows often sum up the others, and are known by name or by value."""
    values = part.values
    has_numbers = isinstance(values, np.ndarray) and values.ndim == 2 and values.size > 7
    for place in range(max(len(rows) - 3, 0), len(rows)):
        if rows[place] < 0 or linked[rows[place]]:
            continue
        node = graph.ids[rows[place]]
        sums = has_numbers and place > 2 and (values[place] > 1).any()
        sums = sums and np.allclose(np.nansum(values[:place], 0, np.float64), values[place], 1e-3)
        if sums or _SUMMARY.fullmatch(node):
            raise UserError(
                f"{part.where}: the row '{node}' has no edges, and looks like a total of the other "
                "rows. Remove it, or move it up if it is a node."
            )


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


def _with_features(graph: Graph, part: ByNode, rows: np.ndarray) -> Graph:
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
        make_blank(matrix, bare, columns)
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


def make_blank(matrix: np.ndarray, rows: np.ndarray, columns: FeatureColumns | None) -> None:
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

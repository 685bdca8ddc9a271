"""Keeps the label out of the features, under whatever name or coding it stands among them."""

import math
import re
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

import numpy as np

from pgl_dist.data.nodes.labels import first_spellings
from pgl_dist.data.nodes.layout import NO_VALUE
from pgl_dist.data.notes import warn
from pgl_dist.data.tabular.table import plain_name
from pgl_dist.errors import UserError
from pgl_dist.graph.features import FeatureColumns, columns_of, dense, is_sparse
from pgl_dist.graph.graph import Graph, open_graph
from pgl_dist.graph.ids import NodeIds
from pgl_dist.graph.node_data import Labels
from pgl_dist.graph.store import is_store

# In `Graph.spec`: the features are the attributes of NetworkX's nodes, which nobody has asked for.
FROM_ATTRIBUTES = "features_from_attributes"
_SCREENED_ROWS = 200  # nearly every column differs from the label within these
_FEWEST_ROWS = 20
_LEAST_LOG_ODDS = math.log(1e5)  # against a column that agrees with the label by chance


def without_label_copies(graph: Graph, label_names: Collection[str]) -> Graph:
    """Without the columns that have the labels' names, or their values."""
    copies, matrix = _copies(graph, label_names), graph.feature_matrix
    if matrix is None or not copies:
        return graph
    width, columns = matrix.shape[1], columns_of(matrix, graph.feature_columns)
    shown = ", ".join(map(repr, list(copies.values())[:12]))
    advice = "If that is a true feature, list it in feature_columns=."
    if len(copies) == len(_titles(columns)):
        if FROM_ATTRIBUTES in graph.spec:
            spec = {k: v for k, v in graph.spec.items() if k not in ("features", FROM_ATTRIBUTES)}
            return replace(graph, feature_matrix=None, feature_columns=None, spec=spec)
        raise UserError(f"The only features, {shown}, are the label itself. Give others. {advice}")
    warn(f"Left {shown} out of the features, as a copy of the label. {advice}")

    tables, start, first_text = [], 0, width
    for table in columns.tables:
        gone = [k for k in range(table.width) if start + k in copies]
        names = table.names and [name for k, name in enumerate(table.names) if k not in gone]
        texts = dict(
            item for k, item in enumerate(table.texts.items(), first_text) if k not in copies
        )
        in_file = np.delete(np.arange(table.width + len(table.left_out)), table.left_out)
        left_out = sorted(table.left_out + in_file[gone].tolist()) if names is None else []
        kept = table.width - len(gone)
        tables.append(replace(table, width=kept, names=names, texts=texts, left_out=left_out))
        start, first_text = start + table.width, first_text + len(table.texts)
    codes = np.delete(columns.codes, [place - width for place in copies if place >= width], axis=1)
    return replace(
        graph,
        feature_matrix=matrix[:, [place for place in range(width) if place not in copies]],
        feature_columns=FeatureColumns.of(tables, codes),
    )


def refuse_label_in_run(
    run: Path, ids: NodeIds, labels: Labels, label_names: Collection[str] = ()
) -> None:
    """A GNN's vectors carry its features, which may hold labels that it was never told of."""
    stored = run / "input-graph"
    if not ((run / "schema.json").is_file() and is_store(stored)):
        return
    graph = open_graph(stored)
    for source in graph.source_runs:
        if Path(source.path).resolve() != run.resolve():
            refuse_label_in_run(Path(source.path), ids, labels, label_names)
    if "feature_columns" in graph.spec.get("features", {}):
        return
    rows = ids.rows_of(graph.ids.values)
    values = labels.values[rows]
    values[rows < 0] = {"f": np.nan, "b": False}.get(values.dtype.kind, -1)
    if copies := _copies(replace(graph, labels=Labels(values, labels.classes)), label_names):
        raise UserError(
            f"The run {run} had {next(iter(copies.values()))!r} among its features, which is a "
            "copy of the label, so no score of its vectors would be fair. Train it again, with "
            "feature_columns= set to the true features."
        )


def _copies(graph: Graph, label_names: Collection[str]) -> dict[int, str]:
    """The place and the title of each."""
    if graph.feature_matrix is None or graph.labels is None:
        return {}
    columns = columns_of(graph.feature_matrix, graph.feature_columns)
    titles = _titles(columns)
    # pandas calls any column that has no name 0.
    stems = set(map(_stem, label_names)) - {"0", ""}
    places = {place for place, title in enumerate(titles) if _stem(title) in stems}
    if not columns.tables[0].from_run:
        places |= _copies_by_value(graph, graph.labels, _categories(columns))
    if FROM_ATTRIBUTES in graph.spec:
        places |= _copies_among_few(graph, graph.labels, _categories(columns))
    return {place: titles[place] for place in sorted(places)}


def _stem(name: str) -> str:
    """`fraud`, for is_fraud and FraudFlag too."""
    return re.sub("^(is|was) | (flag|label)$", "", plain_name(name))


def _categories(columns: FeatureColumns) -> np.ndarray:
    """The codes, read as labels are: one for all spellings of a value, and -1 for `unknown`."""
    texts = [known for table in columns.tables for known in table.texts.values()]
    codes = np.empty((len(columns.codes), len(texts)), np.int32)
    for column, known in enumerate(texts):
        first_of = first_spellings(known)
        code_of = {first_of[text]: code for code, text in enumerate(known)}
        alike = [-1 if text.lower() in NO_VALUE else code_of[first_of[text]] for text in known]
        codes[:, column] = np.array([*alike, len(known), -1])[columns.codes[:, column]]
    return codes


def _titles(columns: FeatureColumns) -> list[str]:
    """Columns are counted through the numbers, and then through the categories."""
    titles = []
    for table in columns.tables:
        titles += table.names or [f"column {number + 1}" for number in range(table.width)]
    return titles + [name for table in columns.tables for name in table.texts]


def _copies_by_value(graph: Graph, labels: Labels, codes: np.ndarray) -> set[int]:
    matrix, rows = graph.feature_matrix, labels.labelled_rows()
    assert matrix is not None
    if len(rows) < _FEWEST_ROWS:
        return set()
    # The screen has nodes of every class, or a rare one would let each constant column through.
    keys = labels.values[rows] if labels.values.ndim == 1 else labels.values[rows, 0]
    screen = rows[:: max(1, len(rows) // _SCREENED_ROWS)]
    screen = np.union1d(screen, rows[np.unique(keys, return_index=True)[1][:_SCREENED_ROWS]])
    numbers = matrix[screen]
    places = np.unique(numbers.indices) if is_sparse(numbers) else np.arange(matrix.shape[1])
    screened = np.hstack([dense(numbers[:, places]), codes[screen]], dtype=np.float64)
    places = np.append(places, matrix.shape[1] + np.arange(codes.shape[1]))
    copies = set()
    suspects = _might_copy(screened, labels, screen) | _might_copy(_known(screened), labels, screen)
    for place in places[suspects].tolist():
        if place < matrix.shape[1]:
            column = dense(matrix[:, [place]])[rows, 0]
        else:
            column = codes[rows, place - matrix.shape[1]]
        # A copy may be blank or -1 where the label was not yet known, or that may stand for "no".
        filled, known = ~np.isnan(column), ~np.isnan(_known(column))
        if (
            _is_copy(column[filled], labels, rows[filled])
            or _is_copy(column[known], labels, rows[known])
            or _is_copy(known, labels, rows)
        ):
            copies.add(place)
    return copies


def _copies_among_few(graph: Graph, labels: Labels, codes: np.ndarray) -> set[int]:
    """Labels that are too few to prove a copy. They mostly come from an attribute, though, so one
    counts as a copy if it stands one to one for them, and has no further value on any node."""
    matrix, rows = graph.feature_matrix, labels.labelled_rows()
    assert matrix is not None
    if len(rows) >= _FEWEST_ROWS or labels.numeric or labels.multi_label:
        return set()
    targets, copies = labels.values[rows], set()
    for place, column in enumerate([*dense(matrix).T, *codes.T]):
        pairs = set(zip(column[rows].tolist(), targets.tolist(), strict=True))
        values = set(column[~np.isnan(_known(column))].tolist())
        if len(pairs) == len(set(targets)) == len(values) == len(set(column[rows])) > 1:
            copies.add(place)
    return copies


def _known(values: np.ndarray) -> np.ndarray:
    return np.where(values == -1, np.nan, values)


def _might_copy(values: np.ndarray, labels: Labels, rows: np.ndarray | slice) -> np.ndarray:
    """For each column, whether it varies as a copy would. Blanks count against none."""
    filled = np.nan_to_num(values, nan=np.inf)
    differs = filled != filled[0]
    targets = labels.values[rows]
    if labels.multi_label:
        patterns = {marks.tobytes() for marks in (targets != targets[0]).T}
        is_mark = np.array([marks.tobytes() in patterns for marks in differs.T], bool)
        return is_mark & differs.any(axis=0) | _might_copy(
            values, _combinations(targets), slice(None)
        )
    if labels.numeric:
        steps = [_steps(values, target) for target in targets.T]
        fits = np.any([~((s > 0).any(axis=0) & (s < 0).any(axis=0)) for s in steps], axis=0)
    else:
        order = np.argsort(targets)
        within_classes = np.diff(values[order], axis=0)[np.diff(targets[order]) == 0]
        fits = ~(np.abs(within_classes) > 0).any(axis=0)
    return np.asarray(fits & differs.any(axis=0))


def _steps(values: np.ndarray, target: np.ndarray) -> np.ndarray:
    """How `values` change where the target rises."""
    order = np.argsort(target)
    return np.diff(values[order], axis=0)[np.diff(target[order]) > 0]


def _combinations(marks: np.ndarray) -> Labels:
    """Each set of classes as one class, as it is in a cell that lists them."""
    return Labels(np.unique(marks, axis=0, return_inverse=True)[1].ravel(), ())


def _is_rounded(coarse: np.ndarray, fine: np.ndarray) -> bool:
    """Whether `coarse` has the order of `fine`, perhaps with fewer digits."""
    order = np.argsort(fine)
    steps = np.sign(np.diff(coarse[order].astype(np.float64)))
    if steps[np.diff(fine[order]) == 0].any():
        return False
    return bool(abs(steps.sum()) == np.abs(steps).sum() >= _FEWEST_ROWS)


def _is_copy(column: np.ndarray, labels: Labels, rows: np.ndarray) -> bool:
    """Whether it stands one to one for a target, for the class, or for one class and the rest."""
    if len(rows) < _FEWEST_ROWS:
        return False
    values, codes = np.unique(column, return_inverse=True)
    targets = labels.values[rows].reshape(len(rows), -1).T
    if labels.numeric and any(_is_rounded(column, t) or _is_rounded(t, column) for t in targets):
        return True
    if labels.multi_label and len(values) > 2:
        targets = _combinations(labels.values[rows]).values[None]
    if not (labels.numeric or labels.multi_label) and len(values) == 2:
        one_of_each = targets[0, [codes.argmin(), codes.argmax()]]
        targets = targets == one_of_each[:, None]
    for target in targets:
        counts, by_code = np.bincount(codes), np.zeros(len(values), target.dtype)
        by_code[codes] = target
        if (by_code[codes] != target).any() or len(np.unique(by_code)) < len(values):
            continue
        log_odds = math.lgamma(len(rows) + 1) - sum(math.lgamma(count + 1) for count in counts)
        if labels.numeric:
            likely = len(np.unique(np.sign(np.diff(by_code)))) == 1
        else:  # any order of the values would have done
            likely, log_odds = True, log_odds - math.lgamma(len(values) + 1)
        if likely and log_odds > _LEAST_LOG_ODDS:
            return True
    return False

"""Feature tables: which columns are numbers, which are categories, and which are neither."""

import re
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import replace
from itertools import islice
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from pgl_dist.config.data import DataKeys
from pgl_dist.data.by_node import ByNode
from pgl_dist.data.nodes import layout
from pgl_dist.data.nodes.labels import asked_labels, chosen_labels
from pgl_dist.data.nodes.splits import split_columns
from pgl_dist.data.notes import note
from pgl_dist.data.raw import compacted
from pgl_dist.data.tabular.numbers import NO_NUMBER, parse_numbers, split_unit
from pgl_dist.data.tabular.table import Columns, Table, plain_name
from pgl_dist.data.tabular.times import are_dates, is_date, parse_dates
from pgl_dist.errors import UserError, suggestion
from pgl_dist.graph.arrow import to_numbers
from pgl_dist.graph.features import DATE, FeatureColumns, FeatureTable, columns_of, is_sparse

MOST_CATEGORIES = 10_000  # of a column; the rarer ones share one code
_FEW_VALUES = 10
_MOST_GRADES = 100
_SECONDS_A_DAY = 86_400
_NUMBER = r"[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?"
# [1, 2], [1. 2.], or without brackets 0.1, 0.2
_VECTOR = re.compile(
    rf"\[\s*{_NUMBER}([,\s]+{_NUMBER})*\s*\]|(?=.*\.){_NUMBER}(,\s*{_NUMBER})+", re.I
)
_CODE = re.compile(r"(?=.*\d)(?=.*[A-Z])[A-Z\d ./-]+")
_NO_MONEY = re.compile(r"[$€£¥₹]\s*-|-\s*[$€£¥₹]")  # 0, in Excel's accounting format


class _Numbers(NamedTuple):
    values: np.ndarray  # [cells, columns]
    unit: str = ""
    keys: Mapping[str, str] = {}  # that state how they were written


def features_of(
    table: Table, reopen: Callable[[], Table], keys: DataKeys, *, has_labels: bool
) -> ByNode:
    """`has_labels` says that the labels are read from this table too."""
    node, chosen = _chosen(table, keys, has_labels)
    names = distinct_names(table)
    declared = [column for column in chosen if names[column] in (keys.category_columns or ())]
    plain = [c for c in chosen if c not in declared and _has_plain_numbers(table, c)]
    read, plain = _read(table, reopen, node, chosen, plain)
    others = [column for column in chosen if column not in plain]

    numeric = [name for c in plain for name in _spread(names[c], table.list_length(c))]
    pieces, units = [read.numbers], {}
    spec: dict[str, str] = {}
    texts, codes = {}, [np.empty((len(read.numbers), 0), np.int32)]
    for column, cells in zip(others, map(compacted, read.texts), strict=True):
        name, where = names[column], f"{table.where}, column {table.title(column)}"
        numbers = None if column in declared else _as_numbers(cells, name, where, keys)
        if numbers is None:
            texts[name], column_codes = _categories(cells)
            codes.append(column_codes)
            continue
        length = numbers.values.shape[1]
        numeric += _spread(name, length if length > 1 else None)
        pieces.append(numbers.values.astype(np.float32)[to_numbers(cells.indices)])
        spec.update(numbers.keys)
        if numbers.unit:
            units[name] = numbers.unit
    if texts:
        note(f"{table.where}: columns of text: {', '.join(map(repr, list(texts)[:12]))}.")
    matrix = np.hstack(pieces) if len(pieces) > 1 else read.numbers
    found = FeatureTable(matrix.shape[1], numeric if table.names else None, texts, units=units)
    if has_labels and not table.names:  # a later file may still have the labels among its numbers
        in_file = [c for c in table.filled if c != node and _has_plain_numbers(table, c)]
        found = replace(found, left_out=[k for k, c in enumerate(in_file) if c not in chosen])
    columns = FeatureColumns((found,), np.column_stack(codes))
    title = table.names[node] if table.names else ""
    return ByNode(read.ids[0], matrix, table.where, columns=columns, id_title=title, spec=spec)


def check_categories(part: ByNode, keys: DataKeys) -> None:
    """Each of `category_columns` must be in one of the tables."""
    found = part.columns.tables if part.columns else ()
    for name in keys.category_columns or ():
        if not any(name in table.texts for table in found):
            numeric = [known for table in found for known in table.names or ()]
            raise UserError(
                f"{part.where}: the features have no column of categories called '{name}'."
                f"{suggestion(name, numeric)}"
            )


def side_by_side(by_type: Mapping[str, ByNode], types: tuple[str, ...]) -> ByNode:
    """One part from a part for each type. A node has zeros in the other types' columns."""
    from scipy import sparse

    parts, found = list(by_type.values()), []
    for name, part in by_type.items():
        found.append(replace(columns_of(part.values, part.columns).tables[0], node_type=name))
    found += [FeatureTable(0, node_type=name) for name in types if name not in by_type]
    sizes = [[len(p.ids), t.width, len(t.texts)] for p, t in zip(parts, found, strict=False)]
    starts = np.cumsum([[0, 0, 0], *sizes], axis=0)
    codes = np.full(starts[-1, ::2], -1, np.int32)
    mostly_zeros = any(is_sparse(part.values) for part in parts)
    if mostly_zeros:
        blocks = [sparse.csr_matrix(part.values).astype(np.float32) for part in parts]
        values = sparse.block_diag(blocks, "csr")
    else:
        values = np.zeros(starts[-1, :2], np.float32)
    for part, first, last in zip(parts, starts, starts[1:], strict=False):
        rows, numbers, texts = map(slice, first, last)
        if not mostly_zeros:
            values[rows, numbers] = part.values
        if part.columns:
            codes[rows, texts] = part.columns.codes
    ids = pa.concat_arrays([part.ids.cast(pa.large_string()) for part in parts])
    where = ", ".join(part.where for part in parts)
    spec = {name: value for part in parts for name, value in part.spec.items()}
    return ByNode(ids, values, where, columns=FeatureColumns(tuple(found), codes), spec=spec)


def distinct_names(table: Table) -> list[str]:
    """A name for each column, and no two alike."""
    names: dict[str, None] = {}
    for column, name in enumerate(table.names or [""] * len(table.sample[0])):
        names[name if name and name not in names else f"{name}#{column + 1}"] = None
    return list(names)


def _chosen(table: Table, keys: DataKeys, has_labels: bool) -> tuple[int, list[int]]:
    """The column of ids, and those of features."""
    node, others = layout.id_and_others(table, keys, "its features", wide=True)
    labels = chosen_labels(table, keys)[1] if has_labels else []
    if keys.feature_columns is not None:
        chosen = sorted({table.column(name, "feature_columns") for name in keys.feature_columns})
        if taken := [column for column in chosen if column in (node, *labels)]:
            raise UserError(
                f"{table.where}: {table.titles(taken)} holds the ids or the labels. Remove it from "
                "feature_columns."
            )
        return node, chosen
    named = layout.label_columns(table)
    if any(isinstance(name, str) for name in asked_labels(keys)):  # `class` is then a feature
        named = [column for column in named if "label" in plain_name(table.title(column))]
    apart = labels + named + split_columns(table)
    apart += [column for column, name in enumerate(table.names or ()) if name in asked_labels(keys)]
    if apart := sorted(set(apart) & set(others)):
        note(f"{table.where}: left {table.titles(apart)} out of the features.")
    return node, [column for column in others if column not in apart]


def _read(
    table: Table, reopen: Callable[[], Table], node: int, chosen: list[int], plain: list[int]
) -> tuple[Columns, list[int]]:
    """The `plain` columns as numbers and the rest as text, and those that did prove plain.

    A column that only begins with numbers is read again, so the place of a cell decides nothing.
    """
    table.free_text = True
    try:
        return table.read(
            {node: "i"} | dict.fromkeys(chosen, "t") | dict.fromkeys(plain, "f")
        ), plain
    except UserError as error:
        refusal = r"column {}( is not a number|: it cannot be read as numbers)"
        spoiled = [
            c for c in plain if re.search(refusal.format(re.escape(table.title(c))), str(error))
        ]
        if not spoiled:
            raise
    return _read(reopen(), reopen, node, chosen, [c for c in plain if c not in spoiled])


def _has_plain_numbers(table: Table, column: int) -> bool:
    """Such a column is read as numbers at once, which is far faster than by way of its text."""
    if table.list_length(column) is not None:
        return True
    filled = {cell for cell in table.cells(column) if cell.lower() not in NO_NUMBER}
    return bool(filled) and all(map(layout.is_value, filled))


def _spread(name: str, length: int | None) -> list[str]:
    return [name] if length is None else [f"{name}[{k}]" for k in range(length)]


def _as_numbers(column: pa.Array, name: str, where: str, keys: DataKeys) -> _Numbers | None:
    """For each distinct cell of a column of amounts, dates or vectors. None for categories."""
    cells = [str(cell) for cell in column.dictionary.to_pylist()]
    cells = ["" if cell.strip().lower() in layout.NO_VALUE else cell for cell in cells]
    cells = ["0" if _NO_MONEY.fullmatch(cell.strip()) else cell for cell in cells]
    filled = list(filter(None, cells))
    if not filled:
        return None
    if numbers := parse_numbers(cells, where, layout.DECIMAL_MARKS.get(keys.decimal)):
        mark = "comma" if numbers.decimal == "," else "point"
        stated = {"decimal": mark} if numbers.decimal else {}
        return _Numbers(numbers.values[:, None], numbers.unit, stated)
    if are_dates(filled):
        seconds, order = parse_dates(cells, where, keys.date_order)
        days = seconds[:, None] / _SECONDS_A_DAY
        return _Numbers(days, DATE, {"date_order": order} if order else {})
    if all(map(_VECTOR.fullmatch, filled)):
        return _Numbers(_vectors(cells, where))
    if len(filled) > min(_FEW_VALUES, len(column) / 2):  # 1, 2 and 3+ are categories
        rows = np.bincount(to_numbers(column.indices), minlength=len(cells))
        _refuse_spoiled({c: n for c, n in zip(cells, rows.tolist(), strict=True) if c}, name, where)
    return None


def _refuse_spoiled(rows_of: dict[str, int], name: str, where: str) -> None:
    """Numbers or dates with a few odd cells would be of no use as categories."""
    kinds = {cell: _kind(cell) for cell in islice(rows_of, 1000)}
    usual, count = Counter(kinds.values()).most_common(1)[0]
    if usual is None or count < len(kinds) / 2 or (usual != DATE and _are_codes(rows_of, kinds)):
        return
    if odd := next((cell for cell in rows_of if _kind(cell) != usual), None):
        like = next(cell for cell, kind in kinds.items() if kind == usual)
        raise UserError(
            f"{where}: most cells are like '{like}', but '{odd[:60]}' is not. Mend such cells, or "
            f"leave them empty. If the column holds codes, add it to category_columns=[{name}]."
        )


def _are_codes(rows_of: dict[str, int], kinds: dict[str, str | None]) -> bool:
    """For a column that is mostly numbers. `kinds` are those of its first cells."""
    lengths = {len(cell) for cell in rows_of if cell.isdecimal()}
    if len(lengths) == 1 and min(lengths) > 2:  # postal codes and the like
        return True
    recur = len(rows_of) <= sum(rows_of.values()) / 2
    if recur and all(cell.isdecimal() or _CODE.fullmatch(cell) for cell in rows_of):
        return True
    texts = [cell for cell, kind in kinds.items() if kind is None]
    if sum(map(rows_of.__getitem__, texts)) <= 2 + sum(map(rows_of.__getitem__, kinds)) / 50:
        return False  # so few rows are mistakes
    are_grades = recur and len(rows_of) <= _MOST_GRADES and len(texts) > 1  # 38, 40, L and XL
    return are_grades or all(map(_CODE.fullmatch, texts))  # 113803 and PC 17599


def _kind(cell: str) -> str | None:
    """A cell's unit, which may be empty. None for text."""
    if is_date(cell):
        return DATE
    number, unit = split_unit(cell)
    return unit if layout.is_value(number) else None


def _vectors(cells: list[str], where: str) -> np.ndarray:
    rows = [list(map(float, re.findall(r"[^][,\s]+", cell))) for cell in cells]
    lengths = set(map(len, rows)) - {0}
    if len(lengths) > 1:
        raise UserError(
            f"{where}: its lists differ in length. Give vectors of one length, or leave the column "
            "out with feature_columns=."
        )
    blank = [np.nan] * lengths.pop()
    return np.array([row or blank for row in rows])


def _categories(cells: pa.Array) -> tuple[list[str], np.ndarray]:
    """A column's categories in the order of their names, and each row's code."""
    places = to_numbers(cells.indices)
    counts = np.bincount(places, minlength=len(cells.dictionary))
    commonest = np.argsort(-counts, kind="stable")[: min(MOST_CATEGORIES, np.count_nonzero(counts))]
    found = {int(place): str(cells.dictionary[int(place)].as_py()) for place in commonest}
    code_of = {name: k for k, name in enumerate(sorted(set(found.values()) - layout.MISSING))}
    codes = np.full(len(counts), len(code_of), np.int32)
    codes[list(found)] = [code_of.get(name, -1) for name in found.values()]
    return list(code_of), codes[places]

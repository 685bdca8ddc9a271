"""Feature tables: which columns are numbers, which are categories, and which are neither."""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from pgl_dist.config.data import DataKeys
from pgl_dist.data.by_node import ByNode
from pgl_dist.data.nodes import tables
from pgl_dist.data.nodes.labels import chosen_labels
from pgl_dist.data.nodes.splits import part_columns, split_columns
from pgl_dist.data.notes import note
from pgl_dist.data.tabular.numbers import NO_NUMBER, parse_number
from pgl_dist.data.tabular.table import Table
from pgl_dist.errors import UserError, suggestion
from pgl_dist.graph.arrow import from_numbers, to_numbers
from pgl_dist.graph.features import FeatureColumns, FeatureTable, is_sparse

MOST_CATEGORIES = 10_000  # of a column; the rarer ones share one code
_NUMBER = r"[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?"
# [1, 2], [1. 2.], or without brackets 0.1, 0.2
_VECTOR = re.compile(
    rf"\[\s*{_NUMBER}([,\s]+{_NUMBER})*\s*\]|(?=.*\.){_NUMBER}(,\s*{_NUMBER})+", re.I
)


class _Numbers(NamedTuple):
    names: list[str]
    values: np.ndarray


def features_of(table: Table, keys: DataKeys, *, has_labels: bool) -> ByNode:
    """`has_labels` says that the labels are read from this table too."""
    node, chosen = _chosen(table, keys, has_labels)
    roles = {column: _role(table, column) for column in chosen}
    if keys.feature_columns == "numbers":
        roles = {c: role for c, role in roles.items() if tables.has_values(table, c)}
    names, asked = _names(table), keys.category_columns or ()
    declared = [column for column in chosen if names[column] in asked]
    roles |= dict.fromkeys(declared, "t")
    table.free_text = True
    read = table.read({node: "i", **roles})

    numeric = [column for column, role in roles.items() if role == "f"]
    spread = [name for c in numeric for name in _spread(names[c], table.list_length(c))]
    numbers, texts, codes = [_Numbers(spread, read.numbers)], {}, []
    for column, cells in zip((c for c in roles if roles[c] == "t"), read.texts, strict=True):
        where = f"{table.where}, column {table.title(column)}"
        if column not in declared and (values := _as_numbers(cells, where)) is not None:
            length = values.shape[1] if values.shape[1] > 1 else None
            numbers.append(_Numbers(_spread(names[column], length), values))
        else:
            texts[names[column]], column_codes = _categories(cells)
            codes.append(column_codes)
    if texts:
        note(f"{table.where}: columns of text: {', '.join(map(repr, list(texts)[:12]))}.")
    matrix = np.hstack([one.values for one in numbers]) if len(numbers) > 1 else read.numbers
    named = [name for one in numbers for name in one.names] if table.names else None
    columns = FeatureColumns(
        (FeatureTable(matrix.shape[1], named, texts),),
        np.column_stack(codes) if codes else np.empty((len(matrix), 0), np.int32),
    )
    return ByNode(read.ids[0], matrix, table.where, columns=columns)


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
        table = part.columns.tables[0] if part.columns else FeatureTable(part.values.shape[1])
        found.append(replace(table, node_type=name))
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
    return ByNode(ids, values, where, columns=FeatureColumns(tuple(found), codes))


def _chosen(table: Table, keys: DataKeys, has_labels: bool) -> tuple[int, list[int]]:
    """The column of ids, and those of features."""
    node, others = tables.id_and_others(table, keys, "its features", wide=True)
    # One file may hold features and labels, and a label among the features would spoil the scores.
    labels = chosen_labels(table, keys)[1] if has_labels else []
    if isinstance(keys.feature_columns, list):
        chosen = sorted({table.column(name, "feature_columns") for name in keys.feature_columns})
        if taken := [column for column in chosen if column in (node, *labels)]:
            raise UserError(
                f"{table.where}: {table.titles(taken)} holds the ids or the labels. Remove it from "
                "feature_columns."
            )
        return node, chosen
    asked = keys.label_column if isinstance(keys.label_column, list) else [keys.label_column]
    apart = labels + tables.label_columns(table)
    apart += [column for column, name in enumerate(table.names or ()) if name in asked]
    apart += part_columns(table) if keys.feature_columns == "numbers" else split_columns(table)
    if apart := sorted(set(apart) & set(others)):
        note(f"{table.where}: left {table.titles(apart)} out of the features.")
    return node, [column for column in others if column not in apart]


def _role(table: Table, column: int) -> str:
    """Among many numbers, a cell that is none is a mistake, and the reader says where it is.

    Among a few values that repeat, such as 1, 2 and 3+, it makes them all categories.
    """
    if table.list_length(column) is not None:
        return "f"
    filled = [cell for cell in table.cells(column) if cell.lower() not in NO_NUMBER]
    cells = list(dict.fromkeys(filled))[:50]
    numbers = sum(map(tables.is_value, cells))
    few = len(cells) <= min(10, len(filled) / 2)
    return "f" if cells and numbers >= (len(cells) if few else len(cells) / 2) else "t"


def _names(table: Table) -> list[str]:
    """A name for each column, and no two alike."""
    names: dict[str, None] = {}
    for column, name in enumerate(table.names or [""] * len(table.sample[0])):
        names[name if name and name not in names else f"{name}#{column + 1}"] = None
    return list(names)


def _spread(name: str, length: int | None) -> list[str]:
    return [name] if length is None else [f"{name}[{k}]" for k in range(length)]


def _as_numbers(cells: pa.Array, where: str) -> np.ndarray | None:
    """For a column of vectors, or one of numbers whose first rows are blank."""
    used = np.flatnonzero(np.bincount(to_numbers(cells.indices)))
    texts = list(map(str, cells.dictionary.take(from_numbers(used)).to_pylist()))
    filled = {k: text for k, text in zip(used, texts, strict=True) if text.lower() not in NO_NUMBER}
    if filled and all(map(tables.is_value, filled.values())):
        try:
            rows = [[parse_number(text, None)] for text in filled.values()]
        except ValueError as problem:
            raise UserError(f"{where}: a cell {problem}.") from None
    elif filled and all(map(_VECTOR.fullmatch, filled.values())):
        rows = [list(map(float, re.findall(r"[^][,\s]+", text))) for text in filled.values()]
    else:
        return None
    if len(set(map(len, rows))) > 1:
        raise UserError(
            f"{where}: its lists differ in length. Give vectors of one length, or leave the column "
            "out with feature_columns=."
        )
    values = np.full((len(cells.dictionary), len(rows[0])), np.nan, np.float32)
    values[list(filled)] = rows
    return values[to_numbers(cells.indices)]


def _categories(cells: pa.Array) -> tuple[list[str], np.ndarray]:
    """A column's categories in the order of their names, and each row's code."""
    places = to_numbers(cells.indices)
    counts = np.bincount(places, minlength=len(cells.dictionary))
    commonest = np.argsort(-counts, kind="stable")[: min(MOST_CATEGORIES, np.count_nonzero(counts))]
    found = {int(place): str(cells.dictionary[int(place)].as_py()) for place in commonest}
    code_of = {name: k for k, name in enumerate(sorted(set(found.values()) - tables.MISSING))}
    codes = np.full(len(counts), len(code_of), np.int32)
    codes[list(found)] = [code_of.get(name, -1) for name in found.values()]
    return list(code_of), codes[places]

"""Tables of features, labels, splits and nodes, whose rows begin with a node's id."""

import re

import numpy as np
import pyarrow as pa

from pgl_dist.config.data import DataKeys
from pgl_dist.data.notes import counted, note, warn, warn_of_lookalikes
from pgl_dist.data.raw import ByNode
from pgl_dist.data.tables import names
from pgl_dist.data.tables.numbers import is_number
from pgl_dist.data.tables.table import Table, plain_name
from pgl_dist.errors import UserError
from pgl_dist.graph.arrow import to_numbers

_PARTS = (("train", "training"), ("valid", "val", "validation", "dev"), ("test", "testing"))
_PART_OF = {name: part for part, spellings in enumerate(_PARTS) for name in spellings}
MISSING = {"", "nan", "NaN", "null", "NULL", "N/A", "#N/A", "<NA>", "\\N"}


def features_of(table: Table, keys: DataKeys, *, has_labels: bool) -> ByNode:
    """`has_labels` says that the labels are read from this table too."""
    node, others = _columns(table, keys, "its numbers", wide=True)
    # One file may hold features and labels, and a label among the features would spoil the scores.
    apart = _label_columns(table)
    apart += [c for c in others if set(table.cells(c)) <= set(_PART_OF)]
    if has_labels:
        apart += _chosen_labels(table, keys)[1]
    elif keys.label_column is not None and keys.label_column in (table.names or ()):
        apart.append(table.column(keys.label_column, "label_column"))
    if apart := sorted(set(apart) & set(others)):
        note(f"{table.where}: left {table.titles(apart)} out of the features.")
    texts = [c for c in others if c not in apart and not any(map(_is_value, table.cells(c)))]
    if texts and len(texts) + len(apart) < len(others):
        warn(f"{table.where}: {table.titles(texts)} holds no numbers, and is not a feature.")
        apart += texts
    columns = table.read({node: "i", **{column: "n" for column in others if column not in apart}})
    return ByNode(columns.ids[0], columns.numbers, table.where)


def labels_of(table: Table, keys: DataKeys) -> ByNode:
    node, chosen = _chosen_labels(table, keys)
    if len(chosen) > 1:
        return _marked_labels(table, node, chosen)
    if len(table.filled) > 2:
        note(f"{table.where}: ids are in {table.title(node)}, labels in {table.titles(chosen)}.")
    columns = table.read({node: "i", chosen[0]: "t"})
    return named_labels(columns.ids[0], columns.texts[0], table.where)


def _chosen_labels(table: Table, keys: DataKeys) -> tuple[int, list[int]]:
    """The column of ids, and the column of labels or the columns that each mark a class."""
    node, others = _columns(table, keys, "a label")
    if keys.label_column is not None:
        others = [table.column(keys.label_column, "label_column")]
        if others == [node]:
            raise UserError(f"{table.where}: {table.title(node)} holds the ids. Set id_column=.")
    elif named := [column for column in _label_columns(table) if column in others]:
        others = named
    marks = (re.fullmatch(r"[01](\.0+)?", row[c]) for row in table.sample for c in others)
    if len(others) > 1 and not all(marks):
        repeating = [c for c in others if 1 < len(set(table.cells(c))) <= len(table.sample) / 2]
        if len(repeating) != 1:
            raise UserError(
                f"{table.where}: any of the columns {table.titles(others)} could hold the labels. "
                "Set label_column= to its name or number."
            )
        others = repeating
    return node, others


def named_labels(ids: pa.Array, texts: pa.Array, where: str) -> ByNode:
    """`texts` is a dictionary of class names. Classes are put in the order of their names."""
    found = [str(name) for name in texts.dictionary.to_pylist()]
    missing = MISSING | ({"NA"} if all(map(is_number, set(found) - MISSING - {"NA"})) else set())
    classes = tuple(sorted(set(found) - missing))
    if not classes:
        raise UserError(f"{where}: no row has a label. Check label_column.")
    places = {name: place for place, name in enumerate(classes)}
    values = np.array([places.get(name, -1) for name in found], np.int32)[to_numbers(texts.indices)]
    if unlabelled := int((values < 0).sum()):
        note(f"{where}: the label is missing in {counted(unlabelled, 'row')}.")
    warn_of_lookalikes(classes, "classes", where)
    return ByNode(ids, values, where, classes)


def split_of(table: Table, keys: DataKeys) -> ByNode:
    node, others = _columns(table, keys, "train, valid or test")
    parts = [c for c in others if any(cell.lower() in _PART_OF for cell in table.cells(c))]
    columns = table.read({node: "i", (parts or others)[0]: "t"})
    return named_parts(columns.ids[0], columns.texts[0], table.where)


def named_parts(ids: pa.Array, texts: pa.Array, where: str) -> ByNode:
    found = [str(name) for name in texts.dictionary.to_pylist()]
    for name in found:
        if name.lower() not in _PART_OF and name not in MISSING:
            raise UserError(
                f"{where}: '{name}' is not a part. Write train, valid or test after each node, or "
                "nothing for a node that is in none."
            )
    values = np.array([_PART_OF.get(name.lower(), -1) for name in found])
    return ByNode(ids, values[to_numbers(texts.indices)], where)


def id_column(table: Table, keys: DataKeys, *, wide: bool = False) -> int:
    """In a `wide` table, the column after an index may well be a number and not the id."""
    if keys.id_column is not None:
        return table.column(keys.id_column, "id_column")
    if named := table.named(names.NODE_ID):
        return named[0]
    first, *rest = table.filled
    index = table.named(names.ROW_INDEX)
    if index and index[0] != first:  # Parquet keeps pandas' index last
        return index[0] if wide or len(rest) == 1 else first
    if index and len(rest) > 1 and table.counts_rows(first):
        name = plain_name(table.title(rest[0]))
        like_ids = len(set(table.cells(rest[0]))) == len(table.sample) and not wide
        if (names.is_column_name(name) and not name[-1].isdigit()) or like_ids:
            return rest[0]
        return first if is_number(table.sample[0][rest[0]]) else rest[0]
    return first


def _columns(table: Table, keys: DataKeys, what: str, wide: bool = False) -> tuple[int, list[int]]:
    if not table.sample:
        raise UserError(f"{table.where}: there are no rows of data.")
    node = id_column(table, keys, wide=wide)
    index = [column for column in table.named(names.ROW_INDEX) if column == table.filled[0]]
    index += [column for column in table.filled if table.title(column) == "'__index_level_0__'"]
    if not (others := [column for column in table.filled if column not in (node, *index)]):
        raise UserError(
            f"{table.where}: it has one column, but each row needs a node and {what}. For values "
            "in the order of the node ids 0, 1, 2 and so on, save a .npy file."
        )
    return node, others


def _label_columns(table: Table) -> list[int]:
    """`y` is a label, unless it stands beside `x`."""
    spelled = list(map(plain_name, table.names or ()))
    return [c for c in table.named(names.LABEL) if spelled[c] != "y" or "x" not in spelled]


def _is_value(cell: str) -> bool:
    return is_number(cell) or cell.lower() in ("true", "false") or cell.startswith("[")


def _marked_labels(table: Table, node: int, others: list[int]) -> ByNode:
    """A column of 0s and 1s for each class."""
    columns = table.read({node: "i", **dict.fromkeys(others, "n")})
    if not np.isin(columns.numbers, (0, 1)).all():
        raise UserError(f"{table.where}: not all of its columns hold 0 or 1. Set label_column=.")
    note(f"{table.where}: each of the columns {table.titles(others)} marks a class.")
    classes = tuple(table.names[c] if table.names else str(k) for k, c in enumerate(others))
    marks = columns.numbers > 0
    if marks.sum(axis=1).max() <= 1:
        marks = np.where(marks.any(axis=1), marks.argmax(axis=1), -1)
    return ByNode(columns.ids[0], marks, table.where, classes)

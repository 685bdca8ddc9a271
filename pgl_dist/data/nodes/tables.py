"""What all node tables share: the column of ids, missing cells, and class names."""

import numpy as np
import pyarrow as pa

from pgl_dist.config.data import DataKeys
from pgl_dist.data.by_node import ByNode
from pgl_dist.data.notes import counted, note, warn_of_lookalikes
from pgl_dist.data.tabular import names
from pgl_dist.data.tabular.numbers import is_number
from pgl_dist.data.tabular.table import Table, plain_name
from pgl_dist.errors import UserError
from pgl_dist.graph.arrow import to_numbers

MISSING = {"", "nan", "NaN", "null", "NULL", "N/A", "#N/A", "<NA>", "\\N"}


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


def id_and_others(
    table: Table, keys: DataKeys, what: str, wide: bool = False
) -> tuple[int, list[int]]:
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


def label_columns(table: Table) -> list[int]:
    """`y` is a label, unless it stands beside `x`."""
    spelled = list(map(plain_name, table.names or ()))
    return [c for c in table.named(names.LABEL) if spelled[c] != "y" or "x" not in spelled]


def has_values(table: Table, column: int) -> bool:
    """Whether a number, a truth value or a list is among the column's first cells."""
    return any(is_value(cell) or cell.startswith("[") for cell in table.cells(column))


def is_value(cell: str) -> bool:
    return is_number(cell) or cell.lower() in ("true", "false")

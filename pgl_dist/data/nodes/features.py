"""Feature tables."""

from pgl_dist.config.data import DataKeys
from pgl_dist.data.nodes import tables
from pgl_dist.data.nodes.labels import chosen_labels
from pgl_dist.data.nodes.splits import split_columns
from pgl_dist.data.notes import note, warn
from pgl_dist.data.raw import ByNode
from pgl_dist.data.tables.numbers import is_number
from pgl_dist.data.tables.table import Table


def features_of(table: Table, keys: DataKeys, *, has_labels: bool) -> ByNode:
    """`has_labels` says that the labels are read from this table too."""
    node, others = tables.id_and_others(table, keys, "its numbers", wide=True)
    # One file may hold features and labels, and a label among the features would spoil the scores.
    apart = tables.label_columns(table) + split_columns(table)
    if has_labels:
        apart += chosen_labels(table, keys)[1]
    else:
        asked = keys.label_column if isinstance(keys.label_column, list) else [keys.label_column]
        apart += [c for c, name in enumerate(table.names or ()) if name in asked]
    if apart := sorted(set(apart) & set(others)):
        note(f"{table.where}: left {table.titles(apart)} out of the features.")
    texts = [c for c in others if c not in apart and not any(map(_is_value, table.cells(c)))]
    if texts and len(texts) + len(apart) < len(others):
        warn(f"{table.where}: {table.titles(texts)} holds no numbers, and is not a feature.")
        apart += texts
    columns = table.read({node: "i", **{column: "n" for column in others if column not in apart}})
    return ByNode(columns.ids[0], columns.numbers, table.where)


def _is_value(cell: str) -> bool:
    return is_number(cell) or cell.lower() in ("true", "false") or cell.startswith("[")

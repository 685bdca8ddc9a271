"""Reads triples from a table: a text or Parquet file, or one in memory."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from pgl_dist.config.data import DataKeys
from pgl_dist.data.notes import note
from pgl_dist.data.raw import coded, compacted
from pgl_dist.data.tabular.dialect import Hints
from pgl_dist.data.tabular.frames import as_arrow, is_frame
from pgl_dist.data.tabular.opening import edge_hints, open_table
from pgl_dist.data.tabular.table import EdgeTable
from pgl_dist.data.tabular.text import TextTable
from pgl_dist.data.triples.columns import Layout, choose_columns, names_roles, refuse_doubtful_order
from pgl_dist.data.triples.named import NamedTriples
from pgl_dist.errors import UserError
from pgl_dist.graph.arrow import to_numbers
from pgl_dist.graph.ids import NodeIds, number_nodes

_ENOUGH_ROWS = 20  # to tell that the first is unlike the others


def open_triples(source: Any, where: str, hints: Hints, layout: Layout | None) -> EdgeTable:
    """`source` is a Path, a table, or a list of rows. `layout` is the dataset's, for a later file.

    Words such as `drug` or `gene` name columns elsewhere, and entities here. So a first row whose
    names come again is a triple, and so is any that a later file does not share with the dataset.
    """
    if not isinstance(source, Path):
        return _in_memory(source, where)
    table = open_table(source, hints)
    if hints.header is not None or not isinstance(table, TextTable):
        return table
    if not (rows := [table.names, *table.sample] if table.names else table.sample):
        return table
    first, *rest = rows
    later_cells = {cell for row in rest if row != first for cell in row}
    recurring = [cell for cell in first if cell and cell in later_cells]
    counts_columns = first == ["", *map(str, range(len(first) - 1))]  # as pandas writes them
    if counts_columns or (names_roles(first, layout or {}) and len(recurring) < 2):
        is_header = True
    else:
        is_header = bool(table.names) and not recurring and layout is None
    if is_header == bool(table.names):
        return table
    return open_table(source, replace(hints, header=is_header))


def _in_memory(source: Any, where: str) -> EdgeTable:
    from pgl_dist.data.tabular.columnar import ArrowTable

    if hasattr(source, "iloc"):
        return ArrowTable.of_frame(source, where)
    if is_frame(source):
        return ArrowTable(as_arrow(source), where)
    rows: list[Any] = list(source) if isinstance(source, list | tuple | np.ndarray) else [None]
    if not all(isinstance(row, list | tuple | np.ndarray) for row in rows):
        raise UserError(f"{where}: give a file, a table, or a list of (head, relation, tail).")
    if len(set(map(len, rows))) > 1:
        raise UserError(f"{where}: the rows differ in length. Give each the same columns.")
    return ArrowTable.of_columns([list(column) for column in zip(*rows, strict=True)], where)


def read_triple_table(
    source: Any, where: str, keys: DataKeys, layout: Layout | None = None
) -> NamedTriples:
    """With the dataset's `layout`, nothing is detected that the dataset has settled."""
    table = open_triples(source, where, edge_hints(keys), layout)
    if not table.sample:
        raise UserError(f"{where}: there are no rows of data, so there are no triples.")
    # A list has its head, relation and tail in that order, whatever the dataset was like.
    by_layout = layout if isinstance(source, Path) or table.names else None
    columns, is_assumed = choose_columns(table, keys, by_layout or {})
    read = table.read(dict(zip(columns, "iiiw", strict=False)))
    ids, in_file_order = number_nodes(read.ids)
    codes = [in_file_order[sorted(columns[:3]).index(column)] for column in columns[:3]]
    if layout is None and isinstance(table, TextTable) and keys.header is None:
        _refuse_doubtful_header(table, columns, ids, codes)
    if is_assumed and layout is None:
        refuse_doubtful_order(table, columns, codes)
    if columns != table.filled or len(columns) > 3:
        roles = zip(("heads", "relations", "tails", "weights"), columns, strict=False)
        note(f"{where}: {', '.join(f'{role} are in {table.title(c)}' for role, c in roles)}.")

    ends = compacted(coded(np.concatenate([codes[0], codes[2]]), ids.values))
    heads, tails = (coded(half, ends.dictionary) for half in np.split(to_numbers(ends.indices), 2))
    own_layout = {
        "places": [column + 1 for column in columns],
        "names": [table.names[column] for column in columns] if table.names else [],
        "width": len(table.filled),
    }
    weights = np.array(read.numbers[:, 0]) if len(columns) > 3 else None
    relations = compacted(coded(codes[1], ids.values))
    return NamedTriples(where, heads, relations, tails, weights, own_layout)


def _refuse_doubtful_header(
    table: TextTable, columns: list[int], ids: NodeIds, codes: list[np.ndarray]
) -> None:
    """It takes all rows to tell whether the names of the first are found again."""
    are_few = len(codes[0]) < _ENOUGH_ROWS
    if table.names:
        first = [table.names[column] for column in columns[:3]]
        is_plain = names_roles(table.names, {}) or len(table.filled) > 3 or ids.are_integers
        is_doubtful = not is_plain and (are_few or (ids.rows_of(first) >= 0).sum() > 1)
    else:
        places = np.array([some[0] for some in codes])
        first = list(ids.take(places))
        uses = np.bincount(np.concatenate(codes))
        has_lone_relations = (uses[codes[1]] == 1).sum() > 1
        is_doubtful = not (are_few or has_lone_relations) and (uses[places] == 1).all()
    if is_doubtful:
        raise UserError(
            f"{table.where}: the first row ({', '.join(first)}) may name the columns, or be a "
            "triple. Set header=true if it names them, or header=false if it is a triple."
        )

"""Reads triples from a table: a text or Parquet file, or one in memory."""

import re
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from pgl_dist.config.data import DataKeys
from pgl_dist.data.notes import note, warn_of_lookalikes
from pgl_dist.data.raw import coded, compacted
from pgl_dist.data.tabular.dialect import Hints
from pgl_dist.data.tabular.frames import as_arrow, is_frame
from pgl_dist.data.tabular.opening import edge_hints, is_parquet, open_table
from pgl_dist.data.tabular.source import first_bytes
from pgl_dist.data.tabular.table import EdgeTable
from pgl_dist.data.tabular.text import TextTable
from pgl_dist.data.triples.columns import (
    as_key,
    choose_columns,
    names_roles,
    refuse_doubtful_order,
    with_relations_at,
)
from pgl_dist.data.triples.named import Earlier, Layout, NamedTriples
from pgl_dist.errors import UserError
from pgl_dist.graph.arrow import matches, to_numbers
from pgl_dist.graph.ids import NodeIds, number_nodes

TEXT_KEYS = ("header", "separator", "skip_lines", "comment", "encoding", "decimal")
_ENOUGH_ROWS = 20  # to tell that the first is unlike the others
_JSON = re.compile(rb'\[?\s*\{\s*"[^"]*"\s*:')
_LIKE_A_COMMENT = "[#%]([ #%].*)?"


def refuse_keys(keys: DataKeys, unused: Iterable[str], reason: str) -> None:
    for name in unused:
        if getattr(keys, name) is not None:
            raise UserError(f"{reason}, so the key '{name}' has no use. Remove it.")


def open_triples(
    source: Any, where: str, keys: DataKeys, layout: Layout | None, *, has_blanks: bool = False
) -> EdgeTable:
    """`source` is a Path, a table, or a list of rows. `layout` is the dataset's, for a later file.

    If it `has_blanks`, no row is taken for a title.
    """
    if not isinstance(source, Path) or is_parquet(source):
        refuse_keys(keys, TEXT_KEYS, f"{where}: this is no text file")
        if isinstance(source, Path):
            return open_table(source, Hints())
        return _in_memory(source, where)
    if layout and keys.comment is None:
        keys = keys.changed(comment=layout.get("comment"))
    hints = edge_hints(keys)
    if has_blanks:
        hints = replace(hints, skip_lines=keys.skip_lines or 0)
    return _open_text(source, hints, layout)


def _open_text(path: Path, hints: Hints, layout: Layout | None) -> TextTable:
    """Words such as `drug` or `gene` name columns elsewhere, and entities here. So a first row
    whose names come again is a triple, and so is any that a later file does not share with the
    dataset."""
    if _JSON.match(first_bytes(path)):
        raise UserError(f"{path} is JSON, which is not read. Save the triples as CSV or Parquet.")
    table = TextTable(path, hints)
    line = table.dialect.rows[0].text if table.sample else ""
    if hints.separator is None and table.dialect.separator == "::":
        # Biomedical graphs have names such as Gene::9021.
        other = next((mark for mark in "\t,;|" if line.count(mark) > 1), None)
        if other:
            return _open_text(path, replace(hints, separator=other), layout)
    rows = [table.names, *table.sample] if table.names else table.sample
    if hints.header is not None or not rows:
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
    return TextTable(path, replace(hints, header=is_header))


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
    source: Any, where: str, keys: DataKeys, earlier: Earlier | None = None
) -> NamedTriples:
    """In a later file, nothing is detected that the `earlier` dataset has settled."""
    table = open_triples(source, where, keys, earlier.layout if earlier else None)
    if not table.sample:
        raise UserError(f"{where}: there are no rows of data, so there are no triples.")
    layout = dict(earlier.layout) if earlier else {}
    if not isinstance(source, Path):  # a list has the usual order, whatever the dataset's was
        layout.pop("width", None)
    columns, is_assumed = choose_columns(table, keys, layout)
    read = table.read(dict(zip(columns, "iiiw", strict=False)))
    ids, in_file_order = number_nodes(read.ids)
    codes = [in_file_order[sorted(columns[:3]).index(column)] for column in columns[:3]]

    if isinstance(table, TextTable):
        if keys.header is None and _is_header_in_doubt(table, columns, ids, codes, earlier):
            first = table.names or table.sample[0]
            raise UserError(
                f"{where}: the first row ({', '.join(first)}) may name the columns, or be a "
                "triple. Set header=true if it names them, or header=false if it is a triple. In "
                "a folder, the key holds for every file."
            )
        if not (keys.comment or layout.get("comment")):
            _refuse_names_like_comments(table, ids)
    if is_assumed and not earlier:
        refuse_doubtful_order(table, columns, codes)
    if earlier:
        _refuse_another_order(table, columns, keys, earlier)
    if columns != table.filled or len(columns) > 3:
        roles = zip(("heads", "relations", "tails", "weights"), columns, strict=False)
        note(f"{where}: {', '.join(f'{role} are in {table.title(c)}' for role, c in roles)}.")

    ends = compacted(coded(np.concatenate([codes[0], codes[2]]), ids.values))
    heads, tails = (coded(half, ends.dictionary) for half in np.split(to_numbers(ends.indices), 2))
    own_layout = {
        "places": [column + 1 for column in columns],
        "names": [table.names[column] for column in columns] if table.names else [],
        "width": len(table.filled),
        "comment": keys.comment,
    }
    weights = np.array(read.numbers[:, 0]) if len(columns) > 3 else None
    relations = compacted(coded(codes[1], ids.values))
    warn_of_lookalikes(NodeIds(relations.dictionary), "relations", where)
    return NamedTriples(where, heads, relations, tails, weights, own_layout)


def _is_header_in_doubt(
    table: TextTable,
    columns: list[int],
    ids: NodeIds,
    codes: list[np.ndarray],
    earlier: Earlier | None,
) -> bool:
    """It takes all rows to tell whether the names of the first are found again."""
    rows = len(codes[0])
    if table.names:
        if earlier or names_roles(table.names, {}) or len(table.filled) > 3 or ids.are_integers:
            return False
        found_again = ids.rows_of(table.names[column] for column in columns[:3]) >= 0
        return rows < _ENOUGH_ROWS or bool(found_again.sum() > 1)
    places = np.array([some[0] for some in codes])
    uses = np.bincount(np.concatenate(codes))
    if rows == 1 or (uses[places] > 1).any():
        return False
    if earlier:
        first = ids.take(places).values
        return all(
            (known.rows_of(first) < 0).all() for known in (earlier.relations, earlier.entities)
        )
    has_lone_relations = (uses[codes[1]] == 1).sum() > 1
    return rows >= _ENOUGH_ROWS and not has_lone_relations


def _refuse_names_like_comments(table: TextTable, ids: NodeIds) -> None:
    """The rows that such an entity heads have been skipped."""
    if ids.are_integers:
        return
    found = np.flatnonzero(matches(ids.values, _LIKE_A_COMMENT))
    if len(found):
        raise UserError(
            f"{table.where}: a line that begins with the name {ids[int(found[0])]!r} would pass "
            "for a comment. Set comment=none, or comment= to the mark that comments do begin with."
        )


def _refuse_another_order(
    table: EdgeTable, columns: list[int], keys: DataKeys, earlier: Earlier
) -> None:
    """Otherwise a later file's relations would pass for new entities, and the other way round."""
    known = [np.mean(earlier.relations.rows_of(table.cells(c)) >= 0) for c in columns[:3]]
    place = int(np.argmax(known))
    if known[1] >= 0.5 or known[place] < 0.9:
        return
    # A name may be a relation's and an entity's, as numbers often are. Then the key decides.
    if keys.columns and (earlier.entities.rows_of(table.cells(columns[place])) >= 0).any():
        return
    raise UserError(
        f"{table.where}: the dataset's relations are in column {table.title(columns[place])} "
        f"here, not in {table.title(columns[1])}. Give all files the same order, or for this "
        f"one alone set {as_key(with_relations_at(place, columns))}."
    )

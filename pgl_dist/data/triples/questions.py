"""Reads queries: triples of which the head or the tail is left open."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from pgl_dist.config.data import DataKeys
from pgl_dist.data.tabular.table import EdgeTable
from pgl_dist.data.tabular.text import TextTable
from pgl_dist.data.triples.columns import HOW_TO_NAME, named_columns
from pgl_dist.data.triples.named import Layout
from pgl_dist.data.triples.tables import open_triples
from pgl_dist.errors import UserError

_OPEN = ("", "?")


class Questions(NamedTuple):
    where: str
    entities: list[str]  # the end that is given
    relations: list[str]
    ask_for_heads: list[bool]


def read_questions(source: Any, keys: DataKeys, layout: Layout) -> Questions:
    """Without a header the columns are head, relation and tail, whatever the dataset's were."""
    where = "the queries"
    if isinstance(source, str | os.PathLike):
        source = Path(source).expanduser()
        where = str(source)
    table = open_triples(source, where, keys, layout, has_blanks=True)
    if not table.sample:
        raise UserError(f"{where}: there are no queries. Give rows of head, relation and tail.")
    columns = _columns(table, keys, layout)
    questions = Questions(where, [], [], [])
    width = max(3, len(table.names or ()), 1 + max(column or 0 for column in columns))
    for number, row in enumerate(_rows(table), 1):
        cells = [*row, *[None] * width]
        if any(map(_text, row[width:])) and not keys.columns:
            raise UserError(f"{where}, query {number}: it has over {width} cells. Mend the row.")
        head, relation, tail = (_text(None if at is None else cells[at]) for at in columns)
        if (head in _OPEN) == (tail in _OPEN) or relation in _OPEN:
            may_be_no_query = number == 1 and isinstance(table, TextTable)
            advice = " For a title or a header, set skip_lines=N." if may_be_no_query else ""
            raise UserError(
                f"{where}, query {number} ({head!r}, {relation!r}, {tail!r}): give the relation "
                f"and one end, and leave the other end blank or write ? for it.{advice}"
            )
        questions.entities.append(tail if head in _OPEN else head)
        questions.relations.append(relation)
        questions.ask_for_heads.append(head in _OPEN)
    return questions


def _rows(table: EdgeTable) -> Iterator[Sequence[object]]:
    """A row of text may end before its blank cells."""
    if isinstance(table, TextTable):
        return (cells for _, cells in table.numbered_rows())
    return table.all_rows()


def _columns(table: EdgeTable, keys: DataKeys, layout: Layout) -> list[int | None]:
    """An end that has no column is open in every row."""
    if keys.columns:
        return [table.column(one, "columns") for one in keys.columns[:3]]
    if not table.names and max(table.filled) < 3:
        return [0, 1, 2]
    head, relation, tail = named = named_columns(table, layout)
    lacks_an_end = None in (head, tail) and len(table.filled) > 2
    if relation is None or lacks_an_end or head == tail:
        raise UserError(
            f"{table.where}: the columns are {table.titles(table.filled)}. Name them head, "
            f"relation and tail in a header, or set {HOW_TO_NAME}."
        )
    return named


def _text(cell: object) -> str:
    """pandas turns a column of integers into floats once one of its cells is blank."""
    if isinstance(cell, float) and cell.is_integer():
        return str(int(cell))
    return "" if cell is None or cell != cell else str(cell)

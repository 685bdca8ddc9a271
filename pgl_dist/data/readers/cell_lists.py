"""Tables in which one cell lists several nodes, as in `alice <tab> tea milk jam`."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from pgl_dist.config.data import DataKeys
from pgl_dist.data.notes import note
from pgl_dist.data.raw import RawGraph, as_ids, coded, coded_texts, taken
from pgl_dist.data.readers.edge_columns import EdgeColumns
from pgl_dist.data.readers.edge_rows import with_other_columns
from pgl_dist.data.spelling import BLANK
from pgl_dist.data.tabular.dialect import SEPARATORS
from pgl_dist.data.tabular.table import EdgeTable
from pgl_dist.errors import UserError
from pgl_dist.graph.arrow import from_numbers

_MARKS = ("semicolon", "pipe", "comma", "space")
_BRACKETED = re.compile(r"\[.*\]|\{.*\}", re.S)
# Unlike an id in brackets, such as [deleted], it has quotes, commas or only numbers inside.
_PRINTED_LIST = re.compile(r""".(['"].*|[\d\s]*|[^,]*,.*).""", re.S)


@dataclass(frozen=True)
class Lists:
    column: int
    separator: str
    keys: DataKeys  # that they were found with


def find_lists(table: EdgeTable, chosen: EdgeColumns, keys: DataKeys) -> Lists | None:
    """The end whose cells are lists, if there is one. Raises if they may also be single names."""
    if keys.list_separator == "none":
        return None
    if keys.list_separator:
        mark = SEPARATORS.get(keys.list_separator, keys.list_separator)
        ends = (chosen.target, chosen.source)
        return Lists(
            max(ends, key=lambda c: sum(mark in cell for cell in table.cells(c))), mark, keys
        )
    for own, other in ((chosen.target, chosen.source), (chosen.source, chosen.target)):
        cells, heads = table.cells(own), table.cells(other)
        if "".join(cells).isalnum():
            continue
        if all(_BRACKETED.fullmatch(c) for c in cells if c) and any(cells):
            if any(map(_PRINTED_LIST.fullmatch, cells)) and not _BRACKETED.fullmatch(heads[0]):
                return Lists(own, "," if any("," in cell for cell in cells) else " ", keys)
            continue
        for name in _MARKS:
            if (sure := _are_lists(cells, heads, SEPARATORS[name])) is None:
                continue
            if sure:
                return Lists(own, SEPARATORS[name], keys)
            raise UserError(
                f"{table.where}: a cell of column {table.title(own)}, such as "
                f"'{max(cells, key=len)[:60]}', may be one id or a list of ids. Set "
                f"list_separator={name} for lists, or list_separator=none for single ids."
            )
    return None


def _are_lists(cells: list[str], heads: list[str], mark: str) -> bool | None:
    """True if they surely are, False if they may be, and None if they are not.

    A name such as `New York` comes again as a whole. A list seldom does, but its items do.
    """
    plural = [cell for cell in cells if mark in cell]
    if len(plural) < max(2, len(cells) / 4) or len(set(plural)) < 0.7 * len(plural):
        return None
    known = set(heads)
    lists = [_items(cell, mark) for cell in cells]
    items = [item for some in lists for item in some]
    distinct = set(items)
    if known.intersection(plural) or not distinct:
        return None
    if 2 * len(distinct & known) > len(distinct):
        return True
    if 2 * sum(mark in head for head in heads) > len(heads) and mark == " ":
        return None  # the other end has names of several words too
    # In `item 7` or `Smith, John` each place has words of its own, and in a list they mix.
    firsts, lasts = ({some[k] for some in lists if len(some) > 1} for k in (0, -1))
    uneven = len(set(map(len, lists))) > 1
    numbered = all(any(map(str.isdigit, item)) for item in distinct)
    if numbered and uneven:
        return True
    recurring = len(cells) >= 5 and len(distinct) <= 0.7 * len(items)
    mixed = uneven or not firsts.isdisjoint(lasts)
    one_row_each = len(known) >= 0.9 * len(heads)
    if (recurring and mixed and (one_row_each or mark in ";|")) or (numbered and one_row_each):
        return False
    return None


def _items(cell: object, mark: str) -> list[str]:
    if isinstance(cell, list):  # of a Parquet or pandas table
        return [str(item) for item in cell if item is not None]
    text = "" if cell is None else str(cell).strip()
    if bracketed := bool(_BRACKETED.fullmatch(text)):
        text = text[1:-1]
    if bracketed and text[:1] in ("'", '"'):
        return [single or double for single, double in re.findall(r"'([^']+)'|\"([^\"]+)\"", text)]
    return [item for part in text.split(None if mark == " " else mark) if (item := part.strip())]


def read_lists(table: EdgeTable, chosen: EdgeColumns, lists: Lists) -> RawGraph:
    """An edge for each item of a list, with its row's other columns."""
    note(f"{table.where}: each cell of column {table.title(lists.column)} is a list of nodes.")
    head = chosen.source + chosen.target - lists.column
    others = set(chosen.by_role.values()) - {chosen.source, chosen.target}
    kept: dict[int, list[str]] = {column: [] for column in others}

    def rows() -> Iterator[tuple[str, list[str]]]:
        for cells in table.all_rows():
            for column in others:
                kept[column].append("" if cells[column] is None else str(cells[column]))
            name = "" if cells[head] is None else str(cells[head])
            yield name or BLANK, _items(cells[lists.column], lists.separator)

    raw, row_of_edge = edges_of_lists(rows(), table.where)
    heads = raw.nodes[0]
    named = np.flatnonzero([name != BLANK for name in heads.to_pylist()])
    raw = replace(raw, nodes=[taken(heads, named)])
    if lists.column == chosen.source:
        raw = replace(raw, sources=raw.targets, targets=raw.sources)
    found = {c: coded_texts(texts).take(from_numbers(row_of_edge)) for c, texts in kept.items()}
    return with_other_columns(raw, table, chosen, found, lists.keys)


def edges_of_lists(
    rows: Iterable[tuple[str, list[str]]], where: str
) -> tuple[RawGraph, np.ndarray]:
    """From (node, neighbours) pairs. Also returns the row that each edge came from."""
    places: dict[str, int] = {}
    heads, sizes, tails = [], [], []
    for head, items in rows:
        heads.append(places.setdefault(head, len(places)))
        sizes.append(len(items))
        tails += [places.setdefault(item, len(places)) for item in items]
    ids = as_ids(places, where)
    row_of_edge = np.repeat(np.arange(len(heads)), sizes)
    nodes = np.array(heads, np.int32)
    ends = (coded(nodes[row_of_edge], ids), coded(np.array(tails, np.int32), ids))
    return RawGraph(*ends, nodes=[coded(nodes, ids)]), row_of_edge

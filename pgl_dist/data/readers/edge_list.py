"""Tables of edges, in one file or in parts, and what is found there in their place."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from urllib.parse import unquote

import numpy as np

from pgl_dist.config.data import DataKeys
from pgl_dist.data.notes import note
from pgl_dist.data.parts import concatenate
from pgl_dist.data.raw import RawGraph, repeated
from pgl_dist.data.readers.cell_lists import Lists, find_lists, read_lists
from pgl_dist.data.readers.edge_columns import EdgeColumns, choose_columns, layout_of
from pgl_dist.data.readers.edge_rows import read_edges
from pgl_dist.data.readers.text_matrix import is_matrix, read_matrix
from pgl_dist.data.tabular import names
from pgl_dist.data.tabular.opening import edge_hints, open_table
from pgl_dist.data.tabular.table import EdgeTable, plain_name
from pgl_dist.data.tabular.text import TextTable
from pgl_dist.data.tabular.times import read_times
from pgl_dist.errors import UserError
from pgl_dist.graph.graph import pair_keys
from pgl_dist.progress import phase
from pgl_dist.storage.chunks import chunks

_ENOUGH_ROWS = 6  # to tell that the first is unlike the others
_DIGIT = re.compile(r"\d")


def read_edge_list(path: Path, keys: DataKeys) -> RawGraph:
    table = open_edges(path, keys)
    stated = keys.format or keys.columns or keys.relation_column or keys.time_column
    if isinstance(table, TextTable) and not stated and is_matrix(table, keys):
        return read_matrix(path, keys)
    raw = edges_of(table, keys)
    if not isinstance(table, TextTable) or table.names or keys.header is not None:
        return raw
    if _first_row_is_a_header(table, raw, keys):
        note(f"{path}: its first row only numbers the columns, as pandas writes them.")
        raw = raw.take(np.arange(1, len(raw.sources)))
    return raw


def open_edges(path: Path, keys: DataKeys) -> EdgeTable:
    """Above ids that all have digits, a row of plain words is a header, whatever the words."""
    table = open_table(path, edge_hints(keys))
    if table.names or keys.header is not None or len(table.sample) < _ENOUGH_ROWS:
        return table
    first, *rest = (row[:2] for row in table.sample)
    if all(_DIGIT.search(cell) for row in rest for cell in row if cell) and all(
        cell and not _DIGIT.search(cell) for cell in first
    ):
        return open_table(path, edge_hints(keys.changed(header=True)))
    return table


def edges_of(table: EdgeTable, keys: DataKeys) -> RawGraph:
    if not table.sample:
        raise UserError(f"{table.where}: there are no rows of data, so there are no edges.")
    chosen = choose_columns(table, keys)
    raw = _read(table, chosen, find_lists(table, chosen, keys), keys)
    return _as_stated(raw, table, keys)


def _as_stated(raw: RawGraph, table: EdgeTable, keys: DataKeys) -> RawGraph:
    """Obeys a comment such as `# Directed graph`. SNAP writes it above symmetric files too."""
    if not table.directed or keys.directed is not None:
        return raw
    _, sources, targets = raw.numbered_ends()
    symmetric = np.array_equal(np.bincount(sources), np.bincount(targets))
    if symmetric:
        forth = np.sort(pair_keys(sources, targets))
        symmetric = np.array_equal(forth, np.sort(pair_keys(targets, sources)))
    if not symmetric:
        note(f"{table.where}: its edges are directed, as its comment says.")
    return replace(raw, directed=not symmetric)


def _read(table: EdgeTable, chosen: EdgeColumns, lists: Lists | None, keys: DataKeys) -> RawGraph:
    raw = read_lists(table, chosen, lists) if lists else read_edges(table, chosen, keys)
    layout = layout_of(table, chosen) | {"list_separator": lists.separator if lists else None}
    return replace(raw, spec=layout | raw.spec)


def _first_row_is_a_header(table: TextTable, raw: RawGraph, keys: DataKeys) -> bool:
    """It takes all rows to tell. Raises if the row may be a header, or a line of sizes."""
    row, edges = table.dialect.rows[0], len(raw.sources)
    cells = table.sample[0]
    if edges < _ENOUGH_ROWS or cells[:2] != [str(raw.sources[0]), str(raw.targets[0])]:
        return False
    if len(cells) == 2 and cells[0].isdecimal() and cells[1] == str(edges - 1):
        nodes = len(raw.sources.dictionary)
        if keys.skip_lines is None and int(cells[0]) / 2 <= nodes <= int(cells[0]) + 2:
            line = table.line_of(row)
            raise UserError(
                f"{table.where}: the first row ('{row.text}') may give the numbers of nodes and "
                f"edges. Set skip_lines={line} if it does, or header=false if it is an edge."
            )
    counts = cells == list(map(str, range(len(cells)))) and table.dialect.separator != " "
    if not counts and any(map(_DIGIT.search, cells)):
        return False
    ids, sources, targets = raw.numbered_ends()
    later = (codes for end in (sources, targets) for codes in chunks(end[1:]))
    if any(np.isin(codes, (sources[0], targets[0])).any() for codes in later):
        return False
    if counts:
        return bool((ids.rows_of(["2", "3"]) < 0).all())
    uses = np.bincount(sources, minlength=len(ids)) + np.bincount(targets, minlength=len(ids))
    if np.count_nonzero((uses[sources] == 1) & (uses[targets] == 1)) == 1:  # no edge is like it
        raise UserError(
            f"{table.where}: the ids of the first row ('{row.text[:100]}') are in no other row. "
            "Set header=true if it names the columns, or header=false if it is an edge."
        )
    return False


def read_parts(paths: Sequence[Path], keys: DataKeys) -> RawGraph:
    """Files that together are one table. Each may have the header, or only the first.

    The largest part settles what the columns hold, so that all parts are read alike.
    """
    largest = max(paths, key=lambda path: path.stat().st_size)
    first = _first_part(paths, keys)
    model = first if first.where == str(largest) else _open_part(largest, first, keys)
    if not model.sample:
        tables = (_open_part(path, first, keys) for path in paths)
        model = next((table for table in tables if table.sample), model)
    if not model.sample:
        raise UserError(f"{paths[0]} and the other parts have no rows of data.")
    relation_key, time_key = _partition_keys(paths, model, keys)
    own_keys = keys.changed(
        relation_column="none" if relation_key else keys.relation_column,
        time_column=None if time_key else keys.time_column,
    )
    chosen = choose_columns(model, own_keys)
    lists = find_lists(model, chosen, keys)

    def parts(paths: Iterator[Path], keys: DataKeys) -> Iterator[RawGraph]:
        for path in paths:
            opened = [table for table in (model, first) if table.where == str(path)]
            table = opened[0] if opened else _open_part(path, first, keys)
            if table.sample:
                raw = _read(table, chosen, lists, keys)
                keys = keys.changed(date_order=raw.spec.get("date_order", keys.date_order))
                if len(raw.sources) or raw.nodes:
                    yield _with_partition(raw, path, relation_key, time_key, keys)

    with phase("Reading the parts", len(paths)) as progress:
        raw = concatenate(parts(progress.counting(paths), keys))
    return _as_stated(raw, first, keys)


def _first_part(paths: Sequence[Path], keys: DataKeys) -> EdgeTable:
    """The first that is not empty. It may hold only the header."""
    for path in paths:
        table = open_edges(path, keys)
        if table.sample or table.names:
            break
    return table


def _open_part(path: Path, first: EdgeTable, keys: DataKeys) -> EdgeTable:
    table = open_edges(path, keys)
    if table.names is None and len(table.filled) == len(first.filled):
        table.names = first.names
    if table.sample and (table.names, len(table.filled)) != (first.names, len(first.filled)):
        raise UserError(
            f"{path} has the columns {table.titles(table.filled)}, and {first.where} has "
            f"{first.titles(first.filled)}, so they are not parts of one table. Give a "
            "pattern that matches only the edge files, or set header=."
        )
    return table


def _partition(path: Path) -> dict[str, str]:
    """The columns that Spark has moved into the names of folders, as in day=2024-03-01."""
    pairs = (folder.partition("=") for folder in path.parent.parts)
    return {key: unquote(value) for key, equals, value in pairs if equals}


def _partition_keys(
    paths: Sequence[Path], table: EdgeTable, keys: DataKeys
) -> tuple[str | None, str | None]:
    """Of the columns in the folders' names, the one of relations and the one of times."""
    moved = set.intersection(*(set(_partition(path)) for path in paths)) - set(table.names or ())
    relation = keys.relation_column
    if relation is None and not table.named(names.RELATION):
        relation = min((k for k in moved if names.RELATION.fullmatch(plain_name(k))), default=None)
    return (
        str(relation) if relation in moved else None,
        str(keys.time_column) if keys.time_column in moved else None,
    )


def _with_partition(
    raw: RawGraph, path: Path, relation: str | None, time: str | None, keys: DataKeys
) -> RawGraph:
    values, count = _partition(path), len(raw.sources)
    if relation:
        raw = replace(raw, relations=repeated(values[relation], count))
    if time:
        times = read_times(repeated(values[time], 1), str(path), keys.date_order).values
        raw = replace(raw, times=np.repeat(times, count))
    return raw

"""Tables of edges, in one file or in parts, and what is found there in their place."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from urllib.parse import unquote

import numpy as np

from pgl_dist.config.data import DataKeys
from pgl_dist.data.parts import concatenate
from pgl_dist.data.raw import RawGraph, repeated
from pgl_dist.data.readers.cell_lists import find_lists, read_lists
from pgl_dist.data.readers.edge_columns import choose_columns
from pgl_dist.data.readers.edge_doubts import (
    warn_of_brackets,
    warn_of_reversed_types,
    warn_of_the_first_row,
    warn_of_two_kinds,
)
from pgl_dist.data.readers.edge_rows import read_edges
from pgl_dist.data.readers.text_matrix import is_matrix, read_matrix
from pgl_dist.data.tabular import names
from pgl_dist.data.tabular.opening import edge_hints, open_table
from pgl_dist.data.tabular.table import EdgeTable, plain_name
from pgl_dist.data.tabular.text import TextTable
from pgl_dist.data.tabular.times import parse_times
from pgl_dist.errors import UserError
from pgl_dist.progress import phase


def read_edge_list(path: Path, keys: DataKeys) -> RawGraph:
    table = open_table(path, edge_hints(keys))
    stated = keys.format or keys.columns or keys.relation_column or keys.time_column
    if isinstance(table, TextTable) and not stated and is_matrix(table, keys):
        return read_matrix(path, keys)
    return edges_of(table, keys)


def edges_of(table: EdgeTable, keys: DataKeys, *, is_part: bool = False) -> RawGraph:
    """`is_part` says that the graph has other edges too, so these alone raise no doubts."""
    if not table.sample:
        raise UserError(f"{table.where}: there are no rows of data, so there are no edges.")
    chosen = choose_columns(table, keys)
    lists = find_lists(table, chosen, keys)
    raw = read_lists(table, chosen, lists) if lists else read_edges(table, chosen, keys)
    if is_part:
        return raw
    warn_of_two_kinds(table, chosen, raw, keys)
    warn_of_reversed_types(table, chosen, keys)
    warn_of_brackets(table, chosen)
    if isinstance(table, TextTable) and table.names is None and keys.header is None:
        warn_of_the_first_row(table, raw, keys)
    return raw


def read_parts(paths: Sequence[Path], keys: DataKeys) -> RawGraph:
    """Files that together are one table. Each may have the header, or only the first.

    The largest part settles what the columns hold, so that all parts are read alike.
    """
    largest = max(paths, key=lambda path: path.stat().st_size)
    first = _first_part(paths, keys)
    model = first if first.where == str(largest) else _open_part(largest, first, keys)
    if not model.sample:
        parts_with_rows = (t for p in paths if (t := _open_part(p, first, keys)).sample)
        if not (model := next(parts_with_rows, model)).sample:
            raise UserError(f"{paths[0]} and the other parts have no rows of data.")
    relation_key, time_key = _partition_keys(paths, model, keys)
    own_keys = keys.changed(
        relation_column="none" if relation_key else keys.relation_column,
        time_column=None if time_key else keys.time_column,
    )
    chosen = choose_columns(model, own_keys)
    lists = find_lists(model, chosen, keys)

    def parts(paths: Iterator[Path]) -> Iterator[RawGraph]:
        for path in paths:
            opened = [table for table in (model, first) if table.where == str(path)]
            table = opened[0] if opened else _open_part(path, first, keys)
            if table.sample:
                raw = read_lists(table, chosen, lists) if lists else read_edges(table, chosen, keys)
                yield _with_partition(raw, path, relation_key, time_key)

    with phase("Reading the parts", len(paths)) as progress:
        raw = concatenate(parts(progress.counting(paths)))
    warn_of_two_kinds(model, chosen, raw, keys)
    return raw


def _first_part(paths: Sequence[Path], keys: DataKeys) -> EdgeTable:
    """The first that is not empty. It may hold only the header."""
    for path in paths:
        table = open_table(path, edge_hints(keys))
        if table.sample or table.names:
            break
    return table


def _open_part(path: Path, first: EdgeTable, keys: DataKeys) -> EdgeTable:
    table = open_table(path, edge_hints(keys))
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


def _with_partition(raw: RawGraph, path: Path, relation: str | None, time: str | None) -> RawGraph:
    values, count = _partition(path), len(raw.sources)
    if relation:
        raw = replace(raw, relations=repeated(values[relation], count))
    if time:
        raw = replace(
            raw, times=np.repeat(parse_times(repeated(values[time], 1), str(path)), count)
        )
    return raw

"""Tables with an edge in each row, and adjacency lists."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from pgl_dist.config.data import DataKeys
from pgl_dist.data.notes import note, warn
from pgl_dist.data.raw import RawGraph, concatenate
from pgl_dist.data.tables import names
from pgl_dist.data.tables.dialect import SEPARATORS, Hints
from pgl_dist.data.tables.numbers import is_number
from pgl_dist.data.tables.opening import hints_for_any_file, open_table
from pgl_dist.data.tables.table import Table, plain_name
from pgl_dist.data.tables.text import TextTable
from pgl_dist.errors import UserError
from pgl_dist.graph.arrow import to_numbers

# The columns of the source, the target and the weight.
Choice = tuple[int, int, int | None]


def edge_hints(keys: DataKeys) -> Hints:
    by_name = any(isinstance(one, str) and not one.isdecimal() for one in keys.columns or ())
    return replace(
        hints_for_any_file(keys),
        separator=keys.separator and SEPARATORS.get(keys.separator, keys.separator),
        header=True if keys.header is None and by_name else keys.header,
        skip_lines=keys.skip_lines,
    )


def read_edge_list(path: Path, keys: DataKeys) -> RawGraph:
    return edges_of(open_table(path, edge_hints(keys)), keys)


def read_parts(paths: Sequence[Path], keys: DataKeys) -> RawGraph:
    """Files that together are one table. Each may have the header, or only the first."""
    parts: list[RawGraph] = []
    first: Table | None = None
    for path in paths:
        table = open_table(path, edge_hints(keys))
        if not table.sample:
            continue
        if first is None:
            first = table
        elif table.names is None and len(table.filled) == len(first.filled):
            table.names = first.names
        if (table.names, len(table.filled)) != (first.names, len(first.filled)):
            raise UserError(
                f"{path} has the columns {table.titles(table.filled)}, and {first.where} has "
                f"{first.titles(first.filled)}, so they are not parts of one table. Give a "
                "pattern that matches only the edge files, or set header=."
            )
        parts.append(edges_of(table, keys, is_part=True))
    if not parts:
        raise UserError(f"{paths[0]} and the other parts have no rows of data.")
    return concatenate(parts)


def read_adjacency_list(path: Path, keys: DataKeys) -> RawGraph:
    table = TextTable(path, replace(edge_hints(keys), ragged=True))
    columns = table.read_ragged("i")
    return RawGraph(columns.ids[0], columns.ids[1], nodes=[columns.lone])


def edges_of(table: Table, keys: DataKeys, *, is_part: bool = False) -> RawGraph:
    if not table.sample:
        raise UserError(f"{table.where}: there are no rows of data, so there are no edges.")
    source, target, weight = _chosen(table, keys) if keys.columns else _detected(table, keys)
    roles = {source: "i", target: "i"}
    if weight is not None:
        roles[weight] = "a" if _holds_attributes(table, weight) else "w"
    if len(table.filled) > 2 or source > target:
        _describe(table, (source, target, weight), keys)
    columns = table.read(roles)
    sources, targets = columns.ids if source < target else columns.ids[::-1]
    weights = None if weight is None else columns.numbers[:, 0]
    if weight is not None and weights is not None and roles[weight] == "a":
        weights = np.abs(weights) if keys.weighted or weights.max() >= 0 else None  # -1: not given
    raw = RawGraph(sources, targets, weights)
    if isinstance(table, TextTable) and table.names is None and keys.header is None and not is_part:
        _warn_of_a_possible_header(table, raw)
    return raw


def _chosen(table: Table, keys: DataKeys) -> Choice:
    source, target, *weight = (table.column(one, "columns") for one in keys.columns or ())
    if len({source, target, *weight}) < 2 + len(weight):
        raise UserError(f"{table.where}: columns={keys.columns} names one column twice.")
    if weight:
        return source, target, None if keys.weighted is False else weight[0]
    others = [column for column in table.filled if column not in (source, target)]
    return source, target, _weight(table, others, keys.weighted, implied=False)


def _detected(table: Table, keys: DataKeys) -> Choice:
    free = list(table.filled)
    if len(free) < 2:
        raise UserError(
            f"{table.where}: it has one column ('{''.join(table.sample[0])[:100]}'), but each row "
            "needs a source and a target. Set separator= to what stands between them, or format= "
            "if it is not an edge list."
        )
    ends = [table.named(names.SOURCE), table.named(names.TARGET)]
    if any(len(named) > 1 for named in ends):
        ends = [[c for c in named if "id" in plain_name(table.title(c))] for named in ends]
    if len(ends[0]) == len(ends[1]) == 1:
        source, target = ends[0][0], ends[1][0]
    else:
        if len(free) > 2 and _is_row_index(table, free):
            free = free[1:]
        free = [c for c in free if c not in table.named(names.WEIGHT)]
        if len(free) < 2 or (len(free) > 2 and free[0] in table.named(names.EDGE_ID)):
            raise UserError(
                f"{table.where}: it is not clear which of {table.titles(table.filled)} are the "
                "ends of an edge. Name them: columns=[SOURCE,TARGET] or [SOURCE,TARGET,WEIGHT]."
            )
        source, target = free[:2]
    others = [c for c in table.filled if c not in (source, target)]
    others = [c for c in others if c > min(source, target) or c in table.named(names.WEIGHT)]
    return source, target, _weight(table, others, keys.weighted, implied=True)


def _is_row_index(table: Table, columns: list[int]) -> bool:
    if table.names:
        name = plain_name(table.names[columns[0]])
        return not name or (bool(names.ROW_INDEX.fullmatch(name)) and table.counts_rows(columns[0]))
    texts = not any(_is_numeric(table, column) for column in columns[1:3])
    return texts and len(table.sample) > 1 and table.counts_rows(columns[0])


def _is_numeric(table: Table, column: int) -> bool:
    cells = table.cells(column)
    return is_number(cells[0]) or 2 * sum(map(is_number, cells)) >= len(cells)


def _holds_attributes(table: Table, column: int) -> bool:
    return isinstance(table, TextTable) and table.sample[0][column].startswith("{")


def _weight(table: Table, others: list[int], weighted: bool | None, *, implied: bool) -> int | None:
    if weighted is False:
        return None
    named = [column for column in table.named(names.WEIGHT) if column in others]
    if len(named) > 1:
        raise UserError(
            f"{table.where}: {table.titles(named)} could each be the weight. "
            "Choose one with columns=[SOURCE,TARGET,WEIGHT], or set weighted=false."
        )
    if named or (others and _holds_attributes(table, others[-1])):
        return (named or others)[-1]
    if weighted:
        numeric = [column for column in others if _is_numeric(table, column)]
        if not numeric or (table.names and len(numeric) > 1):
            raise UserError(
                f"{table.where}: weighted=true needs one column of weights, and the columns are "
                f"{table.titles(table.filled)}. Choose it with columns=[SOURCE,TARGET,WEIGHT]."
            )
        return numeric[0]
    three = implied and table.names is None and len(others) == 1 and len(table.filled) == 3
    return others[0] if three and _is_numeric(table, others[0]) else None


def _describe(table: Table, choice: Choice, keys: DataKeys) -> None:
    source, target, weight = choice
    text = f"{table.where}: edges go from column {table.title(source)} to {table.title(target)}"
    text += "" if weight is None else f", with weights in {table.title(weight)}"
    ignored = [column for column in table.filled if column not in choice]
    text += f"; ignored {table.titles(ignored)}." if ignored else "."
    if keys.columns:
        doubtful = False
    elif table.names:  # in i,j,start,end the last two are times
        doubtful = plain_name(table.title(source)) == "start" and source > 1
    else:
        counts = len(table.sample) >= 10 and table.counts_rows(source)
        doubtful = keys.weighted is None and len(table.filled) > 2 and (weight is None or counts)
    if doubtful:
        warn(f"{text} If that is not meant, set columns=[SOURCE,TARGET] or [SOURCE,TARGET,WEIGHT].")
    else:
        note(text)


def _warn_of_a_possible_header(table: TextTable, raw: RawGraph) -> None:
    """Above ids that are text, a header of unknown words looks like one more edge."""
    if len(raw.sources) < 3 or any(map(is_number, table.sample[0])):
        return
    ends = [to_numbers(column.indices) for column in (raw.sources, raw.targets)]
    if not any((side[1:] == other[0]).any() for side in ends for other in ends):
        warn(
            f"{table.where}: the first row ('{table.dialect.rows[0].text[:100]}') was read as an "
            "edge, but its ids are in no other row. If it names the columns, set header=true."
        )

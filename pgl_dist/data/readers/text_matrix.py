"""Adjacency matrices as delimited text, with or without names beside the rows and the columns."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from pgl_dist.config.data import DataKeys
from pgl_dist.data.matrices import from_matrix, with_node_names
from pgl_dist.data.notes import note
from pgl_dist.data.raw import RawGraph
from pgl_dist.data.readers.ends import named_ends
from pgl_dist.data.tabular.dialect import SAMPLE_ROWS, Row, is_frame
from pgl_dist.data.tabular.numbers import decimal_mark, is_number, parse_number
from pgl_dist.data.tabular.opening import edge_hints
from pgl_dist.data.tabular.text import TextTable
from pgl_dist.errors import UserError

_NO_EDGE = {"", "0", "0.0", "0,0", "-", "NA", "NaN", "nan", "False", "FALSE", "false"}
_FEW_VALUES = 12


def is_matrix(table: TextTable, keys: DataKeys) -> bool:
    """Whether a table surely is an adjacency matrix. Raises if it may be a matrix or edges."""
    rows = _rows(table)
    if len(rows) < 3 or len(rows[-1].cells) < 3 or (named_ends(table) and not _is_square(rows)):
        return False
    body = [row.cells[1:] for row in rows[1:30]]
    cells = [cell for some in body for cell in some[:200]]
    if not all(map(_is_entry, set(cells))):
        if _mostly(list(map(_is_entry, cells))):
            _refuse_impure_matrix(table, rows)
        return False
    if _is_square(rows):
        return True
    if not keys.node_types:
        _refuse_impure_matrix(table, rows)

    # In an edge list, the second column holds ids and is unlike those after it.
    second, width = [some[0] for some in body if some], len(rows[-1].cells)
    values = {cell: _value(cell) for cell in set(cells)}
    sparse = all(_mostly([values[c] == 0 for c in some]) for some in (second, cells))
    fractional = all(_mostly([values[c] % 1 > 0 for c in some]) for some in (second, cells))
    graded = width > 4 and len(values) <= _FEW_VALUES < len(cells) / 4
    likely = width > 3 and (sparse or fractional or set(values.values()) <= {0, 1})

    has_names = _has_row_names(rows)
    entries = [row.cells[has_names:] for row in rows[_has_header(rows, has_names=has_names) :]]
    cut_short = not table.is_whole or len(rows) > SAMPLE_ROWS / 2
    size = width - has_names
    if len(entries) == size or (cut_short and len(entries) < size):
        patterned = _is_symmetric(entries) or _has_even_diagonal(entries)
        if size > 3 and (likely or patterned):
            return True
        likely |= size > 4 or (size == 3 and _is_symmetric(entries) and _has_even_diagonal(entries))
    elif not has_names and not all(_is_entry(row.cells[0]) for row in rows[1:]):
        likely = False
    likely |= graded and has_names
    if likely and len(set(keys.node_types or ())) == 2:
        return True
    if likely:
        raise UserError(
            f"{table.where}: it looks like a matrix of numbers, and not like a list of edges. For "
            "an adjacency matrix set format=matrix, with node_types=[ROWS,COLUMNS] if its rows and "
            "columns are two kinds of nodes. For an edge in each row, set format=edgelist."
        )
    return False


def read_matrix(path: Path, keys: DataKeys) -> RawGraph:
    """Entry (i, j) is an edge from row i to column j. Without names, ids count from 0."""
    from scipy import sparse

    first_look = TextTable(path, edge_hints(keys))
    if not (rows := _rows(first_look)):
        raise UserError(f"{path}: there are no rows of data, so there are no edges.")
    has_names = _has_row_names(rows)
    has_header = _has_header(rows, has_names=has_names) if keys.header is None else keys.header
    skipped = first_look.line_of(rows[0]) - 1
    hints = replace(edge_hints(keys), separator=first_look.dialect.separator, ragged=True)
    lines = TextTable(path, replace(hints, header=False, skip_lines=skipped)).numbered_rows()
    if has_header:
        next(lines)
    decimal = hints.decimal or decimal_mark(cell for row in rows[1:] for cell in row.cells[1:])

    row_names, offsets, columns, values = [], [0], [], []
    width = len(rows[min(has_header, len(rows) - 1)].cells)
    for line, cells in lines:
        if len(cells) < width or any(cells[width:]):
            raise UserError(
                f"{path}, line {line}: it has {len(cells)} cells, but the matrix's other rows have "
                f"{width}. Mend the line."
            )
        row_names.append(cells[0])
        entries = [(k, c) for k, c in enumerate(cells[has_names:]) if c not in _NO_EDGE]
        columns += [k for k, _ in entries]
        for _, cell in entries:
            try:
                values.append(parse_number(cell, decimal))
                if keys.weighted is not False and not 0 <= values[-1] < np.inf:
                    raise ValueError("is no weight. Set weighted=false to ignore the weights")
            except ValueError as problem:
                raise UserError(f"{path}, line {line}: '{cell[:40]}' {problem}.") from None
        offsets.append(len(columns))

    count = width - has_names
    names, shape = rows[0].cells[-count:] if has_header else None, (len(row_names), count)
    matrix = sparse.csr_matrix((np.array(values, float), columns, offsets), shape=shape)
    if names and has_names and sorted(names) == sorted(row_names) and names != row_names:
        place = {name: k for k, name in enumerate(names)}
        matrix, names = matrix[:, [place[name] for name in row_names]], row_names
    elif names and has_names and shape[0] == count and not keys.node_types and names != row_names:
        # R calls the columns V1 or X1, and puts dots in their names.
        if (matrix != matrix.T).nnz == 0 or names[-1] in (f"V{count}", f"X{row_names[-1]}"):
            names = row_names
        else:
            raise UserError(
                f"{path}: its rows and its columns have other names. If they are two kinds of "
                "nodes, name them, as in node_types=[user,item]. If not, give both the same names."
            )
    note(f"{path}: read as a matrix of {shape[0]:,} rows and {shape[1]:,} columns.")
    raw = from_matrix(matrix, str(path), keys)
    if not (has_names or names):
        return raw
    alike = shape[0] == shape[1] and not keys.node_types  # the rows and columns are the same nodes
    numbers = [str(k) for k in range(max(shape))]
    by_row = names if names and alike else numbers[: shape[0]]
    if has_names:
        by_row = row_names
    by_column = names or (by_row if alike else numbers[: shape[1]])
    if len(by_column) != shape[1] or len(set(by_row)) < shape[0]:
        raise UserError(f"{path}: each row and each column of a matrix needs a name of its own.")
    return with_node_names(raw, by_row, by_column, str(path))


def _refuse_impure_matrix(table: TextTable, rows: list[Row]) -> None:
    """The header names the rows of some column, but the table is no square of numbers."""
    headers = {cell for row in rows[:2] for cell in row.cells if not _is_entry(cell)}
    for column in zip(*(row.cells for row in rows[2:]), strict=False):
        if len(headers.intersection(column)) >= max(3, 0.7 * len(column)):
            raise UserError(
                f"{table.where}: it looks like an adjacency matrix, but is not just a header, the "
                "same names in the first column, and numbers. Remove the rest, such as totals. For "
                "an edge in each row, set format=edgelist."
            )


def _rows(table: TextTable) -> list[Row]:
    """The first rows, from the header on. A header of node names may have passed for a title."""
    dialect = table.dialect
    rows = [*dialect.titles, *([dialect.header] if dialect.header else []), *dialect.rows]
    while rows and is_frame(rows[-1].text):
        rows.pop()
    width = len(rows[-1].cells) if rows else 0
    first = next((k for k, row in enumerate(rows) if row.width >= min(2, width)), 0)
    while first < len(dialect.titles) and len(rows[first].cells) not in (width, width - 1):
        first += 1
    rows = rows[first:]
    if all(len(row.cells) > 1 and not row.cells[-1] for row in rows):  # each ends in a separator
        return [row._replace(cells=row.cells[:-1]) for row in rows]
    return rows


def _is_square(rows: list[Row]) -> bool:
    """Whether the first row names the same nodes as the first column."""
    names = [row.cells[0] for row in rows[1:]]
    header = [cell for cell in rows[0].cells[1 - len(rows[-1].cells) :] if cell]
    if len(set(names)) < len(names) or len(header) < 2 or not set(names) <= set(header):
        return False
    numbered_corner = len(rows[0].cells) == len(rows[-1].cells) and is_number(rows[0].cells[0])
    return not numbered_corner and (len(names) == len(header) or len(names) >= 20)


def _has_row_names(rows: list[Row]) -> bool:
    if len(rows) < 2:
        return False
    firsts = [row.cells[0] for row in rows[1:]]
    if _is_square(rows) or len(set(firsts)) < len(firsts):
        return _is_square(rows)
    if not all(map(str.isdecimal, firsts)):
        return not all(map(_is_entry, firsts))
    # Whole numbers that never repeat are ids, unless the matrix is square with them.
    width = len(rows[1].cells)
    return len(rows) - _has_header(rows, has_names=False) != width or not rows[0].cells[0]


def _has_header(rows: list[Row], *, has_names: bool) -> bool:
    cells = rows[0].cells
    if _is_square(rows) or not all(map(_is_entry, cells[has_names:])):
        return True
    if has_names:  # numbered columns, with a word or nothing in the corner
        distinct = len(set(cells)) == len(cells) and all(map(str.isdecimal, cells[1:]))
        return not cells[0] or (distinct and not is_number(cells[0]) and len(cells) > 4)
    return cells == list(map(str, range(len(cells)))) and len(rows) != len(cells)


def _is_entry(cell: str) -> bool:
    return cell in _NO_EDGE or is_number(cell) or cell.lower() == "true"


def _value(cell: str) -> float:
    try:
        return 0.0 if cell in _NO_EDGE else parse_number(cell, None)
    except ValueError:
        return 0.0


def _mostly(facts: list[bool]) -> bool:
    return 2 * sum(facts) >= len(facts)


def _is_symmetric(entries: list[list[str]]) -> bool:
    corner = [cells[: min(20, len(entries))] for cells in entries[:20]]
    return corner == [list(column) for column in zip(*corner, strict=False)]


def _has_even_diagonal(entries: list[list[str]]) -> bool:
    return len({cell for k, cells in enumerate(entries) for cell in cells[k : k + 1]}) == 1

"""Tables whose columns have types: Parquet files, Arrow tables and pandas frames."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pgl_dist.data.id_columns import IdColumns
from pgl_dist.data.tabular.numbers import parse_numbers
from pgl_dist.data.tabular.table import SIGNED_ADVICE, Columns, EdgeTable
from pgl_dist.errors import UserError
from pgl_dist.graph.arrow import decoded, from_texts, to_numbers
from pgl_dist.graph.ids import MAX_ID_BYTES
from pgl_dist.progress import phase
from pgl_dist.storage.spool import Spool

_SAMPLE_ROWS = 400
_COMPARED_ROWS = 50_000
PIECE_ROWS = 1 << 20  # a longer table of edges is read in pieces


class ArrowTable(EdgeTable):
    def __init__(self, table: pa.Table, where: str) -> None:
        self._table, self.where = table, where
        self.filled = list(range(table.num_columns))
        numbered = table.column_names == list(map(str, self.filled))
        self.names = None if numbered else table.column_names
        start = (column[:_SAMPLE_ROWS].to_pylist() for column in table.columns)
        self.sample = [
            ["" if cell is None else str(cell) for cell in row] for row in zip(*start, strict=True)
        ]

    @classmethod
    def of_columns(cls, columns: Sequence[Any], where: str, names: Any = None) -> "ArrowTable":
        names = range(len(columns)) if names is None else names
        if len(set(map(len, columns))) > 1:
            raise UserError(f"{where}: the columns differ in length. Give a value for each row.")
        titles, rows = list(map(str, names)), len(columns[0]) if len(columns) else 0
        numeric = all(type(one) is np.ndarray and one.dtype.kind in "iuf" for one in columns)
        if rows <= PIECE_ROWS or not numeric:
            return cls(pa.table(list(map(to_arrow, columns)), names=titles), where)

        def pieces() -> Iterator[pa.Table]:
            for start in range(0, rows, PIECE_ROWS):
                yield pa.table([to_arrow(c[start : start + PIECE_ROWS]) for c in columns], titles)

        return LongTable(pieces, rows, where)

    @classmethod
    def of_frame(cls, frame: Any, where: str) -> "ArrowTable":
        columns = [frame.iloc[:, k] for k in range(frame.shape[1])]
        return cls.of_columns(columns, where, frame.columns)

    def list_length(self, column: int) -> int | None:
        cells = self._table.column(column)
        if not (pa.types.is_list(cells.type) or pa.types.is_fixed_size_list(cells.type)):
            return None
        return len(cells[0].as_py() or ())

    def holds_integers(self, column: int) -> bool:
        """Floats count, since pandas widens integers that have gaps."""
        kind = self._table.schema.types[column]
        kind = kind.value_type if pa.types.is_dictionary(kind) else kind
        return bool(pa.types.is_integer(kind) or pa.types.is_floating(kind))

    def first_codes(self, columns: list[int]) -> list[np.ndarray]:
        start = (self._table.column(column)[:_COMPARED_ROWS] for column in columns)
        texts = [_as_text(column.combine_chunks()) for column in start]
        codes = pa.concat_arrays(texts).fill_null("").dictionary_encode().indices
        return np.split(to_numbers(codes), len(columns))

    def all_rows(self) -> Iterator[Sequence[object]]:
        return _rows_of(self._table)

    def read(self, roles: dict[int, str]) -> Columns:
        return self._read(self._table, roles)

    def _read(self, table: pa.Table, roles: dict[int, str], first_row: int = 0) -> Columns:
        ids, texts, numbers = [], [], []
        for index, role in sorted(roles.items()):
            column = decoded(table.column(index).combine_chunks())
            where = f"{self.where}, column {self.title(index)}"
            if role == "i":
                ids.append(self._ids(column, where, first_row))
            elif role == "t":
                if self.free_text and (
                    pa.types.is_nested(column.type) or "binary" in str(column.type)
                ):
                    column = pa.array([None if v is None else str(v) for v in column.to_pylist()])
                texts.append(
                    _cast(column, pa.large_string(), where).fill_null("").dictionary_encode()
                )
            else:
                numbers.append(_numbers(column, role, where, first_row))
        empty = np.empty((len(table), 0), np.float32)
        return Columns(ids, texts, np.column_stack(numbers) if numbers else empty)

    def _ids(self, column: pa.Array, where: str, first_row: int) -> pa.Array:
        if not self.blank_id:
            return checked_ids(column, where, first_row)
        blank = pc.is_null(column, nan_is_null=True)
        if column.type in (pa.string(), pa.large_string()):
            blank = pc.or_kleene(blank, pc.equal(pc.binary_length(column), 0))
        if not pc.any(blank).as_py():
            return checked_ids(column, where, first_row)
        if pc.all(blank).as_py():
            return from_texts([self.blank_id] * len(column))
        # Another id stands in during the check, so that a refusal names the right row.
        filled = pc.if_else(blank, column[pc.index(blank, False).as_py()], column)
        texts = checked_ids(filled, where, first_row).cast(pa.large_string())
        return pc.if_else(blank, self.blank_id, texts)


class LongTable(ArrowTable):
    """Holds only its first piece. `pieces` goes through all `rows` each time it is called."""

    def __init__(self, pieces: Callable[[], Iterator[pa.Table]], rows: int, where: str) -> None:
        super().__init__(next(pieces()), where)
        self._pieces, self._rows = pieces, rows

    def all_rows(self) -> Iterator[Sequence[object]]:
        return (row for piece in self._pieces() for row in _rows_of(piece))

    def read(self, roles: dict[int, str]) -> Columns:
        kinds, done = list(roles.values()), 0
        ids, numbers = IdColumns(kinds.count("i")), Spool(np.float32)
        texts = [IdColumns(1) for _ in range(kinds.count("t"))]
        with phase(f"Reading {self.where}", self._rows) as progress:
            for piece in progress.counting(self._pieces(), len):
                columns = self._read(piece, roles, done)
                ids.append(columns.ids)
                for collected, column in zip(texts, columns.texts, strict=True):
                    collected.append([column])
                numbers.append(columns.numbers)
                done += len(piece)
        values = numbers.array().reshape(done, columns.numbers.shape[1])
        return Columns(ids.finish(), [collected.finish()[0] for collected in texts], values)


def _rows_of(table: pa.Table) -> Iterator[Sequence[object]]:
    for batch in table.to_batches(_COMPARED_ROWS):
        yield from zip(*(column.to_pylist() for column in batch.columns), strict=True)


def to_arrow(values: Any) -> pa.Array:
    """Values of mixed types become text. None and NaN become nulls."""
    try:
        return pa.array(values, from_pandas=True)
    except (pa.ArrowException, OverflowError):
        return pa.array([None if v is None or v != v else str(v) for v in values], pa.string())


def checked_ids(column: pa.Array, where: str, first_row: int = 0) -> pa.Array:
    """As int64 or as text. Floats must be whole, as they are when pandas has widened integers."""
    if column.null_count:
        problem = "it must name a node. Drop such rows"
        raise _bad_row(where, first_row, column, pc.is_null(column), problem)
    if pa.types.is_floating(column.type):
        exact = 2.0 ** {16: 11, 32: 24, 64: 53}[column.type.bit_width]
        column = column.cast(pa.float64())
        inexact = pc.or_(pc.not_equal(pc.floor(column), column), pc.greater(pc.abs(column), exact))
        if pc.any(inexact).as_py():
            raise _bad_row(
                where, first_row, column, inexact, "it is no exact id. Give integers or text"
            )
        return column.cast(pa.int64())
    if pa.types.is_integer(column.type) and (pc.max(column).as_py() or 0) < 2**63:
        return column.cast(pa.int64())
    column = _cast(column, pa.large_string(), where)
    lengths = pc.binary_length(column)
    unfit = pc.or_(pc.equal(lengths, 0), pc.greater(lengths, MAX_ID_BYTES))
    unfit = pc.or_(unfit, pc.match_substring_regex(column, "[\r\n]"))
    if pc.any(unfit).as_py():
        raise _bad_row(
            where, first_row, column, unfit, f"an id is one line of 1 to {MAX_ID_BYTES} bytes"
        )
    return column


def _numbers(column: pa.Array, role: str, where: str, first_row: int) -> np.ndarray:
    advice = "Fill it in" if role in "nf" else "Set weighted=false to ignore the weights"
    if column.type in (pa.string(), pa.large_string()):
        column = _from_texts(column, where)
    if role in "nf" and (pa.types.is_list(column.type) or pa.types.is_fixed_size_list(column.type)):
        lengths = pc.list_value_length(column).fill_null(-1)
        if pc.any(uneven := pc.not_equal(lengths, lengths[0])).as_py():
            raise _bad_row(
                where, first_row, column, uneven, "the first row's list has another length"
            )
        return _numbers(column.flatten(), role, where, first_row).reshape(len(column), -1)
    with np.errstate(over="ignore"):
        values = np.asarray(_cast(column, pa.float64(), where, f" {advice}."), np.float32)
    bad = np.isinf(values) if role == "f" else ~np.isfinite(values)
    if (bad := bad | ((values < 0) & (role not in "nf"))).any():
        rule = "a feature must be finite" if role in "nf" else "a weight must be finite, 0 or more"
        advice += "" if role in "nf" else SIGNED_ADVICE
        raise _bad_row(where, first_row, column, bad, f"{rule}. {advice}")
    return values


def _from_texts(column: pa.Array, where: str) -> pa.Array:
    """As numbers if they are, with nulls for the blanks."""
    with suppress(pa.ArrowInvalid):
        return column.cast(pa.float64())
    texts = column.dictionary_encode()
    numbers = parse_numbers(texts.dictionary.to_pylist(), where)
    return column if numbers is None else to_arrow(numbers.values).take(texts.indices)


def _as_text(column: pa.Array) -> pa.Array:
    try:
        return column.cast(pa.large_string())
    except pa.ArrowException:  # lists and the like
        return from_texts(map(str, column.to_pylist()))


def _cast(column: pa.Array, kind: pa.DataType, where: str, advice: str = "") -> pa.Array:
    try:
        return column.cast(kind, safe=not pa.types.is_floating(kind))
    except pa.ArrowException as error:
        wanted = "numbers" if pa.types.is_floating(kind) else "text"
        raise UserError(f"{where}: it cannot be read as {wanted}: {error}.{advice}") from None


def _bad_row(where: str, first_row: int, column: pa.Array, bad: Any, problem: str) -> UserError:
    """`first_row` is the place in its table at which the column's piece begins."""
    row = int(np.asarray(bad).argmax())
    return UserError(
        f"{where}, row {first_row + row + 1} ({column[row].as_py()!r:.100}): {problem}."
    )

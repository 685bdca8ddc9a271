"""Writes a table piece by piece, as CSV, TSV or Parquet."""

import logging
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pgl_dist.errors import UserError
from pgl_dist.storage.atomic import creating, refuse_existing

log = logging.getLogger(__name__)

# Columns of equal length by name: Arrow arrays, NumPy arrays or lists, without nulls.
Piece = Mapping[str, Any]

_SEPARATORS = {".csv": ",", ".tsv": "\t", ".txt": "\t"}
# Quotes do not stop a spreadsheet from running a cell, but a leading apostrophe does. Text that
# looks guarded already gets one more, so that two ids never become one.
_FORMULA = r"^'*\s*[-=+@]"
_NEGATIVE_NUMBER = r"^-[0-9]+(\.[0-9]+)?$"


def check_table_path(path: Path) -> None:
    """Refuses a path that `write_table` would refuse. Call it before long work."""
    if path.suffix.lower() not in (*_SEPARATORS, ".parquet"):
        raise UserError(f"{path}: the name must end in .csv, .tsv or .parquet, to give the format.")
    refuse_existing(path)


def write_table(path: Path, pieces: Iterable[Piece], *, raw_ids: bool = False) -> None:
    """Writes a new file, whole or not at all, in the format that its name gives.

    There must be at least one piece, which may have no rows.
    """
    check_table_path(path)
    with creating(path) as draft:
        if separator := _SEPARATORS.get(path.suffix.lower()):
            write_delimited(draft, pieces, separator, raw_ids=raw_ids)
        else:
            write_parquet(draft, pieces)


def write_parquet(path: Path, pieces: Iterable[Piece]) -> None:
    """Each piece becomes a row group."""
    import pyarrow.parquet as pq

    tables = (pa.table(dict(piece)) for piece in pieces)
    table = next(tables)
    with pq.ParquetWriter(path, table.schema, use_dictionary=False) as writer:
        writer.write_table(table)
        for table in tables:
            writer.write_table(table)


def write_delimited(
    path: Path, pieces: Iterable[Piece], separator: str, *, raw_ids: bool = False
) -> None:
    """UTF-8 with a header, quoted only where needed. `raw_ids` leaves formulas unguarded."""
    cells = Cells(separator, guard=not raw_ids)
    with path.open("wb") as file:
        for number, piece in enumerate(pieces):
            if number == 0:
                write_lines(file, [cells.of([name]) for name in piece], separator)
            write_lines(file, [cells.of(column) for column in piece.values()], separator)
    cells.warn()


def write_lines(file: BinaryIO, columns: list[pa.Array], separator: str) -> None:
    """Joins columns of text into lines, as they are."""
    if not len(columns[0]):
        return
    text = [column.cast(pa.large_string()) for column in columns]
    file.write(_join(_joined(text, separator), "\n").as_buffer())
    file.write(b"\n")


def vector_text(vectors: np.ndarray, separator: str) -> pa.Array:
    """Each row as text. Arrow prints the shortest number that reads back as the same float32."""
    numbers = pa.array(vectors.reshape(-1)).cast(pa.large_string())
    starts = np.arange(len(vectors) + 1, dtype=np.int64) * vectors.shape[1]
    return pc.binary_join(pa.LargeListArray.from_arrays(starts, numbers), _scalar(separator))


class Cells:
    """Turns columns into the cells of a delimited file, and counts the formulas among them."""

    def __init__(self, separator: str, *, guard: bool) -> None:
        self._guard = guard
        # A spreadsheet may split at any of these, and run what follows.
        self._needs_quotes = f'["\r\n{separator}]|[,;\t]\\s*[-=+@]|^\\s|\\s$|^$'
        self.guarded, self.example = 0, ""

    def of(self, column: Any) -> pa.Array:
        if isinstance(column, pa.ChunkedArray):
            column = column.combine_chunks()
        values = column if isinstance(column, pa.Array) else pa.array(column)
        text = values.cast(pa.large_string())
        if pa.types.is_integer(values.type) or pa.types.is_floating(values.type):
            return text
        text = self.guarded_text(text)
        quoted = _joined([_scalar('"'), pc.replace_substring(text, '"', '""'), _scalar('"')], "")
        return pc.if_else(pc.match_substring_regex(text, self._needs_quotes), quoted, text)

    def warn(self) -> None:
        if self.guarded:
            log.warning(
                "A spreadsheet would run %d cell(s) as formulas, such as %r, so each was written "
                "after an apostrophe. Parquet holds them exactly as they are.",
                self.guarded,
                self.example,
            )

    def guarded_text(self, text: pa.Array) -> pa.Array:
        """With an apostrophe before each formula, and no quotes."""
        if not self._guard:
            return text
        text = text.cast(pa.large_string())
        formulas = pc.and_not(
            pc.match_substring_regex(text, _FORMULA),
            pc.match_substring_regex(text, _NEGATIVE_NUMBER),
        )
        if not formulas.true_count:
            return text
        self.guarded += formulas.true_count
        self.example = self.example or text.filter(formulas)[0].as_py()
        return pc.if_else(formulas, _joined([_scalar("'"), text], ""), text)


def _scalar(text: str) -> pa.Scalar:
    return pa.scalar(text, pa.large_string())


def _joined(columns: list[Any], separator: str) -> pa.Array:
    return pc.binary_join_element_wise(*columns, _scalar(separator))


def _join(lines: pa.Array, separator: str) -> pa.Scalar:
    whole = pa.LargeListArray.from_arrays([0, len(lines)], lines)
    return pc.binary_join(whole, _scalar(separator))[0]

"""Reads a table of text: finds its separator and its header, and leaves every cell as typed."""

import codecs
import csv
import gzip
import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pgl_dist.errors import UserError

_COLUMN_NAME = re.compile(
    r"(source|src|from|target|dst|to|node|id|label|class|weight)([ _]?(node|id))*[ _]?\d?", re.I
)


@dataclass(frozen=True)
class TextTable:
    path: Path
    names: list[str] | None
    columns: list[pa.Array]
    line_numbers: np.ndarray  # by row, from 1

    def error(self, row: int, problem: str) -> UserError:
        text = " ".join(column[row].as_py() for column in self.columns)
        return UserError(f"{self.path}, line {self.line_numbers[row]} ('{text}'): {problem}")


def is_number(text: str) -> bool:
    try:
        float(text)
    except ValueError:
        return False
    return True


def read_table(path: Path, header: bool | None = None, *, split: bool = True) -> TextTable:
    """With `split` off, each line is one cell."""
    lines = pc.utf8_trim_whitespace(pc.split_pattern(_read_text(path), "\n").values)
    kept = np.asarray(pc.match_substring_regex(lines, "^([^#%]|[#%][^ #%].*[,;\t])"))
    lines, numbers = lines.filter(kept), np.flatnonzero(kept) + 1
    if not len(lines):
        raise UserError(f"{path}: the file has no rows.")
    rows = _split_cells(lines) if split else pc.split_pattern(lines, "\n")
    widths = np.asarray(pc.list_value_length(rows))
    if len(uneven := np.flatnonzero(widths != widths[0])):
        row = int(uneven[0])
        raise UserError(
            f"{path}, line {numbers[row]} ('{lines[row]}'): it has {widths[row]} column(s), but "
            f"line {numbers[0]} has {widths[0]}. Mend or remove the line."
        )
    columns = [pc.utf8_trim_whitespace(pc.list_element(rows, i)) for i in range(widths[0])]
    first = [column[0].as_py() for column in columns]
    if header is None:
        header = all(_COLUMN_NAME.fullmatch(cell) for cell in first[:2]) or any(
            not is_number(column[0].as_py()) and all(map(is_number, column[1:100].to_pylist()))
            for column in columns
            if len(column) > 1
        )
    skip = int(header)
    return TextTable(path, first if header else None, [c[skip:] for c in columns], numbers[skip:])


def _read_text(path: Path) -> pa.Array:
    try:
        data = path.read_bytes()
        data = gzip.decompress(data) if data.startswith(b"\x1f\x8b") else data
        wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
        return pa.array([data.decode("utf-16" if wide else "utf-8-sig")], pa.large_string())
    except (OSError, EOFError) as error:
        raise UserError(f"{path}: cannot be read: {error}.") from None
    except UnicodeDecodeError as error:
        raise UserError(f"{path}: byte {error.start} is not UTF-8. Save it as UTF-8.") from None


def _split_cells(lines: pa.Array) -> pa.Array:
    separator = next((mark for mark in "\t,;" if mark in lines[0].as_py()), None)
    if pc.any(pc.match_substring(lines, '"')).as_py():
        rows = csv.reader(lines.to_pylist(), delimiter=separator or " ", skipinitialspace=True)
        return pa.array(list(rows), pa.list_(pa.large_string()))
    return pc.split_pattern(lines, separator) if separator else pc.utf8_split_whitespace(lines)

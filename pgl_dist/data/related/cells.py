"""A table's columns as they were read, and their cells as keys, numbers or times."""

from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pgl_dist.config.data import DataKeys
from pgl_dist.config.tables import IN_MEMORY, Source, is_frame, located
from pgl_dist.data.damage import reading
from pgl_dist.data.nodes.layout import MISSING
from pgl_dist.data.raw import coded, compacted
from pgl_dist.data.tabular.columnar import to_arrow
from pgl_dist.data.tabular.numbers import parse_amount
from pgl_dist.data.tabular.opening import hints_for_any_file, is_parquet
from pgl_dist.data.tabular.text import TextTable
from pgl_dist.data.tabular.times import Times, read_times
from pgl_dist.errors import UserError, suggestion
from pgl_dist.graph.arrow import from_texts, to_flags, to_numbers

_TEXT = pa.large_string()
_TICKS = {"s": 1, "ms": 1e3, "us": 1e6, "ns": 1e9}  # in a second
_BLANKS = {text.lower() for text in MISSING}
NULLS = _BLANKS | {"na", "none", "nat"}  # of a link, a time or a label


@dataclass(frozen=True)
class Cells:
    """One column. Row i has `values[codes[i]]`, or is blank if its code is -1."""

    where: str
    codes: np.ndarray  # int32
    values: pa.Array  # texts are distinct, and others need not be

    @classmethod
    def of(cls, column: pa.Array, where: str) -> "Cells":
        if isinstance(column, pa.ChunkedArray):
            column = column.combine_chunks()
        if _is_text(column):
            column = column.cast(_TEXT).dictionary_encode()
        if pa.types.is_dictionary(column.type):
            codes, values = to_numbers(column.indices.cast(pa.int32())), column.dictionary
        else:
            codes, values = np.arange(len(column), dtype=np.int32), column
        cells = cls(where, codes, values.cast(_TEXT) if _is_text(values) else values)
        cells = cells._kept(~to_flags(pc.is_null(values, nan_is_null=True)))
        return cells.without([""])

    @property
    def is_text(self) -> bool:
        return _is_text(self.values)

    @property
    def is_date(self) -> bool:
        """By its type. Text may spell dates too."""
        return bool(pa.types.is_timestamp(self.values.type) or pa.types.is_date(self.values.type))

    def without(self, marks: Collection[str] = _BLANKS) -> "Cells":
        """With blanks in the place of the texts that are, in lower case, one of `marks`."""
        if not self.is_text:
            return self
        longest = max(map(len, marks))
        short = np.flatnonzero(to_numbers(pc.binary_length(self.values)) <= longest + 2)
        plain = pc.utf8_trim_whitespace(pc.utf8_lower(self.values.take(short)))
        kept = np.ones(len(self.values), bool)
        kept[short] = ~to_flags(pc.is_in(plain, from_texts(marks)))
        return self._kept(kept)

    def take(self, rows: np.ndarray) -> "Cells":
        """Its messages count rows anew."""
        codes = self.codes[rows]
        used = np.zeros(len(self.values) + 1, bool)
        used[codes] = True
        return replace(self, codes=codes)._kept(used[:-1])

    def by_row(self, by_value: np.ndarray, blank: float) -> np.ndarray:
        return np.append(by_value, np.array(blank, by_value.dtype))[self.codes]

    def written(self) -> pa.Array:
        """Each row as text, which is empty for a blank."""
        texts = pa.concat_arrays([self.values.cast(_TEXT), from_texts([""])])
        return texts.take(np.where(self.codes < 0, len(self.values), self.codes))

    def names(self) -> pa.Array:
        """`values` as int64 or as text. 7.0 is 7, since pandas widens integers that have blanks."""
        values = self.values
        if pa.types.is_integer(values.type) or pa.types.is_floating(values.type):
            with suppress(pa.ArrowInvalid):
                return values.cast(pa.int64())
        texts = values.cast(_TEXT)
        if pc.any(pc.ends_with(texts, ".0")).as_py():
            return pc.replace_substring_regex(texts, r"^(-?\d+)\.0$", r"\1")
        return texts

    def numbers(self, decimal: str | None, unit: str, advice: str) -> np.ndarray:
        """float64 by row, and NaN for a blank."""
        values = self.values
        if pa.types.is_duration(values.type):
            values = pc.divide(values.cast(pa.int64()), float(_TICKS[values.type.unit]))
        numbers = None
        if not self.is_text or (decimal != "," and unit != "%"):
            with suppress(pa.ArrowException):
                numbers = np.asarray(values.cast(pa.float64(), safe=False))
        if numbers is None:
            numbers = np.empty(len(values))
            for place, text in enumerate(values.to_pylist()):
                try:
                    numbers[place] = parse_amount(str(text), decimal, unit)
                except ValueError as problem:
                    raise self.refusal(self.codes == place, f"{problem}. {advice}") from None
        numbers = self.by_row(numbers, np.nan)
        if (huge := np.abs(numbers) > np.finfo(np.float32).max).any():
            raise self.refusal(huge, "is not finite. Leave it blank")
        return numbers

    def times(self, date_order: str | None) -> Times:
        """float64 by row, and NaN for a blank. Dates become seconds since 1970 in UTC."""
        values, blank = self.values, self.codes < 0
        if blank.all():
            return Times(np.full(len(blank), np.nan), date_order)
        if self.is_date:
            values = values.cast(pa.timestamp("s")) if pa.types.is_date(values.type) else values
            seconds = to_numbers(values.cast(pa.int64())) / _TICKS[values.type.unit]
            return Times(self.by_row(seconds, np.nan), date_order)
        if not (self.is_text or pa.types.is_signed_integer(values.type)):
            values = values.cast(_TEXT)
        # Another cell stands in for the blanks, so that a refusal names the right row.
        codes = np.where(blank, self.codes[blank.argmin()], self.codes)
        times, order = read_times(coded(codes, values), self.where, date_order)
        return Times(np.where(blank, np.nan, times), order)

    def refusal(self, rows: np.ndarray, problem: str) -> UserError:
        """`rows` is a mask of those at fault. `problem` ends a sentence about the first."""
        row, others = int(rows.argmax()), int(rows.sum()) - 1
        code = int(self.codes[row])
        cell = "a blank" if code < 0 else f"{str(self.values[code].as_py())!r:.60}"
        more = f" (and {others:,} more)" if others else ""
        return UserError(f"{self.where}, row {row + 1}{more}: {cell} {problem}.")

    def _kept(self, kept: np.ndarray) -> "Cells":
        """The other values become blanks."""
        if kept.all():
            return self
        places = np.where(kept, np.cumsum(kept, dtype=np.int32) - 1, np.int32(-1))
        return Cells(self.where, self.by_row(places, -1), self.values.filter(pa.array(kept)))


@dataclass(frozen=True)
class Frame:
    """A whole table. Rows count from 1 in messages, without the header."""

    where: str
    size: int
    columns: dict[str, pa.Array]

    def cells(self, name: str) -> Cells:
        if name not in self.columns:
            raise UserError(
                f"{self.where}: there is no column '{name}'.{suggestion(name, self.columns)} Its "
                f"columns are: {', '.join(list(self.columns)[:40])}."
            )
        return Cells.of(self.columns[name], f"{self.where}, column '{name}'")

    def as_given(self, name: str) -> pa.Array:
        """Numbers and dates keep their types, so that a result joins the user's own table."""
        cells = self.cells(name)
        if cells.is_text:
            return cells.written()
        return cells.values.take(pa.array(cells.codes, mask=cells.codes < 0))


def read_frame(source: Source, title: str, keys: DataKeys, named: Collection[str] = ()) -> Frame:
    """`named` are columns that it must have. If all are numbers, a file needs no header."""
    if is_frame(source):
        return _frame(title, *_in_memory(source))
    if not isinstance(source, str | Path) or source == IN_MEMORY:
        raise UserError(f"{title}: give it as a file, or in Python as a DataFrame.")
    path = located(str(source), keys.dataset)
    where = f"{title} ({path})"
    if not path.is_file():
        raise UserError(f"{where}: there is no such file. Check its path, and dataset=.")
    if is_parquet(path):
        from pyarrow import parquet

        with reading(path, "Parquet", pa.ArrowException):
            table = parquet.read_table(path)
        return _frame(where, table.column_names, table.columns)
    numbered = bool(named) and all(map(str.isdecimal, named))
    hints = replace(hints_for_any_file(keys), node_table=True, header=None if numbered else True)
    text = TextTable(path, hints)
    text.free_text = True
    names = text.names or [str(column + 1) for column in range(text.width)]
    if not text.sample:
        return _frame(where, names, [from_texts([])] * len(names))
    read = text.read(dict.fromkeys(range(text.width), "t"))
    return _frame(where, names, list(map(compacted, read.texts)))


def _in_memory(table: Source) -> tuple[list[str], list[pa.Array]]:
    if not hasattr(table, "iloc"):
        table = table if isinstance(table, pa.Table) else table.to_arrow()  # as Polars has it
        return table.column_names, table.columns
    table = table.to_frame() if table.ndim == 1 else table
    if levels := [name for name in table.index.names if name not in (None, *table.columns)]:
        table = table.reset_index(levels)
    columns = [to_arrow(table.iloc[:, place]) for place in range(table.shape[1])]
    return list(map(str, table.columns)), columns


def _frame(where: str, names: list[str], columns: list[pa.Array]) -> Frame:
    named = [name for name in names if name]
    if repeated := [name for name in named if named.count(name) > 1]:
        raise UserError(f"{where} has two columns called '{repeated[0]}'. Rename one.")
    by_name = {name: column for name, column in zip(names, columns, strict=True) if name}
    return Frame(where, len(columns[0]) if columns else 0, by_name)


def _is_text(values: pa.Array) -> bool:
    return bool(values.type in (pa.string(), _TEXT, pa.string_view(), pa.null()))

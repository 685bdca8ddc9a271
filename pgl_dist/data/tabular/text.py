"""A table of delimited text. Its start is studied in Python, and the whole is scanned natively."""

import re
from collections.abc import Callable, Generator, Iterable, Iterator
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

import numpy as np

from pgl_dist._native.graph import TableForm, TableScanner, split_rows
from pgl_dist.data.id_columns import IdColumns
from pgl_dist.data.limits import MAX_LINE_BYTES
from pgl_dist.data.notes import counted, note, warn
from pgl_dist.data.tabular.dialect import SEPARATORS, Hints, Row, detect, is_comment, is_frame
from pgl_dist.data.tabular.numbers import (
    NO_NUMBER,
    common_unit,
    decimal_mark,
    parse_amount,
    split_unit,
)
from pgl_dist.data.tabular.source import in_spans, inner_suffix, text_blocks
from pgl_dist.data.tabular.table import SIGNED_ADVICE, Columns, EdgeTable
from pgl_dist.devices.host import default_threads
from pgl_dist.errors import UserError
from pgl_dist.graph.arrow import to_numbers
from pgl_dist.graph.ids import MAX_ID_BYTES, MAX_NODES
from pgl_dist.progress import phase
from pgl_dist.storage.spool import Spool

_BREAK = re.compile(rb"\r\n?|\n")
_PLAIN_LINE = re.compile(rb"[\r\n][ \t]*[#%]?[^\s#%][^\r\n]*[\r\n]")
_ATTRIBUTE = re.compile(r"""["']weight["']\s*:\s*(?:np\.\w+\()?["']?([^,})"']*)""")
_DIRECTED = re.compile(rb"^[#%]\s*directed\b(?!\s*[:=]\s*(false|no|0))", re.I | re.M)
_TUPLE = re.compile(rb"^ *[(\[]([^,()\[\]\r\n]*,[^()\[\]\r\n]*)[)\]],? *(?=\r?$)", re.M)
_PRINTED_TEXT = re.compile(rb"""(?<=[(\[ ,])u?'([^'"\r\n]*)'(?=[,)\]])""")
_VECTOR = re.compile(r"\[?[-+.,\deE ]+\]?")  # which must not be cut short
_FLOAT32_MAX = float(np.finfo(np.float32).max)


# Is given the number, text and cells of a row that does not fit. It raises, or returns cells that
# fit, or None to skip the row.
Mend = Callable[[int, str, list[str]], list[str] | None]


class LineTooLong(Exception):
    def __init__(self, line: int) -> None:
        self.line = line


@dataclass(frozen=True)
class Scanned:
    columns: Columns
    marked_rows: int  # that begin with a comment's mark, and were read as data
    comments: int


def scan_table(
    blocks: Iterable[bytes | memoryview], form: TableForm, first_line: int, mend: Mend
) -> Scanned:
    """A block may end anywhere."""
    scanner, numbers = TableScanner(form, first_line, default_threads(), mend), Spool(np.float32)
    ids = IdColumns(form.roles.count("i"), scanner.ids)
    texts, heads = IdColumns(form.roles.count("t"), scanner.texts), IdColumns(1, scanner.heads)

    def feed(block: bytes | memoryview, last: bool) -> None:
        if scanner.feed(block, last) > MAX_LINE_BYTES:
            raise LineTooLong(scanner.line)
        for some in (ids, texts, heads):
            some.drain()
        numbers.append(scanner.take_numbers())

    for block in blocks:
        feed(block, False)
    feed(b"", True)
    id_columns, text_columns, values = ids.finish(), texts.finish(), numbers.array()
    values = values.reshape(len((id_columns or text_columns)[0]), -1 if len(values) else 0)
    columns = Columns(id_columns, text_columns, values, heads.finish()[0])
    return Scanned(columns, scanner.marked_rows, scanner.comments)


class TextTable(EdgeTable):
    """It can be read once. `is_whole` says that the file is short, and all of it was studied."""

    def __init__(self, path: Path, hints: Hints) -> None:
        self.where, self._hints = str(path), hints
        self._path = path
        self._blocks = text_blocks(path, hints.encoding)
        self._start, self.is_whole = self._first_lines()
        if hints.separator in (None, ",") and _are_tuples(self._start):
            self._blocks = _without_brackets(chain([self._start], self._blocks))
            self._start, self.is_whole = self._first_lines()
        self.dialect = dialect = detect(self._start, self.is_whole, hints, self.where)
        self.width = width = dialect.width
        self.sample = [(row.cells + [""] * width)[:width] for row in dialect.rows]
        self.names = dialect.header and (dialect.header.cells + [""] * width)[:width]
        rows = [self.names, *self.sample] if self.names else self.sample
        self.filled = [column for column in range(width) if any(row[column] for row in rows)]
        uneven = sum(len(row.cells) < width or row.width > width for row in dialect.rows)
        self.is_ragged = uneven > len(dialect.rows) / 5
        above = self._start[: dialect.rows[0].offset] if dialect.rows else b""
        self.directed = bool(_DIRECTED.search(above))
        self._decimal = hints.decimal
        self._units: dict[int, str] = {}

    def read(self, roles: dict[int, str]) -> Columns:
        return self._scan("".join(roles.get(column, "-") for column in range(self.width)), False)

    def read_ragged(self, role: str) -> Columns:
        """A pair of a row's first cell, an id, and each of its others, which have the `role`."""
        return self._scan(f"i{role}", True)

    def first_codes(self, columns: list[int]) -> list[np.ndarray]:
        roles = "".join("t" if column in columns else "-" for column in range(self.width))
        start = self._start[self.dialect.rows[0].offset :]
        # Rows that do not fit, such as a last one that is cut short, are left out.
        start = start if self.is_whole else start[: max(start.rfind(b"\n"), start.rfind(b"\r"))]
        scanned = scan_table([start], self._form(roles, False), 1, lambda *_: None)
        return [to_numbers(column.indices) for column in scanned.columns.texts]

    def all_rows(self) -> Iterator[list[str]]:
        self._describe()
        for line, cells in self.numbered_rows():
            if any(cells[self.width :]):
                raise UserError(
                    f"{self.where}, line {line}: it has {counted(len(cells), 'column')}, but the "
                    f"other rows have {self.width}. Mend or remove the line."
                )
            yield cells + [""] * (self.width - len(cells))

    def numbered_rows(self) -> Iterator[tuple[int, list[str]]]:
        """The line and the cells of each row of data, whatever their number and length."""
        dialect, header = self.dialect, self.dialect.header and self.dialect.header.cells
        line, unread = self.line_of(dialect.rows[0]), b""
        for block in chain([self._start[dialect.rows[0].offset :]], self._blocks, [None]):
            unread += block or b""
            if len(unread) > 2 * MAX_LINE_BYTES:
                raise self._too_long(line)
            rows = split_rows(unread, dialect.separator, block is None, len(unread))
            if block is not None and rows:  # the last row shows where the next round begins
                unread = unread[rows.pop()[0] :]
            for _, text, cells in rows:
                if (
                    any(cells)
                    and cells != header
                    and not (is_comment(text, dialect) or is_frame(text))
                ):
                    yield line, cells
                line += 1 + text.count("\n")

    def line_of(self, row: Row) -> int:
        return len(_BREAK.findall(self._start, 0, row.offset)) + 1

    def _form(self, roles: str, ragged: bool) -> TableForm:
        return TableForm(
            separator=self.dialect.separator,
            roles=roles,
            ragged=ragged,
            comment=self.dialect.comment,
            marked_ids=self.dialect.marked_ids,
            decimal=self._decimal or ".",
            header=self.dialect.header.cells if self.dialect.header else [],
            longest_id=MAX_ID_BYTES,
        )

    def _first_lines(self) -> tuple[bytes, bool]:
        start = b""
        for block in self._blocks:
            start += block
            lines = max(start.count(b"\n"), start.count(b"\r")) - (self._hints.skip_lines or 0)
            if len(start) > 1 << 19 and lines > 30 and _PLAIN_LINE.search(start):
                return start, False
            if len(start) > MAX_LINE_BYTES:
                if lines < 1:
                    raise self._too_long(1)
                return start, False
        return start, True

    def _scan(self, roles: str, ragged: bool) -> Columns:
        dialect = self.dialect
        if not dialect.rows:
            raise UserError(f"{self.where}: the file has no rows of data.")
        numeric = [column for column, role in enumerate(roles) if role in "nfw"]
        if numeric and not self._decimal:
            cells = [split_unit(row[column])[0] for row in self.sample for column in numeric[:50]]
            european = dialect.separator == ";" and any("," in cell for cell in cells)
            self._decimal = decimal_mark(cells) or ("," if european else None)
        self._describe()

        def mend(line: int, text: str, cells: list[str]) -> list[str] | None:
            try:
                return self._mend(text, cells, None if ragged else roles)
            except ValueError as problem:
                shown = text if len(text) <= 100 else f"{text[:100]}..."
                raise UserError(f"{self.where}, line {line} ({shown!r}): {problem}.") from None

        form, first_line = self._form(roles, ragged), self.line_of(dialect.rows[0])
        is_packed = inner_suffix(self._path) != self._path.suffix.lower()
        try:
            with phase(
                f"Reading {self.where}", 0 if is_packed else self._path.stat().st_size
            ) as read:
                blocks = chain([self._start[dialect.rows[0].offset :]], self._rest())
                scanned = scan_table(read.counting(blocks, len), form, first_line, mend)
        except LineTooLong as error:
            raise self._too_long(error.line) from None
        except OverflowError:
            raise UserError(f"{self.where}: too many ids. The limit is {MAX_NODES:,}.") from None
        if marked := scanned.marked_rows:
            note(
                f"{self.where}: read {counted(marked, 'line')} beginning with # or % as data. "
                "Set comment=#% if such lines are comments."
            )
        if comments := scanned.comments:
            note(f"{self.where}: skipped {counted(comments, 'comment line')} among the rows.")
        return scanned.columns

    def _rest(self) -> Iterator[bytes | memoryview]:
        if self.is_whole or self._hints.encoding:
            return self._blocks
        return in_spans(self._path, self._start, self._blocks)

    def _describe(self) -> None:
        dialect = self.dialect
        words = {mark: f"{name}s" for name, mark in SEPARATORS.items() if name.isalpha()}
        facts = [f"separated by {words.get(dialect.separator, repr(dialect.separator))}"]
        facts = facts if dialect.separator else ["an id on each line"]
        facts.append(f"with the header {self.titles(self.filled)}" if self.names else "no header")
        facts += ["decimal commas"] if self._decimal == "," else []
        note(f"{self.where}: {', '.join(facts)}.")
        if dialect.titles:
            title = (
                f"{counted(len(dialect.titles), 'title line')} ('{dialect.titles[0].text[:60]}')"
            )
            warn(f"{self.where}: skipped {title}.")

    def _mend(self, text: str, cells: list[str], roles: str | None) -> list[str] | None:
        """The row in a form that the scanner takes. Raises ValueError if there is none."""
        if is_frame(text):
            return None
        cells = self._without_remark(cells, len(roles) if roles else 1)
        roles = roles or "i" + "t" * (len(cells) - 1)
        if self._may_leave_out(roles[len(cells) :]):
            cells = cells + [""] * (len(roles) - len(cells))
        if len(cells) < len(roles) or any(cells[len(roles) :]):
            other = (
                f" For an adjacency list, set format=adjlist{' header=true' * bool(self.names)}."
            )
            other = "" if self._hints.node_table else other
            raise ValueError(
                f"it has {counted(len(cells), 'column')}, but the other rows have {len(roles)}. "
                f"Mend or remove the line, and quote any cell that holds the separator.{other}"[:-1]
            )
        cells = cells[: len(roles)]
        return [
            self._mend_cell(cell, role, k)
            for k, (cell, role) in enumerate(zip(cells, roles, strict=True))
        ]

    def _may_leave_out(self, roles: str) -> bool:
        """Some programs end a node's row at its last value. A lone short row is damage, though."""
        if not (self._hints.node_table and self.names) or self.dialect.separator == " ":
            return False
        short = sum(len(row.cells) < self.width for row in self.dialect.rows)
        return set(roles) <= {"-"} or (short > 1 and set(roles) <= set("-tf"))

    def _without_remark(self, cells: list[str], width: int) -> list[str]:
        """Cuts off a # comment at the end of a row."""
        if "#" in self.dialect.comment:
            for k, cell in enumerate(cells):
                if k >= width and (cell == "#" or (width > 1 and cell.startswith("#"))):
                    return cells[:k]
                if " #" in cell and not self.dialect.marked_ids and k >= width - 1:
                    kept = cell.partition(" #")[0].rstrip()
                    if kept.lstrip("-").replace(".", "").isdigit():
                        return [*cells[:k], kept]
        return cells

    def _mend_cell(self, cell: str, role: str, column: int) -> str:
        if role == "t" and self.free_text and not _VECTOR.fullmatch(cell):
            return " ".join(cell.splitlines()).encode()[:MAX_ID_BYTES].decode(errors="ignore")
        if role in "it":
            if role == "i" and not cell:
                if self.blank_id:
                    return self.blank_id
                raise ValueError(f"column {self.title(column)} is empty, but it must name a node")
            if len(cell.encode()) > MAX_ID_BYTES:
                raise ValueError(f"an id or a label is longer than the limit, {MAX_ID_BYTES} bytes")
            if "\n" in cell or "\r" in cell:
                raise ValueError("an id or a label holds a line break. Close its quotes")
        if role == "f":
            if cell.strip().lower() in NO_NUMBER:
                return ""
            role = "n"
        if role not in "nwa":
            return cell
        if role == "a":
            if not (found := _ATTRIBUTE.search(cell)):
                return "{}"
            cell = found[1]
        advice = "Fill it in" if role == "n" else "Set weighted=false to ignore the weights"
        try:
            if column not in self._units:
                self._units[column] = common_unit(self.cells(column)) or ""
            value = parse_amount(cell, self._decimal, self._units[column])
        except ValueError as problem:
            advice = "" if "decimal" in str(problem) else f". {advice}"
            raise ValueError(
                f"'{cell[:40]}' in column {self.title(column)} {problem}{advice}"
            ) from None
        if role == "n" and not abs(value) <= _FLOAT32_MAX:
            raise ValueError(f"'{cell}' in column {self.title(column)} is not finite. {advice}")
        if role != "n" and not 0 <= value <= _FLOAT32_MAX:
            raise ValueError(
                f"a weight must be a finite number, 0 or more. {advice}{SIGNED_ADVICE}"
            )
        return repr(value)

    def _too_long(self, line: int) -> UserError:
        return UserError(
            f"{self.where}, line {line}: it is longer than the limit, {MAX_LINE_BYTES >> 20} MiB. "
            "Check that the file is a table with a row on each line."
        )


def _are_tuples(start: bytes) -> bool:
    """Whether the lines are like ('a', 'b'), as Python and Spark print an edge."""
    lines = start[:4096].strip().splitlines()[:10]
    return bool(lines) and all(_TUPLE.match(line) for line in lines if line)


def _without_brackets(blocks: Iterator[bytes]) -> Generator[bytes, None, None]:
    rest = b""
    for block in chain(blocks, [b"\n"]):
        lines, line_break, rest = (rest + block).rpartition(b"\n")
        yield _TUPLE.sub(rb"\1", _PRINTED_TEXT.sub(rb'"\1"', lines)) + line_break

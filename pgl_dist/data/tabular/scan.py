"""Feeds blocks of text to the native scanner, and spools what it reads."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np

from pgl_dist._native.graph import TableForm, TableScanner
from pgl_dist.data.id_columns import IdColumns
from pgl_dist.data.limits import MAX_LINE_BYTES
from pgl_dist.data.tabular.table import Columns
from pgl_dist.devices.host import default_threads
from pgl_dist.storage.spool import Spool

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


def scan_table(blocks: Iterable[bytes], form: TableForm, first_line: int, mend: Mend) -> Scanned:
    """A block may end anywhere."""
    scanner, numbers = TableScanner(form, first_line, default_threads(), mend), Spool(np.float32)
    ids = IdColumns(form.roles.count("i"), scanner.ids)
    texts, heads = IdColumns(form.roles.count("t"), scanner.texts), IdColumns(1, scanner.heads)

    def feed(text: bytes, last: bool) -> bytes:
        used = scanner.feed(text, last)
        for some in (ids, texts, heads):
            some.drain()
        numbers.append(scanner.take_numbers())
        return text[used:]

    unread = b""
    for block in blocks:
        if len(unread := feed(unread + block, False)) > MAX_LINE_BYTES:
            raise LineTooLong(scanner.line)
    feed(unread, True)
    id_columns, text_columns, values = ids.finish(), texts.finish(), numbers.array()
    values = values.reshape(len((id_columns or text_columns)[0]), -1 if len(values) else 0)
    columns = Columns(id_columns, text_columns, values, heads.finish()[0])
    return Scanned(columns, scanner.marked_rows, scanner.comments)

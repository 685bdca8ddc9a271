"""Finds a text table's separator, comments, title and header from its first lines."""

import re
from collections import Counter
from dataclasses import dataclass, replace
from typing import NamedTuple

from pgl_dist._native.graph import split_rows
from pgl_dist.data.tabular import names
from pgl_dist.data.tabular.numbers import is_number
from pgl_dist.data.tabular.table import plain_name
from pgl_dist.data.tabular.times import is_date
from pgl_dist.errors import UserError

SEPARATORS = {"tab": "\t", "semicolon": ";", "pipe": "|", "::": "::", "comma": ",", "space": " "}
MARKS = "#%"
SAMPLE_ROWS = 400
_MAX_TITLES = 20
_LINE = re.compile(rb"[^\r\n]*(\r\n?|\n|$)")
_RULE = re.compile(r"[-+=|:\s]*[-=]{3}[-+=|:\s]*")
# What database clients and DOS put around a table.
_FRAME = re.compile(r"\(\d+ rows?( affected)?\)|\d+ rows? in set.*|\x1a|```\w*|\\\.|[-+=|: \t]{3,}")
_CLOCK = re.compile(r"\d\d?:\d\d")
_INTEGER = re.compile(r"-?\d+")

Split = list[list[str]]


@dataclass(frozen=True)
class Hints:
    """What the user or the format has settled. None is left to detection."""

    separator: str | None = None
    header: bool | None = None
    comment: str | None = None
    skip_lines: int | None = None
    encoding: str | None = None
    decimal: str | None = None
    ragged: bool = False  # rows may have any number of cells
    node_table: bool = False  # one known name is enough to make a header


class Row(NamedTuple):
    offset: int
    text: str
    cells: list[str]

    @property
    def width(self) -> int:
        """Without the empty cells at its end, or a comment there."""
        cells = self.cells[: self.cells.index("#", 2)] if "#" in self.cells[2:] else self.cells
        return next((k for k in range(len(cells), 0, -1) if cells[k - 1]), 0)


@dataclass(frozen=True)
class Dialect:
    separator: str
    comment: str
    marked_ids: bool  # an id may begin with a comment character
    titles: list[Row]
    header: Row | None
    rows: list[Row]  # the first rows of data
    width: int


def detect(start: bytes, whole: bool, hints: Hints, where: str) -> Dialect:
    """`start` is the start of the file, or the `whole` of it."""
    comment = MARKS if hints.comment is None else hints.comment
    begin, separator = _preamble(start, hints, comment)

    def rows_by(separator: str, limit: int = SAMPLE_ROWS) -> list[Row]:
        split = split_rows(start[begin:], separator, whole, limit)
        rows = (Row(begin + offset, text, cells) for offset, text, cells in split)
        return [r for r in rows if any(r.cells) and not _is_remark(r.text, comment)]

    if separator is None:
        split = {}
        for mark in (":", *SEPARATORS.values()):
            # A mark that is not there splits nothing, which a few rows show as well as many.
            rows = rows_by(mark, 120 if mark == " " or mark.encode() in start[begin:] else 1)
            unmarked = [row for row in rows if not _is_marked(row.text, comment)]
            split[mark] = [row.cells for row in unmarked or rows]
        separator = _choose_separator(split)
    found = [row for row in rows_by(separator) if not _RULE.fullmatch(row.text)]
    plain = [row for row in found if not _is_marked(row.text, comment)]
    width = _usual_width(plain or found)
    # Among integer ids, a line such as `#1 2` is an edge that was commented out.
    numbered = bool(plain) and all(_INTEGER.fullmatch(r.cells[0]) for r in plain[len(plain) // 2 :])
    marked_ids = hints.comment is None and not numbered
    if hints.ragged:  # any line would fit, so another row must have such an id
        cells = (cell for row in plain for cell in row.cells[1 : row.width])
        marked_ids = marked_ids and any(_is_marked(cell, comment) for cell in cells)

    def is_data(row: Row) -> bool:
        may_be_marked = marked_ids or (row is found[0] and bool(hints.header))
        fits = hints.ragged or row.width == width
        return not _is_marked(row.text, comment) or (may_be_marked and fits)

    rows = list(filter(is_data, found))
    dialect = Dialect(separator, comment, marked_ids, [], None, rows, width)
    if not rows or hints.ragged:
        return replace(dialect, header=rows[0], rows=rows[1:]) if rows and hints.header else dialect
    dialect = _with_header(dialect, hints)
    _refuse_doubtful_mark(dialect, where)
    return dialect


def _preamble(start: bytes, hints: Hints, comment: str) -> tuple[int, str | None]:
    """Passes the lines to skip, Excel's `sep=;` and the opening comments."""
    separator = hints.separator
    for number, line in enumerate(_LINE.finditer(start)):
        text = line[0].decode().rstrip("\r\n")
        if stated := re.fullmatch(r'"?sep=(\\t|.)"?[,;\t]*', text, re.I):
            separator = stated[1].replace("\\t", "\t") if separator is None else separator
        elif number >= (hints.skip_lines or 0) and text.strip() and not _is_remark(text, comment):
            return line.start(), separator
    return len(start), separator


def _is_marked(text: str, comment: str) -> bool:
    return text.lstrip(" \t").startswith(tuple(comment))


def _is_remark(text: str, comment: str) -> bool:
    """A line that is a comment whatever the ids are like."""
    return _is_marked(text, comment) and text.lstrip(" \t")[1:2] in ("", " ", "\t", *comment)


def is_frame(text: str) -> bool:
    return bool(_FRAME.fullmatch(text.strip()))


def is_comment(text: str, dialect: Dialect) -> bool:
    return (_is_remark if dialect.marked_ids else _is_marked)(text, dialect.comment)


def _usual_width(rows: list[Row]) -> int:
    """The commonest width above 1, or the greatest if rows end in empty cells to match it."""
    if len(rows) > 5 and len({len(row.cells) for row in rows}) == 1:
        return max(1, *(row.width for row in rows[len(rows) // 2 :]))
    widths = Counter(width for row in rows if (width := row.width) > 1)
    return widths.most_common(1)[0][0] if widths else 1


def _with_header(dialect: Dialect, hints: Hints) -> Dialect:
    rows, width = dialect.rows, dialect.width
    count = 0
    while hints.skip_lines is None and count < min(_MAX_TITLES, len(rows) - 1):
        if not _is_title(rows[count], rows[count + 1 :], width, hints):
            break
        count += 1
    titles, first, rest = rows[:count], rows[count], rows[count + 1 :]
    if not (_is_header(first, rest, hints) if hints.header is None else hints.header):
        return replace(dialect, titles=titles, rows=rows[count:])
    if len(first.cells) == width - 1:  # R writes no name above its row names
        first = first._replace(cells=["", *first.cells])
    return replace(dialect, titles=titles, header=first, rows=rest, width=max(width, first.width))


def _recurs(row: Row, rest: list[Row]) -> bool:
    """Whether one of its ids is in another row. Names of columns and words of titles are not."""
    own = {cell for cell in row.cells[:2] if cell and not is_number(cell)}
    return any(own.intersection(other.cells[:3]) for other in rest if other.cells != row.cells)


def _is_title(row: Row, rest: list[Row], width: int, hints: Hints) -> bool:
    filled = [cell for cell in row.cells if cell]
    if all(map(is_number, filled)) or _recurs(row, rest):
        return False
    if len(filled) == 1 < width and not (width == 2 == row.width and not row.cells[0]):
        return hints.node_table is False or not is_number(filled[0])
    if row.width == width and _is_header(row, rest, hints, sure=True):
        return False
    if row.width == width == len(filled) and not rest[0].cells[0]:  # above a row with a blank end
        return False
    above_header = any(
        other.width == width and _is_header(other, rest[k + 1 :], hints, sure=True)
        for k, other in enumerate(rest[:-1][:5])
    )
    if above_header:
        return True
    if row.width >= width - 1 and _is_header(row, rest, hints):
        return row.width > width and not _is_header(row, rest, hints, sure=True)
    return row.width != width and len(rest) > 1 and not is_number(filled[0])


def _is_header(row: Row, rest: list[Row], hints: Hints, *, sure: bool = False) -> bool:
    """With `sure`, only known names count, and not text above numbers."""
    cells = row.cells[: row.width]
    numbers = [cell for cell in cells if is_number(cell)]
    if numbers:  # pandas numbers the columns that have no names
        counted = numbers if hints.node_table else cells[1:]
        counting = any(counted == [str(k + one) for k in range(len(counted))] for one in (0, 1))
        led = not cells[0] or bool(names.NODE_ID.fullmatch(plain_name(cells[0])))
        # id,2019,2020
        dated = hints.node_table and len(cells) > 2 and all(map(str.isdecimal, numbers))
        named = counting or (dated and bool(cells[0]) and len(set(cells)) == len(cells))
        if cells == list(map(str, range(len(cells)))) and len(cells) > 1 and len(rest) > 1:
            led = not hints.node_table and not any(is_number(other.cells[0]) for other in rest)
        return named and led and not (rest and rest[0].cells[0] == cells[0])
    ends = zip((names.SOURCE, names.TARGET), map(plain_name, cells), strict=False)
    if sum(len(name) > 1 and bool(end.fullmatch(name)) for end, name in ends) == 2:
        return True
    # In a node table only the first cell is an id, and a column may well be named like a node.
    if _recurs(row._replace(cells=cells[:1]) if hints.node_table else row, rest):
        return False
    if hints.node_table and _has_a_value_of_its_column(row, rest):
        return False
    # node1,node2 names the columns, unless node3,node4 follows.
    like_ids = any(
        c[-1:].isdigit() and _stem(c) in map(_stem, o.cells[:2])
        for c in cells[:2]
        for o in rest[:3]
    )
    if _has_known_names(cells, hints) and not like_ids:
        return True
    if sure or not rest:
        return False
    if len(cells) > 1 and not cells[0] and rest[0].cells[0]:
        return True
    body = [other.cells for other in rest[:50] if other.cells != row.cells]
    for column, name in enumerate(cells[:20]):
        below = [other[column] for other in body if column < len(other) and other[column]]
        if (
            name
            and below
            and is_number(below[0])
            and sum(map(is_number, below)) >= 0.9 * len(below)
        ):
            return True
        timed = (_CLOCK.match(cell) or is_date(cell) for cell in below)
        if name.isidentifier() and len(below) > 2 and all(timed):
            return True
    return False


def _has_a_value_of_its_column(row: Row, rest: list[Row]) -> bool:
    """`gene7,target` is a row if others have the class `target` too."""
    if not row.cells[0] or names.is_column_name(plain_name(row.cells[0])):
        return False
    below = (other.cells for other in rest if other.cells[0] != row.cells[0])
    return row.width == 2 and any(cells[1:2] == row.cells[1:2] for cells in below)


def _stem(cell: str) -> str:
    return cell.rstrip("0123456789")


def _has_known_names(cells: list[str], hints: Hints) -> bool:
    spelled = [plain_name(cell) for cell in cells[:20] if cell]
    known = sum(map(names.is_column_name, spelled))
    if known and hints.node_table:
        plain = [name for name in spelled if len(name) > 1 and not name[-1].isdigit()]
        telling = (names.NODE_ID, names.LABEL, names.PART)
        if any(pattern.fullmatch(name) for pattern in telling for name in plain):
            return True
        return bool(plain) and plain[0] == spelled[0] and names.is_column_name(plain[0])
    single = all(len(name) == 1 for name in spelled) and spelled not in (["u", "v"], [*"uvw"])
    return known >= 2 and not single


def _refuse_doubtful_mark(dialect: Dialect, where: str) -> None:
    """`#my graph` at the top could be a comment or an edge, unless other ids are like that."""
    rows = dialect.rows
    if dialect.separator != " " or not rows or not _is_marked(rows[0].text, dialect.comment):
        return
    later = (cell for row in rows[1:] for cell in row.cells)
    if not any(_is_marked(cell, dialect.comment) or cell in rows[0].cells[1:2] for cell in later):
        mark = rows[0].cells[0][0]
        raise UserError(
            f"{where}: the line '{rows[0].text[:100]}' may be a comment or a row. Set "
            f"comment={mark} if such lines are comments, or comment=none if they are rows."
        )


def _choose_separator(split: dict[str, Split]) -> str:
    """From the first rows as each candidate would split them.

    The candidates come in the order of preference, with the space last.
    The colon is taken only between a node and a list, since many ids and times hold one.
    """
    best = _commonest({mark: rows for mark, rows in split.items() if mark != ":"})
    leading = (mark for mark in split if mark != best and _leads_a_list(split[mark], best))
    return next(leading, best)


def _leads_a_list(rows: Split, inner: str) -> bool:
    """Whether the rows are a node and one list, as `a: b c` and `a b,c` are."""
    if inner == "\t" or len(rows) < 4 or any(len(cells) > 2 or inner in cells[0] for cells in rows):
        return False
    lists = [[item.strip() for item in cells[1].split(inner)] for cells in rows if len(cells) == 2]
    if len(lists) < 0.8 * len(rows) or max(map(len, lists)) < 3:
        return False
    firsts, others = {some[0] for some in lists}, {item for some in lists for item in some[1:]}
    return len(firsts & (others | {cells[0] for cells in rows})) >= len(firsts) / 2


def _commonest(split: dict[str, Split]) -> str:
    # A candidate gets a vote from each row that it splits, unless it does so inside a {...}.
    votes = {
        mark: sum(len(cells) > 1 and ":" not in cells[0].partition(" {")[2] for cells in rows)
        for mark, rows in split.items()
    }
    most = max(votes.values())
    marks = [mark for mark, count in votes.items() if count and 2 * count > most]
    if len(marks) < 2:
        return marks[0] if marks else " "
    best = max((mark for mark in marks if mark != " "), key=votes.__getitem__)
    if best == "\t":
        return " " if " " in marks and _tabs_only_align(split, votes) else best
    for rival in marks:
        if rival == best or votes[rival] < votes[best]:
            continue
        parts_ids = rival != " " and _overlap(split[rival]) >= 0.25 and not _overlap(split[best])
        if parts_ids or _holds_inside(split, rival, best):  # P1|a,P2|b or a,b,x|y
            return rival
    return best


def _holds_inside(split: dict[str, Split], outer: str, inner: str) -> bool:
    """Whether `inner` stands only inside later cells of the `outer` split, as in `a b x,y`."""
    rows = split[outer]
    rows = rows[len(rows) // 2 :] if outer == " " else rows  # a header has other words
    if not all(len(cells) > 2 and inner not in cells[0] + cells[1] for cells in rows):
        return False
    if outer != " ":
        return True
    # A name of three words would fit too, so the first two words must look like the ends.
    if all(all(map(is_number, cells[2:])) for cells in rows):  # a b 0,5
        return True
    numbered = all(cell[-1:].isdecimal() for cells in rows for cell in cells[:2])
    if numbered or all(cells[2].startswith(("[", "{")) for cells in rows):
        return True
    return _overlap(split[" "]) >= 0.25 > _overlap(split[inner])


def _overlap(rows: Split) -> float:
    """The share of the values in the first two columns that both have."""
    firsts, seconds = ({cells[k] for cells in rows if len(cells) > 1} for k in (0, 1))
    return len(firsts & seconds) / max(1, len(firsts | seconds))


def _tabs_only_align(split: dict[str, Split], votes: dict[str, int]) -> bool:
    """Whether tabs and spaces are mixed or repeated to line the columns up."""
    rows = [cells for cells in split["\t"] if len(cells) > 1]
    words = [cells[0].split() for cells in rows]
    if all(len(some) > 1 and all(map(str.isdigit, some)) for some in words):
        return True
    if any(" " in cell for cells in rows[1:] or rows for cell in cells):
        return False
    later = split["\t"][len(split["\t"]) // 2 :]
    if votes[" "] > votes["\t"] + 1 or not all(len(cells) > 1 for cells in later):
        return True
    # Two tabs in a row are an empty cell if all rows have as many tabs, and not as many words.
    has_gaps = len(set(map(len, rows))) == 1 < len(set(map(len, split[" "])))
    return not has_gaps and any(not cells[1] for cells in rows[-3:])

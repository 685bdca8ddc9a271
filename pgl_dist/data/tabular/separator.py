"""Chooses a text table's separator, given its first rows as each candidate would split them."""

from pgl_dist.data.tabular.numbers import is_number

Rows = list[list[str]]


def choose_separator(split: dict[str, Rows]) -> str:
    """The candidates come in the order of preference, with the space last.

    The colon is taken only between a node and a list, since many ids and times hold one.
    """
    best = _commonest({mark: rows for mark, rows in split.items() if mark != ":"})
    leading = (mark for mark in split if mark != best and _leads_a_list(split[mark], best))
    return next(leading, best)


def _leads_a_list(rows: Rows, inner: str) -> bool:
    """Whether the rows are a node and one list, as `a: b c` and `a b,c` are."""
    if inner == "\t" or len(rows) < 4 or any(len(cells) > 2 or inner in cells[0] for cells in rows):
        return False
    lists = [[item.strip() for item in cells[1].split(inner)] for cells in rows if len(cells) == 2]
    if len(lists) < 0.8 * len(rows) or max(map(len, lists)) < 3:
        return False
    firsts, others = {some[0] for some in lists}, {item for some in lists for item in some[1:]}
    return len(firsts & (others | {cells[0] for cells in rows})) >= len(firsts) / 2


def _commonest(split: dict[str, Rows]) -> str:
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


def _holds_inside(split: dict[str, Rows], outer: str, inner: str) -> bool:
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


def _overlap(rows: Rows) -> float:
    """The share of the values in the first two columns that both have."""
    firsts, seconds = ({cells[k] for cells in rows if len(cells) > 1} for k in (0, 1))
    return len(firsts & seconds) / max(1, len(firsts | seconds))


def _tabs_only_align(split: dict[str, Rows], votes: dict[str, int]) -> bool:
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

"""Which two columns of a table are the ends of its edges.

The header or the order of the columns proposes a pair, and the first rows check it: the two ends
of a graph share ids, a record id never repeats, and a relation or a year has few values.
"""

import re
from itertools import combinations

from pgl_dist.data.notes import warn
from pgl_dist.data.readers.evidence import ENOUGH_ROWS, FEW_VALUES, Evidence, Pair, is_numeric
from pgl_dist.data.tabular import names
from pgl_dist.data.tabular.numbers import is_date, is_number
from pgl_dist.data.tabular.table import EdgeTable, plain_name
from pgl_dist.errors import UserError

_MOST_COLUMNS = 40  # that are compared with each other
_YEAR_OR_UNIX_TIME = re.compile(r"(18|19|20)\d\d|(9|1\d)\d{8}(\d{3})?")
_INTEGER = re.compile(r"-?\d+")


def find_ends(table: EdgeTable, taken: set[int]) -> Pair:
    """The columns of the source and the target. Keys have given the `taken` ones other roles."""
    free = [column for column in table.filled if column not in taken]
    if len(free) < 2:
        raise UserError(
            f"{table.where}: it has one column ('{''.join(table.sample[0])[:100]}'), but each row "
            "needs a source and a target. Set separator= to what stands between them, or format= "
            "if it is not an edge list."
        )
    if named := named_ends(table):
        _check_named(table, named, free)
        return named
    if len(free) > 2 and _is_row_index(table, free):
        free = free[1:]
    if len(free) > 2:
        free = [column for column in free if any(table.cells(column))]
    free = [column for column in free if column not in table.named(names.WEIGHT)]
    if len(free) < 2:
        raise _unclear(table)
    return (free[0], free[1]) if len(free) == 2 else _by_evidence(table, free[:_MOST_COLUMNS])


def named_ends(table: EdgeTable) -> Pair | None:
    ends = [table.named(names.SOURCE), table.named(names.TARGET)]
    if any(len(named) > 1 for named in ends):
        ends = [[c for c in named if "id" in plain_name(table.title(c))] for named in ends]
    return (ends[0][0], ends[1][0]) if len(ends[0]) == len(ends[1]) == 1 else None


def _by_evidence(table: EdgeTable, free: list[int]) -> Pair:
    first = (free[0], free[1])
    usable = [column for column in free if _may_hold_ids(table, column)]
    if usable == list(first) or _plainly_share(table, first):
        return first
    seen = Evidence(table, list({*first, *usable}))
    linked = [pair for pair in combinations(usable, 2) if seen.linked(pair)]
    rivals = [pair for pair in linked if pair != first]
    _refuse_neighbour_columns(seen, free, linked)
    is_record_id = first[0] in table.named(names.EDGE_ID)
    twins = _twins(table, usable)
    if twins and set(twins) == set(first):
        return first
    if twins and (first[0] in twins or (is_record_id and first[1] in twins)):
        return twins
    if not seen.apart(first):
        fewest = min(map(seen.distinct, first))
        rivals = [pair for pair in rivals if 2 * min(map(seen.distinct, pair)) >= fewest]
        if rivals and (chosen := _against_a_sharing_pair(seen, first, rivals)) != first:
            return chosen
        if not is_record_id and (rivals or not table.counts_rows(first[0])):
            return first
        rivals = []

    # Of rivals with many values, the leftmost: ids often stand before their names.
    most = max((min(map(seen.distinct, pair)) for pair in rivals), default=0)
    rivals = [pair for pair in rivals if 2 * min(map(seen.distinct, pair)) >= most]
    things = [c for c in usable if c in table.named(names.THING)]
    if things[:2] == list(first) and not (rivals and seen.follows(*first)):
        return first
    if twins and first[0] not in usable and first[1] not in set(usable) - set(twins):
        return twins
    if rivals:
        return _against_an_unrelated_pair(seen, first, usable, rivals)
    doubted = [column for column in first if _is_doubted(seen, column, first, usable)]
    if doubted and len(things) == 2 and not set(things) & set(doubted):
        return things[0], things[1]
    kept = [column for column in first if column not in doubted]
    others = [c for c in usable if c not in first and _could_replace(seen, c, doubted, kept)]
    if (doubted and others) or is_record_id:
        raise _unclear(table)
    return first


def _plainly_share(table: EdgeTable, pair: Pair) -> bool:
    """Whether the top rows already show ids that repeat and are shared, which spares a scan."""
    sources, targets = (set(table.cells(column)) for column in pair)
    repeat = len(sources) < len(table.sample) > 100
    return repeat and len(sources & targets) >= 0.6 * len(sources | targets) >= 30


def _twins(table: EdgeTable, usable: list[int]) -> Pair | None:
    """The leftmost two columns that are named like from_account and to_account."""
    titles = table.names or []
    for pair in combinations(usable if titles else (), 2):
        for source, target in (pair, pair[::-1]):
            if names.are_twins(titles[source], titles[target]):
                return source, target
    return None


def _against_a_sharing_pair(seen: Evidence, first: Pair, rivals: list[Pair]) -> Pair:
    """Row numbers and numbered relations share values with numbered nodes, but far fewer."""
    best = max(rivals, key=seen.overlap)
    if seen.numeric.isdisjoint(first) or seen.overlap(best) < seen.overlap(first) + 0.1:
        return first
    if seen.never_repeats(first[0]) and first[0] not in best:
        if seen.overlap(best) >= 0.7:
            return _announced(seen.table, best)
    elif set(best).isdisjoint(first) or seen.overlap(best) < max(0.7, 2 * seen.overlap(first)):
        return first
    raise _unclear(seen.table, best)


def _against_an_unrelated_pair(
    seen: Evidence, first: Pair, usable: list[int], rivals: list[Pair]
) -> Pair:
    """The first two columns share no ids. They may be two kinds of nodes, or not both ends."""
    best = rivals[0]
    fewest = min(map(seen.distinct, best))
    unfit = any(
        column not in usable
        or seen.never_repeats(column)
        or 2 * seen.distinct(column) <= fewest
        or _holds_times(seen.table, column)
        or (column == first[1] and seen.follows(*first))
        for column in first
        if column not in best
    )
    entangled = any(set(pair) & set(best) for pair in rivals[1:])
    in_words = seen.numeric.isdisjoint(best)
    if not entangled and (unfit or (in_words and best == (first[0], first[1] + 1))):
        return best if in_words else _announced(seen.table, best)
    competes = bool(set(best) & set(first)) and (in_words or seen.overlap(best) >= 0.7)
    may_be_weights = not seen.table.names and seen.numeric == set(seen.table.filled[:3]) == set(
        usable
    )
    if unfit or (competes and not may_be_weights):
        raise _unclear(seen.table, best)
    if in_words or competes:
        warn(
            f"{seen.table.where}: the ends were taken from {seen.table.titles(list(first))}, "
            f"which share no ids. If they are {seen.table.titles(list(best))}, which do, set "
            f"columns=[{best[0] + 1},{best[1] + 1}]."
        )
    return first


def _is_doubted(seen: Evidence, column: int, first: Pair, usable: list[int]) -> bool:
    """Whether it looks like a record id, a measurement, a time or a relation."""
    if column not in usable:
        return True
    if column == first[0] and seen.never_repeats(column):
        # In a sample of a very sparse graph, neither end repeats.
        sparse = seen.never_repeats(first[1]) and not seen.table.names
        return not sparse or seen.table.counts_rows(column)
    if seen.rows < ENOUGH_ROWS:
        return False
    if _holds_times(seen.table, column):
        return True
    few = seen.distinct(column) <= FEW_VALUES
    later = [other for other in usable if other not in first]
    if column in seen.numeric:  # a grade between two names
        return few and column == first[1] and seen.numeric.isdisjoint([first[0], *later[:1]])
    around = (first[0], later[0]) if later and column == first[1] else None
    between = around and seen.overlap(around) >= 0.25 and seen.distinct(around[1]) > 50
    return few or seen.never_repeats(column) or bool(between)


def _could_replace(seen: Evidence, column: int, doubted: list[int], kept: list[int]) -> bool:
    """Whether a later column looks like ids, and not like a count, a time or a remark."""
    distinct = seen.distinct(column)
    if _holds_times(seen.table, column) or seen.never_repeats(column):
        return False
    few = [c for c in doubted if seen.distinct(c) <= FEW_VALUES]
    if any(distinct < 2 * seen.distinct(c) for c in few):
        return False
    if column in seen.numeric:
        return distinct > FEW_VALUES and seen.numeric.issuperset(kept)
    return distinct >= min(4, seen.rows)


def _may_hold_ids(table: EdgeTable, column: int) -> bool:
    """False if it is named as an attribute, or has gaps, fractions, dates or lists."""
    if column in table.named(names.ATTRIBUTE):
        return False
    cells = table.cells(column)[:100]
    unlike = sum(
        cell in ("", "-")
        or cell[0] in "{["
        or is_date(cell)
        or (not _INTEGER.fullmatch(cell) and is_number(cell))
        for cell in cells
    )
    return unlike <= len(cells) / 4


def _holds_times(table: EdgeTable, column: int) -> bool:
    return all(map(_YEAR_OR_UNIX_TIME.fullmatch, table.cells(column)))


def _is_row_index(table: EdgeTable, columns: list[int]) -> bool:
    """Whether the first column is the index that pandas or R writes."""
    if table.names:
        name = plain_name(table.names[columns[0]])
        return not name or (bool(names.ROW_INDEX.fullmatch(name)) and table.counts_rows(columns[0]))
    if len(table.sample) < 2 or not table.counts_rows(columns[0]):
        return False
    return not any(is_numeric(table, column) for column in columns[1:3])


def _check_named(table: EdgeTable, named: Pair, free: list[int]) -> None:
    """In drug,target,source the last column says where a row came from."""
    source, target = named
    earlier = [c for c in free if c < target and _may_hold_ids(table, c)]
    if source < target or not earlier or len(table.sample) < ENOUGH_ROWS:
        return
    origins = set(table.cells(source))
    few = len(origins) <= min(FEW_VALUES, len(table.sample) / 4)
    repeating = [c for c in earlier if len(origins) < len(set(table.cells(c))) < len(table.sample)]
    if (
        few
        and repeating
        and not is_numeric(table, source)
        and origins.isdisjoint(table.cells(target))
    ):
        raise _unclear(table, (repeating[0], target))


def _refuse_neighbour_columns(seen: Evidence, free: list[int], linked: list[Pair]) -> None:
    """A node and its k nearest neighbours: every column draws on the same ids."""
    pairs = list(combinations(free[1:], 2))
    alike = len(pairs) > 1 and 2 * len(set(pairs) & set(linked)) > len(pairs)
    if alike and seen.never_repeats(free[0]):
        header = " header=true" if seen.table.names else ""
        raise UserError(
            f"{seen.table.where}: each row names a new node, and then several others. If these "
            f"are its neighbours, set format=adjlist{header}. If a row is one edge, name its "
            "ends: columns=[SOURCE,TARGET]."
        )


def _announced(table: EdgeTable, pair: Pair) -> Pair:
    """Numbers can overlap by chance, so the user is told."""
    warn(
        f"{table.where}: the ends were taken from {table.titles(list(pair))}, which share their "
        "ids. If that is not meant, set columns=[SOURCE,TARGET]."
    )
    return pair


def _unclear(table: EdgeTable, likely: Pair | None = None) -> UserError:
    example = f" It may be columns=[{likely[0] + 1},{likely[1] + 1}]." if likely else ""
    if table.is_ragged:
        return UserError(
            f"{table.where}: its rows differ in length. If each is a node and its neighbours, set "
            "format=adjlist. If each is an edge, give all the same columns, and set columns=."
        )
    return UserError(
        f"{table.where}: it is not clear which of the columns {table.titles(table.filled)} are the "
        f"ends of an edge. Name them: columns=[SOURCE,TARGET] or [SOURCE,TARGET,WEIGHT].{example}"
    )

"""Which two columns of a table are the ends of its edges, if no key names them.

The types decide first, then the names in the header, then the order of the columns. The first
rows only check that order.
"""

import re
from collections.abc import Sequence
from itertools import combinations, permutations

import numpy as np

from pgl_dist.data.tabular import names
from pgl_dist.data.tabular.numbers import is_number
from pgl_dist.data.tabular.table import EdgeTable, plain_name
from pgl_dist.data.tabular.times import is_date
from pgl_dist.errors import UserError

Pair = tuple[int, int]  # of columns

_MOST_COLUMNS = 40  # that are compared with each other
_ENOUGH_ROWS = 10  # to tell that a column never repeats, or has few values
_FEW_VALUES = 12  # as a relation or a grade has
_LONG_NUMBER = 6  # digits. Such numbers do not coincide by chance.
_YEAR_OR_UNIX_TIME = re.compile(r"(18|19|20)\d\d|(9|1\d)\d{8}(\d{3})?")
_WHOLE = re.compile(r"-?\d+(\.0+)?")


def find_ends(table: EdgeTable, taken: set[int], types: Sequence[str] = ()) -> Pair:
    """The columns of the source and the target. Keys have given the `taken` ones other roles."""
    free = [column for column in table.filled if column not in taken]
    if len(free) < 2:
        raise UserError(
            f"{table.where}: it has one column ('{''.join(table.sample[0])[:100]}'), but each row "
            "needs a source and a target. Set separator= to what stands between them, or format= "
            "if it is not an edge list."
        )
    free = _without_attributes(table, free)
    two_types = len(set(types)) == 2
    source, target = _of_types(table, free, types) if two_types else (None, None)
    if source is not None and target is not None:
        return source, target
    ends = _by_names(table, free) or _by_position(table, free, may_share=not two_types)
    for typed in (source, target):
        if typed is not None and typed not in ends and not named_ends(table):
            raise _unclear(table)
    return ends[::-1] if ends[1] == source or ends[0] == target else ends


def named_ends(table: EdgeTable) -> Pair | None:
    ends = [table.named(names.SOURCE), table.named(names.TARGET)]
    if any(len(named) > 1 for named in ends):
        ends = [[c for c in named if "id" in plain_name(table.title(c))] for named in ends]
    return (ends[0][0], ends[1][0]) if len(ends[0]) == len(ends[1]) == 1 else None


def is_numeric(table: EdgeTable, column: int) -> bool:
    cells = table.cells(column)
    return is_number(cells[0]) or 2 * sum(map(is_number, cells)) >= len(cells)


def _without_attributes(table: EdgeTable, free: list[int]) -> list[int]:
    """Leaves out the index that pandas or R writes, and columns that are named as no end is."""
    if table.names:
        name = plain_name(table.names[free[0]])
        is_index = not name or (names.ROW_INDEX.fullmatch(name) and table.counts_rows(free[0]))
    else:
        is_index = len(table.sample) > 1 and table.counts_rows(free[0])
        is_index = is_index and not any(is_numeric(table, column) for column in free[1:3])
    if is_index and len(free) > 2:
        free = free[1:]
    attributes = table.named(names.ATTRIBUTE)
    others = [column for column in free if column not in attributes]
    if len(others) >= 2:
        return others
    if len(free) > 2 or table.named(names.WEIGHT):
        raise _unclear(table)
    return free


def _of_types(table: EdgeTable, free: list[int], types: Sequence[str]) -> list[int | None]:
    """The column of each type: one of its name, or else one of its side, as sku is for item."""
    titles = {column: table.names[column] for column in free} if table.names else {}
    named = [[c for c, title in titles.items() if names.names_type(title, one)] for one in types]
    sides = [names.side_of(one) for one in types]
    found: list[int | None] = []
    for columns, side in zip(named, sides, strict=True):
        if not columns and side and sides[0] != sides[1]:
            columns = [c for c, title in titles.items() if names.side_of(title) == side]
        columns = [c for c in columns if plain_name(titles[c]).endswith("id")] or columns
        rivals = any(names.stem(titles[c]) != names.stem(titles[columns[0]]) for c in columns)
        found.append(columns[0] if columns and (columns[0] in free[:2] or not rivals) else None)
    return found


def _by_names(table: EdgeTable, free: list[int]) -> Pair | None:
    titles = table.names
    if not titles:
        return None
    named = named_ends(table)
    if named and not is_date(table.sample[0][named[0]]):
        # In drug,target,source the last says where a row came from, and i,j,start,end has times.
        earlier = [c for c in free if c < min(named) and _repeats(table, c)]
        may_be_times = plain_name(titles[named[0]]) == "start" and len(earlier) > 1
        may_be_origin = bool(earlier) and named[0] > named[1] and _has_few_values(table, named[0])
        if may_be_origin or (may_be_times and titles[named[0]] != "_start"):
            raise _unclear(table)
        return named
    first, second = titles[free[0]], titles[free[1]]
    if names.are_twins(second, first):
        return free[1], free[0]
    are_nodes = names.names_nodes(first) and names.names_nodes(second)
    if are_nodes and names.stem(first) != names.stem(second) and not _has_twin(titles, free[0]):
        return free[0], free[1]
    user, item = _of_types(table, free, ("user", "item"))
    if user is not None and item is not None:
        return min(user, item), max(user, item)
    pairs = permutations(free[:_MOST_COLUMNS], 2)
    twins = [(a, b) for a, b in pairs if names.are_twins(titles[a], titles[b])]
    if early := [pair for pair in twins if min(pair) <= free[1]]:
        return early[0]
    # As in hash,block,from_address,to_address, where the first columns describe a record.
    is_record = bool(names.RECORD.fullmatch(plain_name(first)))
    return twins[0] if is_record and len(twins) == 1 else None


def _has_twin(titles: list[str], column: int) -> bool:
    return any(names.are_twins(titles[column], other) for other in titles)


def _repeats(table: EdgeTable, column: int) -> bool:
    count = len(table.sample)
    is_distinct = len(set(table.cells(column))) == count >= _ENOUGH_ROWS
    return not is_distinct and _may_hold_ids(table, column)


def _has_few_values(table: EdgeTable, column: int) -> bool:
    return len(set(table.cells(column))) <= min(_FEW_VALUES, len(table.sample) / 4)


def _by_position(table: EdgeTable, free: list[int], *, may_share: bool) -> Pair:
    """The first two, unless they plainly are not the ends. Two types of nodes share no ids."""
    free = [column for column in free if any(table.cells(column))][:_MOST_COLUMNS]
    if len(free) < 2:
        raise _unclear(table)
    if len(free) > 2 and is_date(table.sample[0][free[0]]):
        free = free[1:]
    first = free[0], free[1]
    usable = [column for column in free if _may_hold_ids(table, column)]
    if len(free) == 2 or not set(usable) - set(first):
        return first
    seen = _Values(table, sorted({*first, *usable}))
    linked = [pair for pair in combinations(usable, 2) if may_share and seen.are_linked(pair)]
    _refuse_neighbour_columns(seen, free, linked)
    best = max(linked, key=seen.overlap, default=first)
    doubted = [column for column in first if column not in usable or seen.is_unlike_ids(column)]
    is_counter = seen.rows >= _ENOUGH_ROWS and table.counts_rows(first[0])
    margin = 1.2 if is_counter else 2  # row numbers coincide with numbered nodes
    if seen.overlap(best) > margin * seen.overlap(first):
        is_triple = best == (free[0], free[2]) and seen.numeric.isdisjoint(free[1:2])
        if is_triple or set(first) <= {*best, *doubted}:
            return best
        if not set(best).isdisjoint(first):
            raise _unclear(table, best)
    is_sparse = all(map(seen.never_repeats, first)) and not is_counter  # as a sample of a graph is
    if not table.names and len(free) == 3 and seen.may_be_numbered_triples(free):
        outer = free[0], free[2]
        if seen.small.isdisjoint(outer) and seen.overlap(outer) > 0:
            return outer
        raise _unclear(table, outer)
    if seen.overlap(first) < 0.05 and not is_sparse:
        if any(seen.could_replace(c, old) for c in usable if c not in first for old in doubted):
            raise _unclear(table)
        if first[0] in table.named(names.EDGE_ID):
            raise _unclear(table)
    return first


class _Values:
    """How the values of some columns repeat and overlap, in the first rows of the table."""

    def __init__(self, table: EdgeTable, columns: list[int]) -> None:
        self.table = table
        self.numeric = {column for column in columns if is_numeric(table, column)}
        self.small = {c for c in self.numeric if min(map(len, table.cells(c))) < _LONG_NUMBER}
        self._codes = dict(zip(columns, table.first_codes(columns), strict=True))
        self._distinct = {c: np.flatnonzero(np.bincount(one)) for c, one in self._codes.items()}
        self.rows = len(self._codes[columns[0]])

    def count(self, column: int) -> int:
        return len(self._distinct[column])

    def overlap(self, pair: Pair) -> float:
        """The share of the pair's values that both have. A column and its copy have none."""
        one, other = pair
        if 2 * np.count_nonzero(self._codes[one] == self._codes[other]) > self.rows:
            return 0
        shared = int(np.isin(self._distinct[one], self._distinct[other]).sum())
        return shared / max(1, self.count(one) + self.count(other) - shared)

    def are_linked(self, pair: Pair) -> bool:
        """Whether they draw on one set of ids. Small numbers coincide, so they must share more."""
        fewest = min(map(self.count, pair))
        if self.small.isdisjoint(pair):
            return self.overlap(pair) >= 0.05 and fewest >= min(4, self.rows)
        return self.overlap(pair) >= 0.5 and fewest >= _ENOUGH_ROWS

    def never_repeats(self, column: int) -> bool:
        return self.count(column) == self.rows >= _ENOUGH_ROWS

    def is_unlike_ids(self, column: int) -> bool:
        """Whether it is like a record's number, or like the name of a relation."""
        few = self.count(column) <= min(_FEW_VALUES, self.rows / 2)
        return self.never_repeats(column) or (few and column not in self.numeric)

    def may_be_numbered_triples(self, columns: list[int]) -> bool:
        """Whether a few words stand before many whole numbers, as in `7 knows 12`."""
        head, relation, tail = columns
        if self.numeric - {head} != {tail} or self.overlap((head, relation)) >= 0.05:
            return False
        if self.count(tail) <= 2 * max(_FEW_VALUES, self.count(relation)):
            return False
        are_alike = head in self.numeric and 1 / 3 < self.count(tail) / self.count(head) < 3
        return are_alike or self.count(relation) <= _FEW_VALUES

    def could_replace(self, column: int, doubted: int) -> bool:
        """Whether a later column is more like ids, and is no count or remark."""
        if self.never_repeats(column):
            return False
        if column in self.numeric:
            return doubted in self.numeric and self.count(column) > _FEW_VALUES
        few = self.count(doubted) <= _FEW_VALUES
        return self.count(column) >= (2 * self.count(doubted) if few else min(4, self.rows))


def _may_hold_ids(table: EdgeTable, column: int) -> bool:
    """False if it has gaps, fractions, times or lists."""
    cells = table.cells(column)[:100]
    if all(map(_YEAR_OR_UNIX_TIME.fullmatch, cells)) or is_date(cells[0]):
        return False
    unlike = sum(
        cell in ("", "-") or cell[0] in "{[" or (not _WHOLE.fullmatch(cell) and is_number(cell))
        for cell in cells
    )
    return unlike <= len(cells) / 4


def _refuse_neighbour_columns(seen: _Values, free: list[int], linked: list[Pair]) -> None:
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

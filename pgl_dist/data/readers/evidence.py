"""What the first rows of a table show about its columns."""

from functools import cached_property

import numpy as np

from pgl_dist.data.tabular.numbers import is_number
from pgl_dist.data.tabular.table import EdgeTable

Pair = tuple[int, int]  # of columns

ENOUGH_ROWS = 10  # to tell that a column never repeats, or has few values
FEW_VALUES = 12  # as a relation or a grade has


def is_numeric(table: EdgeTable, column: int) -> bool:
    cells = table.cells(column)
    return is_number(cells[0]) or 2 * sum(map(is_number, cells)) >= len(cells)


class Evidence:
    """How the values of some columns repeat and overlap, in the first rows of the table."""

    def __init__(self, table: EdgeTable, columns: list[int]) -> None:
        self.table, self._columns = table, sorted(columns)
        self._overlaps: dict[Pair, int] = {}

    @cached_property
    def _codes(self) -> dict[int, np.ndarray]:
        return dict(zip(self._columns, self.table.first_codes(self._columns), strict=True))

    @cached_property
    def _present(self) -> dict[int, np.ndarray]:
        size = 1 + max(int(codes.max(initial=0)) for codes in self._codes.values())
        return {c: np.bincount(codes, minlength=size) > 0 for c, codes in self._codes.items()}

    @cached_property
    def numeric(self) -> set[int]:
        return {column for column in self._columns if is_numeric(self.table, column)}

    @property
    def rows(self) -> int:
        return len(self._codes[self._columns[0]])

    def distinct(self, column: int) -> int:
        return self.shared((column, column))

    def shared(self, pair: Pair) -> int:
        if pair not in self._overlaps:
            both = self._present[pair[0]] & self._present[pair[1]]
            self._overlaps[pair] = int(np.count_nonzero(both))
        return self._overlaps[pair]

    def overlap(self, pair: Pair) -> float:
        """The share of the pair's values that both have. A column and its copy have none."""
        if 2 * np.count_nonzero(self._codes[pair[0]] == self._codes[pair[1]]) > self.rows:
            return 0
        return self.shared(pair) / max(1, sum(map(self.distinct, pair)) - self.shared(pair))

    def apart(self, pair: Pair) -> bool:
        """Whether they share no values, but for a few by chance."""
        return self.shared(pair) <= 0.02 * min(map(self.distinct, pair)) or not self.overlap(pair)

    def linked(self, pair: Pair) -> bool:
        """Whether they draw on one set of ids. Small numbers coincide, so they must share more."""
        overlap, distinct = self.overlap(pair), min(map(self.distinct, pair))
        if self.numeric.isdisjoint(pair):
            return overlap >= 0.05 and distinct >= min(4, self.rows)
        return (overlap >= 0.5 and distinct >= 10) or (overlap >= 0.7 and distinct >= 6)

    def never_repeats(self, column: int) -> bool:
        return self.distinct(column) == self.rows >= ENOUGH_ROWS

    def follows(self, first: int, second: int) -> bool:
        """Whether the first column repeats and settles the second, as an id settles its name."""
        pairs = self._codes[first].astype(np.int64) << 32 | self._codes[second]
        return self.distinct(first) < 0.8 * self.rows and (
            len(np.unique(pairs)) == self.distinct(first)
        )

"""Finds the rows of ids, quickly enough to be asked for one at a time."""

from bisect import bisect_left
from collections.abc import Sequence

import numpy as np

from pgl_dist.graph.ids import NodeIds


class IdIndex:
    def __init__(self, ids: NodeIds) -> None:
        import pyarrow.compute as pc  # slow to import, and every job opens its run

        self._ids = ids
        self._order = np.asarray(pc.sort_indices(ids.values))

    def rows_of(self, names: Sequence[str]) -> np.ndarray:
        """The row of each id, or -1 for an id that is not here."""
        # NodeIds hashes all its ids at each call, which pays only for a long list.
        if len(names) > len(self._ids) // 200 + 8:
            return self._ids.rows_of(names)
        return np.array([self._row_of(name) for name in names], np.int64)

    def _row_of(self, name: str) -> int:
        values = self._ids.values
        try:
            wanted = int(name) if self._ids.are_integers else name
        except ValueError:
            return -1
        place = bisect_left(self._order, wanted, key=lambda row: values[int(row)].as_py())
        if place < len(self._order) and self._ids[row := int(self._order[place])] == name:
            return row
        return -1

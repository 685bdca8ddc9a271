"""Finds the rows of ids, quickly enough to be asked for one at a time."""

from bisect import bisect_left
from collections.abc import Sequence
from functools import cached_property

import numpy as np
import pyarrow as pa

from pgl_dist.graph.arrow import to_numbers
from pgl_dist.graph.ids import NodeIds


class IdIndex:
    def __init__(self, ids: NodeIds) -> None:
        self._ids = ids
        # NodeIds hashes all its ids at each call, which pays only for a longer list than this.
        self._few = len(ids) // 200 + 8

    def rows_of(self, names: Sequence[str]) -> np.ndarray:
        """The row of each id, or -1 for an id that is not here."""
        if len(names) > self._few:
            return self._ids.rows_of(names)
        rows = {name: self._row_of(name) for name in set(names)}
        return np.array([rows[name] for name in names], np.int64)

    def rows_of_typed(self, names: pa.Array, node_type: str | None) -> np.ndarray:
        """As `rows_of`, but a name without a type stands for `node_type`:name."""
        if len(names) > self._few:
            from pgl_dist.data.pairs import rows_of_typed  # it brings in all the readers

            return rows_of_typed(self._ids, names, node_type)
        texts = [str(name) for name in names.to_pylist()]
        rows = self.rows_of(texts)
        if node_type is not None:
            bare = np.flatnonzero(rows < 0)
            rows[bare] = self.rows_of([f"{node_type}:{texts[place]}" for place in bare])
        return rows.astype(np.int32)

    @cached_property
    def _order(self) -> np.ndarray:
        import pyarrow.compute as pc  # slow to import, and every job opens its run

        return to_numbers(pc.sort_indices(self._ids.values).view(pa.int64()))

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

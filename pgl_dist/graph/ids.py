"""The ids that users gave their nodes, in row order."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pgl_dist.errors import UserError
from pgl_dist.graph.arrow import from_numbers

MAX_NODES = 2**31 - 1
_CHUNK = 1 << 18


class NodeIds:
    """Ids are text. If each is an integer as Python would print it, they are held as int64."""

    def __init__(self, values: pa.Array) -> None:
        self.values = values

    @classmethod
    def counting(cls, count: int) -> "NodeIds":
        return cls(from_numbers(np.arange(count, dtype=np.int64)))

    @classmethod
    def read(cls, path: Path) -> "NodeIds":
        lines = pc.split_pattern(pa.array([path.read_bytes()], pa.large_string()), "\n").values
        return cls(_compact([lines[:-1]])[0])

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, row: int) -> str:
        return str(self.values[row].as_py())

    def __iter__(self) -> Iterator[str]:
        for start in range(0, len(self), _CHUNK):
            yield from self.text(start, start + _CHUNK).to_pylist()

    @property
    def are_integers(self) -> bool:
        return bool(pa.types.is_integer(self.values.type))

    def text(self, start: int = 0, stop: int | None = None) -> pa.Array:
        return self.values[start:stop].cast(pa.large_string())

    def take(self, rows: np.ndarray) -> "NodeIds":
        return NodeIds(self.values.take(rows))

    def rows_of(self, ids: pa.Array | Iterable[Any]) -> np.ndarray:
        """The row of each id, or -1 for an id that is not here."""
        if not isinstance(ids, pa.Array | pa.ChunkedArray):
            ids = pa.array([str(one) for one in ids], pa.large_string())
        known, wanted = _compact([self.values, ids])
        return np.asarray(pc.index_in(wanted, value_set=known).fill_null(-1))

    def lines(self) -> Iterator[bytes]:
        """The ids as UTF-8, one a line, in pieces."""
        for start in range(0, len(self), _CHUNK):
            yield ("\n".join(self.text(start, start + _CHUNK).to_pylist()) + "\n").encode()


def number_nodes(columns: Sequence[pa.Array]) -> tuple[NodeIds, list[np.ndarray]]:
    """Gives each distinct id a row, and returns each column as int32 rows.

    Rows follow the sorted ids, so a graph does not depend on the order of its file's lines.
    """
    columns = _compact(columns)
    distinct = pc.unique(pa.chunked_array(columns))
    if len(distinct) > MAX_NODES:
        raise UserError(f"The graph has {len(distinct):,} nodes. The limit is {MAX_NODES:,}.")
    ids = distinct.take(pc.sort_indices(distinct))
    return NodeIds(ids), [np.asarray(pc.index_in(column, value_set=ids)) for column in columns]


def _compact(columns: Sequence[pa.Array]) -> list[pa.Array]:
    """All columns as int64 if that loses nothing (007 is not 7), or else all as text."""
    try:
        numbers = [column.cast(pa.int64()) for column in columns]
        if all(n.cast(c.type).equals(c) for n, c in zip(numbers, columns, strict=True)):
            return numbers
    except pa.ArrowInvalid:
        pass
    return [column.cast(pa.large_string()) for column in columns]

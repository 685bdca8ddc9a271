"""The ids that users gave their nodes, in row order.

pyarrow.compute is imported where it is used, since most graphs never need it.
"""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import overload

import numpy as np
import pyarrow as pa

from pgl_dist._native.graph import gather, sort_texts
from pgl_dist.devices.host import default_threads
from pgl_dist.errors import UserError
from pgl_dist.graph.arrow import (
    FEW,
    as_type,
    decoded,
    from_numbers,
    from_texts,
    from_utf8,
    held_values,
    matches,
    to_numbers,
    to_utf8,
)
from pgl_dist.storage.chunks import chunks
from pgl_dist.storage.spool import spooled

MAX_NODES = 2**31 - 1
MAX_ID_BYTES = 4096
_CHUNK = 1 << 18
_PLAIN_INTEGER = "0|-?[1-9][0-9]{0,18}"


class NodeIds:
    """The id of each row, as `graph.ids` and `run.ids` give them.

    It reads like a list of strings: `len`, `ids[row]`, slices and iteration. Ids are always text,
    so "007" is not "7". If each is an integer as Python would print it, they are held as int64.

    Args:
        values: An Arrow array of int64 or of large strings, with no repeats.

    Example:
        >>> ids = pgl_dist.load_graph([("bob", "ann"), ("bob", "cy")]).ids
        >>> ids[0], ids[1:]
        ('ann', ['bob', 'cy'])
    """

    def __init__(self, values: pa.Array) -> None:
        self.values = decoded(values)

    @classmethod
    def counting(cls, count: int) -> "NodeIds":
        """The ids "0", "1" and so on, for `count` rows."""
        return cls(from_numbers(np.arange(count, dtype=np.int64)))

    @classmethod
    def read(cls, path: Path) -> "NodeIds":
        """The ids in the file at `path`, which is what `lines` gave, such as a run's nodes.txt."""
        data = np.fromfile(path, np.uint8)
        breaks = data == ord("\n")
        ends = np.flatnonzero(breaks)
        offsets = np.concatenate([[0], ends - np.arange(len(ends))]).astype(np.int64)
        return cls(_compact([from_utf8(offsets, data[~breaks])])[0])

    def __len__(self) -> int:
        return len(self.values)

    @overload
    def __getitem__(self, row: int) -> str: ...
    @overload
    def __getitem__(self, row: slice) -> list[str]: ...
    def __getitem__(self, row: int | slice) -> str | list[str]:
        if isinstance(row, slice):
            return list(self.take(np.arange(*row.indices(len(self)))))
        return str(self.values[row].as_py())

    def __repr__(self) -> str:
        shown = [*map(repr, self[:5]), *([f"... {len(self):,} in all"] if len(self) > 5 else [])]
        return f"NodeIds({', '.join(shown)})"

    def __iter__(self) -> Iterator[str]:
        for start in range(0, len(self), _CHUNK):
            yield from self._strings(self.values[start : start + _CHUNK])

    @property
    def are_integers(self) -> bool:
        """Whether the ids are held as int64. They are given out as text either way."""
        return bool(pa.types.is_integer(self.values.type))

    def text(self, start: int = 0, stop: int | None = None) -> pa.Array:
        """Some ids as Arrow strings, without a Python object for each.

        Args:
            start: The first row.
            stop: The row after the last. Default: the end.

        Returns:
            An Arrow array of large strings.

        Example:
            >>> pgl_dist.generate_graph(nodes=20).ids.text(3, 5).to_pylist()
            ['3', '4']
        """
        return self.values[start:stop].cast(pa.large_string())

    def take(self, rows: np.ndarray) -> "NodeIds":
        """Turns rows into ids.

        Args:
            rows: Rows, in any order.

        Returns:
            Their ids, in that order.

        Example:
            >>> list(pgl_dist.load_graph([("ann", "bob")]).ids.take([1, 0]))
            ['bob', 'ann']
        """
        return NodeIds(self.values.take(from_numbers(np.asarray(rows, np.int64))))

    def rows_of(self, ids: pa.Array | Iterable[object]) -> np.ndarray:
        """Turns ids into rows.

        Args:
            ids: Strings, integers or an Arrow array. The integer 7 stands for the id "7".

        Returns:
            int32 rows, with -1 for an id that is not here.

        Example:
            >>> pgl_dist.load_graph([("ann", "bob")]).ids.rows_of(["bob", "eve"]).tolist()
            [1, -1]
        """
        if not isinstance(ids, pa.Array | pa.ChunkedArray):
            ids = from_texts(map(str, ids))
        if pa.types.is_dictionary(ids.type):
            ids = ids.combine_chunks() if isinstance(ids, pa.ChunkedArray) else ids
            return self.rows_of(ids.dictionary)[to_numbers(ids.indices)]
        known, wanted = _compact([self.values, ids])
        if pa.types.is_integer(known.type) and len(known):
            numbers, sought = to_numbers(known), to_numbers(wanted)
            if (numbers[1:] > numbers[:-1]).all():
                rows = np.minimum(np.searchsorted(numbers, sought), len(numbers) - 1)
                return np.where(numbers[rows] == sought, rows, -1).astype(np.int32)
        import pyarrow.compute as pc

        return to_numbers(pc.index_in(wanted, value_set=known))

    def lines(self, start: int = 0, stop: int | None = None) -> Iterator[bytes]:
        """The ids from the row `start` to before `stop`, as UTF-8, one a line, in pieces."""
        values = self.values[start:stop]
        if len(self) <= _CHUNK:  # so few are written sooner than pyarrow.compute is imported
            yield "\n".join([*self._strings(values), ""]).encode()
            return
        import pyarrow.compute as pc

        nothing, line_break = from_texts(["", "\n"])
        for first in range(0, len(values), _CHUNK):
            texts = values[first : first + _CHUNK].cast(pa.large_string())
            yield to_utf8(pc.binary_join_element_wise(texts, nothing, line_break))[1].tobytes()

    def _strings(self, piece: pa.Array) -> Iterable[str]:
        return map(str, to_numbers(piece).tolist()) if self.are_integers else piece.to_pylist()


def number_nodes(columns: Sequence[pa.Array]) -> tuple[NodeIds, list[np.ndarray]]:
    """Gives each distinct id a row, and returns each column as int32 rows.

    Rows follow the sorted ids, so a graph does not depend on the order of its file's lines.
    A column may be a dictionary, all of whose values then count. Columns that share one pay once.
    """
    pools: dict[object, pa.Array] = {}
    keys = []
    for column in columns:
        pool = held_values(column)
        buffers = tuple(buffer.address for buffer in pool.buffers() if buffer is not None)
        keys.append((buffers, pool.offset, len(pool)))
        pools[keys[-1]] = pool
    alike = _compact(list(pools.values()))
    ids, ranks = (_rank_integers if pa.types.is_integer(alike[0].type) else _rank_texts)(alike)
    if len(ids) > MAX_NODES:
        raise UserError(f"The graph has {len(ids):,} nodes. The limit is {MAX_NODES:,}.")
    ranks_of = dict(zip(pools, ranks, strict=True))
    return NodeIds(ids), [
        gathered(ranks_of[key], to_numbers(column.indices))
        if pa.types.is_dictionary(column.type)
        else ranks_of[key]
        for key, column in zip(keys, columns, strict=True)
    ]


def in_text_order(ids: NodeIds, rows: np.ndarray) -> np.ndarray:
    """The rows, sorted by their ids as text, in which "10" comes before "9"."""
    if len(ids) <= FEW:
        texts = list(ids)
        return np.array(sorted(rows.tolist(), key=texts.__getitem__), rows.dtype)
    import pyarrow.compute as pc

    return rows[to_numbers(pc.sort_indices(ids.take(rows).text()))]


def gathered(table: np.ndarray, places: np.ndarray, first: int = 0) -> np.ndarray:
    """table[places - first] for an int32 table, piece by piece."""
    is_identity = not first and np.array_equal(table, np.arange(len(table), dtype=np.int32))
    if is_identity and places.dtype == np.int32:
        return places
    pieces = (some - first if first else some for some in chunks(places))
    threads = default_threads()
    found = (gather(table, some.astype(np.int32, copy=False), threads) for some in pieces)
    return spooled(found, np.int32)


def _rank_integers(pools: list[pa.Array]) -> tuple[pa.Array, list[np.ndarray]]:
    numbers = [to_numbers(pool) for pool in pools]
    if len(pools) == 1 and (numbers[0][1:] > numbers[0][:-1]).all():  # as a reader's dictionary is
        return from_numbers(numbers[0].copy()), [np.arange(len(pools[0]), dtype=np.int32)]
    low = min((int(some.min()) for some in numbers if len(some)), default=0)
    high = max((int(some.max()) for some in numbers if len(some)), default=0)
    if high - low > min(4 * sum(map(len, numbers)), MAX_NODES):
        distinct, ranks = np.unique(np.concatenate(numbers), return_inverse=True)
        return from_numbers(distinct), _cut(ranks.astype(np.int32), pools)
    present = np.zeros(high - low + 1, bool)
    for some in numbers:
        present[some - low] = True
    table = np.cumsum(present, dtype=np.int32) - 1
    return from_numbers(np.flatnonzero(present) + low), [gathered(table, n, low) for n in numbers]


def _rank_texts(pools: list[pa.Array]) -> tuple[pa.Array, list[np.ndarray]]:
    texts = pools[0] if len(pools) == 1 else pa.concat_arrays(pools)
    offsets, data, ranks = sort_texts(*to_utf8(texts), default_threads())
    return from_utf8(offsets, data), _cut(ranks, pools)


def _cut(ranks: np.ndarray, pools: list[pa.Array]) -> list[np.ndarray]:
    return np.split(ranks, np.cumsum([len(pool) for pool in pools[:-1]], dtype=np.int64))


def _compact(columns: Sequence[pa.Array]) -> list[pa.Array]:
    """All columns as int64 if that loses nothing (007 is not 7), or else all as text."""
    if all(column.type == pa.int64() for column in columns):
        return list(columns)

    def plain(column: pa.Array) -> bool:
        return bool(matches(column, _PLAIN_INTEGER).sum() == len(column) - column.null_count)

    texts = [column for column in columns if not pa.types.is_integer(column.type)]
    if all(plain(column[:100]) for column in texts) and all(map(plain, texts)):
        try:
            return [column.cast(pa.int64()) for column in columns]
        except pa.ArrowInvalid:  # beyond 64 bits
            pass
    return [as_type(column, pa.large_string()) for column in columns]

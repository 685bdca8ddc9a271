"""One rank's columns of some tables and of their optimizer state, in any memory."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import TYPE_CHECKING, Any, Generic, TypeVar

import numpy as np

from pgl_dist._native.embedding import fill_uniform
from pgl_dist.devices.half import side_by_side
from pgl_dist.distributed.exchange import all_to_all, exchange
from pgl_dist.distributed.group import Group
from pgl_dist.storage.chunks import ALL, Columns, all_finite, row_runs
from pgl_dist.storage.tensor_file import TensorFile
from pgl_dist.tables.sharding import Sharding

if TYPE_CHECKING:
    from pgl_dist.devices.device_rows import DeviceRows

_STATES = {
    "sgd": (),
    "adagrad": ("adagrad",),
    "adagrad_by_value": ("squares",),
    "adam": ("adam_mean", "adam_square"),
}

Array = TypeVar("Array")


def block_name(table: str, block: int) -> str:
    return f"{table}_part{block}"


@dataclass(frozen=True)
class TableSpec:
    """Tables of one shape that train together."""

    names: tuple[str, ...]
    rows: int
    width: int  # of a whole row, over all blocks
    num_blocks: int  # block b starts at column width * b // num_blocks
    blocks: range  # the run of those blocks that these tables have, over all ranks
    dtype: str
    optimizer: str
    first_row: int = 0  # of the whole table, where these are a part of its rows


@dataclass(frozen=True)
class Table(Generic[Array]):
    name: str
    values: Array  # [rows, this rank's columns]
    states: dict[str, Array]  # like `values`, but `adagrad` has one column for each block

    def arrays(self) -> dict[str, Array]:
        """The values as `TABLE`, and the state as `TABLE.STATE`."""
        return {self.name: self.values} | {f"{self.name}.{k}": a for k, a in self.states.items()}


class Tables(ABC):
    """Tables are cut into blocks of columns, and a rank has its run of blocks as one array.

    An array is a table's values, named `TABLE`, or a state of its optimizer, named `TABLE.STATE`.
    """

    def __init__(self, spec: TableSpec, sharding: Sharding, threads: int) -> None:
        self.spec = spec
        self.num_rows = spec.rows
        self.optimizer = spec.optimizer
        self.dtype = np.dtype(spec.dtype)
        self._threads = threads
        self.own_blocks = sharding.saved_blocks(spec.blocks)[sharding.group.rank]
        self.blocks = sharding.held_blocks(spec.blocks)
        edges = range(self.blocks.start, self.blocks.stop + 1)
        starts = [spec.width * block // spec.num_blocks for block in edges]
        self.columns = slice(starts[0], starts[-1])  # in the whole table
        self.bounds = [start - starts[0] for start in starts]  # of the blocks, in this rank's array
        self.width = self.bounds[-1]
        suffixes = ["", *(f".{state}" for state in _STATES[spec.optimizer])]
        self.array_names = [table + suffix for table in spec.names for suffix in suffixes]
        # By table, float32 [rows]: a factor on each row's step. Set it before the engine is made.
        self.rate_scales: dict[str, np.ndarray] = {}

    @abstractmethod
    def read_rows(self, name: str, rows: slice | np.ndarray, columns: slice = ALL) -> np.ndarray:
        """Rows of an array, in its own type. For a slice of rows it may be a view."""

    @abstractmethod
    def write_rows(
        self, name: str, rows: slice | np.ndarray, values: np.ndarray, columns: slice = ALL
    ) -> None:
        """The rows must be distinct. A float16 table takes the nearest values."""

    @abstractmethod
    def is_finite(self) -> bool:
        """Whether what this rank holds has no infinity and no NaN."""

    @abstractmethod
    def keep_only(self, names: Collection[str]) -> None:
        """Frees the other arrays, once no engine has them."""

    def stream(self, name: str, runs: Iterable[slice], columns: slice) -> Iterator[np.ndarray]:
        """As `read_rows` for each run. It may be overwritten once the next is asked for."""
        return (self.read_rows(name, run, columns) for run in runs)

    def packed(self, name: str, rows: slice | np.ndarray, columns: slice) -> "DeviceRows | None":
        """As `read_rows`, but float32 and in a GPU's memory. None unless they are there."""
        return None

    def runs(self) -> Iterator[slice]:
        """Runs that cover the rows, and are the same on all ranks."""
        return row_runs(self.num_rows, 4 * self.spec.width)

    def uniform_rows(self, run: slice, limit: float, key: int) -> np.ndarray:
        """float32, from U(-limit, limit). A value depends on its place in the whole table."""
        rows = np.empty((run.stop - run.start, self.width), np.float32)
        first_row = self.spec.first_row + run.start
        fill_uniform(rows, first_row, self.columns.start, limit, key, self._threads)
        return rows

    def dtype_of(self, name: str) -> np.dtype[Any]:
        return self.dtype if name in self.spec.names else np.dtype(np.float32)

    def bounds_of(self, name: str) -> list[int]:
        """Of the blocks in an array. Adagrad's state has one column for each."""
        return list(range(len(self.bounds))) if name.endswith(".adagrad") else self.bounds

    def width_of(self, name: str) -> int:
        return self.bounds_of(name)[-1]

    def view(self, name: str) -> "TableView":
        return TableView(self, name, slice(0, self.width_of(name)))

    def own_columns(self, name: str) -> tuple[slice, "TableView"]:
        """A table's columns that this rank saves: their place in the whole, and a view."""
        first = self.own_blocks.start - self.blocks.start
        begin, end = self.bounds[first], self.bounds[first + len(self.own_blocks)]
        place = slice(self.columns.start + begin, self.columns.start + end)
        return place, TableView(self, name, slice(begin, end))

    def tensors(self) -> dict[str, Columns]:
        """The blocks that this rank saves, under names that do not depend on the ranks."""
        tensors = {}
        for name in self.array_names:
            view = self.view(name)
            for block, bounds in zip(self.blocks, pairwise(self.bounds_of(name)), strict=True):
                if block in self.own_blocks:
                    tensors[_tensor_name(name, block)] = Columns(view, slice(*bounds))
        return tensors

    def load(self, tensor: Callable[[str], TensorFile]) -> None:
        """Reads each of this rank's blocks from the file of its name."""
        for name in self.array_names:
            files = [tensor(_tensor_name(name, block)) for block in self.blocks]
            for file, (begin, end) in zip(files, pairwise(self.bounds_of(name)), strict=True):
                file.require_shape((self.num_rows, end - begin))
            for run in self.runs():
                blocks = [file.read(run) for file in files]
                self.write_rows(name, run, side_by_side(blocks, run.stop - run.start))


def _tensor_name(array: str, block: int) -> str:
    table, dot, state = array.partition(".")
    return block_name(table, block) + dot + state


class TableStore(Tables, Generic[Array]):
    """Tables that are all in one memory. A subclass keeps the arrays where its engine works."""

    def __init__(self, spec: TableSpec, sharding: Sharding, threads: int) -> None:
        super().__init__(spec, sharding, threads)
        self.arrays = {
            name: self._zeros(self.width_of(name), self.dtype_of(name)) for name in self.array_names
        }
        states = _STATES[self.optimizer]
        self.tables = [
            Table(name, self.arrays[name], {own: self.arrays[f"{name}.{own}"] for own in states})
            for name in self.spec.names
        ]

    @abstractmethod
    def _zeros(self, columns: int, dtype: np.dtype[Any]) -> Array:
        """A new array of `num_rows` rows."""

    def fill_uniform(self, name: str, limit: float, key: int) -> None:
        """Gives a table its `uniform_rows`."""
        for run in self.runs():
            self.write_rows(name, run, self.uniform_rows(run, limit, key))

    def is_finite(self) -> bool:
        return all(all_finite(self.view(name)) for name in self.arrays)

    def keep_only(self, names: Collection[str]) -> None:
        self.arrays = {name: array for name, array in self.arrays.items() if name in names}
        self.tables = []

    def read_ahead(self, rows: np.ndarray) -> None:
        """Says that those rows of all arrays will be read soon."""

    def swap_chunks(
        self, name: str, chunks: np.ndarray, size: int, counts: np.ndarray, group: Group
    ) -> None:
        """Call it on every rank. Chunk c is the `size` rows from c * size on.

        `chunks` are grouped by the rank to swap with, `counts` for each.
        """
        rows, sizes = (size * chunks[:, None] + np.arange(size)).ravel(), size * counts
        self.write_rows(name, rows, all_to_all(group, self.read_rows(name, rows), sizes, sizes))

    def send_columns(
        self, name: str, rows: np.ndarray, places: list[slice], counts: np.ndarray, group: Group
    ) -> "np.ndarray | DeviceRows":
        """Call it on every rank. Gives each rank its `places` of the rows that all ranks list.

        `counts` are the rows of each rank, and the result has them in the order of the ranks.
        """
        held = self.read_rows(name, rows)
        outgoing = [held[:, place] for place in places]
        own = outgoing[group.rank]
        received = np.empty((int(counts.sum()), own.shape[1]), own.dtype)
        incoming = np.split(received, np.cumsum(counts)[:-1])
        incoming[group.rank][:] = own
        exchange(group, outgoing, incoming)
        return received


@dataclass(frozen=True)
class TableView:
    """Some columns of an array of Tables, as Rows. Only the rows asked for reach the host."""

    tables: Tables
    name: str
    columns: slice

    @property
    def shape(self) -> tuple[int, int]:
        return self.tables.num_rows, self.columns.stop - self.columns.start

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.tables.dtype_of(self.name)

    def read(self, rows: slice | np.ndarray) -> np.ndarray:
        return self.tables.read_rows(self.name, rows, self.columns)

    def write(self, rows: slice | np.ndarray, values: np.ndarray) -> None:
        self.tables.write_rows(self.name, rows, values, self.columns)

    def stream(self, runs: Iterable[slice] | None = None) -> Iterator[np.ndarray]:
        return self.tables.stream(self.name, runs or self.tables.runs(), self.columns)

    def packed(self, rows: slice | np.ndarray) -> "DeviceRows | None":
        return self.tables.packed(self.name, rows, self.columns)

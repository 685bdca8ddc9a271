"""One rank's columns of some tables and of their optimizer state, in any memory."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, Generic, TypeVar

import numpy as np

from pgl_dist._native.embedding import fill_uniform
from pgl_dist.storage.chunks import row_runs, runs_of
from pgl_dist.storage.tensor_file import TensorFile
from pgl_dist.tables.sharding import Sharding

_STATES = {"sgd": (), "adagrad": ("adagrad",), "adam": ("adam_mean", "adam_square")}
ALL = slice(None)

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


@dataclass(frozen=True)
class Table(Generic[Array]):
    name: str
    values: Array  # [rows, this rank's columns]
    states: dict[str, Array]  # like `values`, but Adagrad's has one column for each block

    def arrays(self) -> dict[str, Array]:
        """The values as `TABLE`, and the state as `TABLE.STATE`."""
        return {self.name: self.values} | {f"{self.name}.{k}": a for k, a in self.states.items()}


class TableStore(ABC, Generic[Array]):
    """A subclass keeps the arrays where its engine works on them, and moves rows in and out.

    Tables are cut into blocks of columns, and a rank holds its run of blocks as one array.
    """

    def __init__(self, spec: TableSpec, sharding: Sharding, threads: int) -> None:
        self.spec = spec
        self.num_rows = spec.rows
        self.optimizer = spec.optimizer
        self.dtype = np.dtype(spec.dtype)
        self._threads = threads
        self.own_blocks = sharding.own_blocks(spec.blocks)
        self.blocks = sharding.held_blocks(spec.blocks)
        edges = range(self.blocks.start, self.blocks.stop + 1)
        starts = [spec.width * block // spec.num_blocks for block in edges]
        self.columns = slice(starts[0], starts[-1])  # in the whole table
        self.bounds = [start - starts[0] for start in starts]  # of the blocks, in this rank's array
        self.width = self.bounds[-1]
        # By table, float32 [rows]: a factor on each row's step. Set it before the engine is made.
        self.rate_scales: dict[str, np.ndarray] = {}

        def table(name: str) -> Table[Array]:
            states = {
                state: self._zeros(self.width_of(f"{name}.{state}"), np.dtype(np.float32))
                for state in _STATES[spec.optimizer]
            }
            return Table(name, self._zeros(self.width, self.dtype), states)

        self.tables = [table(name) for name in spec.names]
        self.arrays = {name: a for each in self.tables for name, a in each.arrays().items()}

    @abstractmethod
    def read_rows(self, name: str, rows: slice | np.ndarray, columns: slice = ALL) -> np.ndarray:
        """Rows of one of `arrays`, in its own type. For a slice of rows it may be a view."""

    @abstractmethod
    def write_rows(
        self, name: str, rows: slice | np.ndarray, values: np.ndarray, columns: slice = ALL
    ) -> None:
        """The rows must be distinct. A float16 table takes the nearest values."""

    @abstractmethod
    def _zeros(self, columns: int, dtype: np.dtype[Any]) -> Array:
        """A new array of `num_rows` rows."""

    def fill_uniform(self, name: str, limit: float, key: int) -> None:
        """From U(-limit, limit). A value depends on its row and column in the whole table."""
        for run in row_runs(self.num_rows, 4 * self.width):
            self.write_rows(name, run, self.uniform_rows(run, limit, key))

    def uniform_rows(self, run: slice, limit: float, key: int) -> np.ndarray:
        """float32: what `fill_uniform` gives those rows."""
        rows = np.empty((run.stop - run.start, self.width), np.float32)
        fill_uniform(rows, run.start, self.columns.start, limit, key, self._threads)
        return rows

    def dtype_of(self, name: str) -> np.dtype[Any]:
        return self.dtype if name in self.spec.names else np.dtype(np.float32)

    def width_of(self, name: str) -> int:
        return len(self.blocks) if name.endswith(".adagrad") else self.width

    def view(self, name: str) -> "TableView":
        return TableView(self, name, range(self.width_of(name)))

    def own_columns(self, name: str) -> tuple[slice, "TableView"]:
        """A table's columns that this rank saves: their place in the whole, and a view."""
        first = self.own_blocks.start - self.blocks.start
        begin, end = self.bounds[first], self.bounds[first + len(self.own_blocks)]
        place = slice(self.columns.start + begin, self.columns.start + end)
        return place, TableView(self, name, range(begin, end))

    def views_by_block(self, *, own: bool = False) -> dict[str, "TableView"]:
        """Every array cut into blocks, under names that do not depend on the ranks.

        With `own`, only the blocks that this rank saves.
        """
        views = {}
        for table in self.tables:
            for index, (begin, end) in enumerate(pairwise(self.bounds)):
                if own and self.blocks[index] not in self.own_blocks:
                    continue
                name = block_name(table.name, self.blocks[index])
                views[name] = TableView(self, table.name, range(begin, end))
                for state in table.states:
                    columns = range(index, index + 1) if state == "adagrad" else range(begin, end)
                    views[f"{name}.{state}"] = TableView(self, f"{table.name}.{state}", columns)
        return views

    def load(self, tensor: Callable[[str], TensorFile]) -> None:
        """Reads each block that this rank trains from the file of its name."""
        for name, view in self.views_by_block().items():
            file = tensor(name)
            file.require_shape(view.shape)
            for run in runs_of(file):
                view.write(run, file.read(run))


@dataclass(frozen=True)
class TableView:
    """Some columns of a store's array, as Rows. Only the rows asked for reach the host."""

    store: TableStore[Any]
    name: str
    columns: range

    @property
    def shape(self) -> tuple[int, int]:
        return self.store.num_rows, len(self.columns)

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.store.dtype_of(self.name)

    def read(self, rows: slice | np.ndarray) -> np.ndarray:
        return self.store.read_rows(self.name, rows, slice(self.columns.start, self.columns.stop))

    def write(self, rows: slice | np.ndarray, values: np.ndarray) -> None:
        self.store.write_rows(self.name, rows, values, slice(self.columns.start, self.columns.stop))

"""One rank's columns of a table that is smoothed and whitened, on the host or on a GPU."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pgl_dist.distributed.column_split import ColumnSplit
from pgl_dist.storage.chunks import RowArray


@dataclass(frozen=True)
class RowMap:
    """Scales a whole row to length 1, and takes that to (row - shift) @ matrix."""

    shift: np.ndarray  # float32 [columns]
    matrix: np.ndarray | None = None  # float32 [columns, columns]
    parts: int = 1  # equal runs of columns, each of which gets the length 1
    to_unit: bool = False  # whether the result is scaled to length 1 too
    # float32 [nodes]. Before that, it replaces the last column, and the others get the length 1.
    last_column: np.ndarray | None = None


class Shard(ABC):
    """Products need whole columns, and whitening whole rows. For those, each rank takes its share
    of the rows from the others. Call each method on every rank."""

    split: ColumnSplit
    pieces: Sequence[tuple[slice, RowArray]]  # columns' place in the whole table, and their values

    @abstractmethod
    def load(self, sources: Sequence[RowArray]) -> None:
        """Takes the values of this rank's columns from `sources`, which stand side by side."""

    def renumber(self) -> None:  # noqa: B027
        """May make later products faster, now that linked nodes have like rows."""

    @abstractmethod
    def multiply(self, times: int, *, lazy: bool = False) -> None:
        """Multiplies each column by the matrix, `times` over.

        With `lazy`, the last product is by (matrix + I) / 2.
        """

    @abstractmethod
    def map_rows(self, row_map: RowMap) -> None: ...

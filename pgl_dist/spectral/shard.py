"""One rank's columns of a table that is smoothed over a graph, in the host's memory or a GPU's."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pgl_dist.spectral.whitening import Moments
from pgl_dist.storage.chunks import RowArray


@dataclass(frozen=True)
class RowMap:
    """Takes a whole row to (row - shift) @ matrix, and scales that to length 1."""

    shift: np.ndarray | None = None  # float32 [columns]
    matrix: np.ndarray | None = None  # float32 [columns, columns]
    # float32 [nodes]. It then replaces the last column, and the row is scaled to length 1 again.
    last_column: np.ndarray | None = None


class Shard(ABC):
    """A subclass is made from a square SparseMatrix, the rank's places and the whole width."""

    pieces: Sequence[tuple[slice, RowArray]]  # columns' place in the whole table, and their values

    def renumber(self) -> None:  # noqa: B027
        """May make later products faster, now that linked nodes have like rows."""

    @abstractmethod
    def multiply(self, times: int, *, lazy: bool = False) -> None:
        """Multiplies each column by the matrix, `times` over.

        With `lazy`, the last product is by (matrix + I) / 2.
        """

    @abstractmethod
    def map_rows(
        self, run: slice, whole: np.ndarray | None, row_map: RowMap, weights: np.ndarray | None
    ) -> Moments:
        """Maps a run of rows, and keeps this rank's columns of the result.

        `whole` holds those rows from all ranks, or is None if this rank has every column. The
        moments are of the mapped rows, by `weights` (float32 [nodes]), and zero without them.
        """

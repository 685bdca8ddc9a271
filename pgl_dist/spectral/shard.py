"""One rank's columns of a table that is smoothed and whitened, on the host or on a GPU."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pgl_dist.spectral.dense import serial_blas
from pgl_dist.storage.chunks import RowArray

# Of the strongest direction's variance. Weaker ones are mostly rounding, and are raised less.
_WEAKEST_VARIANCE = 1e-5


@dataclass(frozen=True)
class Moments:
    """Weighted sums over rows. Those of separate rows add up."""

    weight: float
    sums: np.ndarray  # float64 [columns]
    products: np.ndarray  # float64 [columns, columns]

    @classmethod
    def zero(cls, columns: int) -> "Moments":
        return cls(0.0, np.zeros(columns), np.zeros((columns, columns)))

    def __add__(self, other: "Moments") -> "Moments":
        return Moments(
            self.weight + other.weight, self.sums + other.sums, self.products + other.products
        )

    @property
    def mean(self) -> np.ndarray:
        return self.sums / (self.weight or 1)


def whitening_matrix(moments: Moments, power: float = 1.0) -> np.ndarray:
    """float32: the covariance to the power -`power` / 2, up to a factor.

    Power 1 whitens centred rows, and a lower one leaves the strong directions some of their lead.
    The matrix is symmetric, so it does not depend on how rounding turns the eigenvectors.
    """
    with serial_blas():
        variances, axes = np.linalg.eigh(moments.products - np.outer(moments.sums, moments.mean))
        relative = (variances / (variances[-1] or 1)).clip(min=0) + _WEAKEST_VARIANCE
        return np.asarray(axes * relative ** (-power / 2) @ axes.T, np.float32)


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

"""One rank's columns of a table that is smoothed and whitened, on the host or on a GPU."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pgl_dist.distributed.column_split import ColumnSplit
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
    parts: int = 1  # equal runs of columns, each of which is first scaled to length 1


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

    def map_rows(self, row_map: RowMap, weights: np.ndarray | None) -> Moments:
        """Returns the moments of all mapped rows by `weights` (float32 [nodes]), or zeros."""
        own, group = self._map_own_share(row_map, weights), self.split.group
        if group.size == 1 or weights is None:
            return own
        terms = np.concatenate([[own.weight], own.sums, own.products.ravel()])
        group.all_reduce(terms)
        weight, sums, products = np.split(terms, [1, 1 + len(own.sums)])
        return Moments(float(weight[0]), sums, products.reshape(own.products.shape))

    @abstractmethod
    def _map_own_share(self, row_map: RowMap, weights: np.ndarray | None) -> Moments:
        """The moments are of this rank's share of the rows."""

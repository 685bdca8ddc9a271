"""Whitening: the affine map that centres the columns, and makes them uncorrelated and equal."""

from dataclasses import dataclass

import numpy as np

from pgl_dist.spectral.dense import serial_blas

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

"""Whitening that goes only as far as the rows need, fitted to a sample of them."""

from dataclasses import dataclass

import numpy as np

from pgl_dist.spectral.dense import map_blocks, scale_to_unit, serial_blas

# Of the strongest direction's variance. Weaker ones are mostly rounding, and are raised less.
_WEAKEST_VARIANCE = 1e-5


@dataclass(frozen=True)
class Moments:
    """Weighted means over rows."""

    square_length: float  # of the rows as they were given
    mean: np.ndarray  # float32 [columns], of the rows at length 1
    covariance: np.ndarray  # float64 [columns, columns], of the same


def moments_of(rows: np.ndarray, weights: np.ndarray, threads: int) -> Moments:
    """`weights` is float32, and adds up to 1. It changes `rows`."""

    def of_block(block: slice) -> tuple[float, np.ndarray, np.ndarray]:
        own, roots = rows[block], np.sqrt(weights[block])
        lengths = scale_to_unit(own, roots)
        return weights[block] @ lengths**2, roots @ own, own.T @ own

    squares, sums, products = zip(*map_blocks(of_block, len(rows), threads), strict=True)
    mean = np.sum(sums, axis=0, dtype=np.float64)
    covariance = np.sum(products, axis=0, dtype=np.float64) - np.outer(mean, mean)
    return Moments(float(sum(squares)), np.asarray(mean, np.float32), covariance)


def whitening_matrix(covariance: np.ndarray, ceiling: float, spread: float) -> np.ndarray:
    """float32. It first levels off the variances along the principal axes, towards `ceiling` times
    their mean. It then takes them all to the highest power that leaves their logs a standard
    deviation of at most `spread`.

    Centred rows then have a mean square length of 1. The matrix is symmetric, so it does not depend
    on how rounding turns the axes.
    """
    with serial_blas():
        variances, axes = np.linalg.eigh(covariance)
        weakest = _WEAKEST_VARIANCE * max(variances[-1], _WEAKEST_VARIANCE)
        # A graph with fewer nodes than columns leaves some directions empty.
        filled = max(1, np.count_nonzero(variances > weakest))
        variances = variances.clip(min=0) + weakest
        wanted = 1 / (1 / variances + filled / (ceiling * variances.sum()))
        deviation = np.log(wanted).std()
        if deviation > spread:
            wanted **= spread / deviation
        return np.asarray(axes * np.sqrt(wanted / wanted.sum() / variances) @ axes.T, np.float32)

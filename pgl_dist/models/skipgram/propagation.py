"""ProNE's spectral propagation (Zhang et al., IJCAI 2019): a band-pass filter, then an SVD.

The filter treats each column alone, so each rank filters its own. It needs one more copy of those
columns, and a few strips.
"""

import math
from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from pgl_dist.graph.graph import Graph
from pgl_dist.models.skipgram.vectors import Vectors, unit_rows
from pgl_dist.spectral.dense import aligned_empty, gram, serial_blas, transform
from pgl_dist.spectral.means import both_ways, neighbor_means
from pgl_dist.spectral.sparse import SparseMatrix
from pgl_dist.storage.chunks import RowArray, row_runs, runs_of

MU, THETA = 0.2, 0.5  # the centre and the sharpness of the band, as in the paper
# The paper takes 10 Chebyshev terms. The sixth has the factor 2e-5, so they end before it.
TERMS = 5
# Smoothing erases what sets a node apart from its neighbours, which is the signal where linked
# nodes differ in kind. The SVD therefore sees the unfiltered row too, at this relative length.
OWN_SHARE = 0.3
_WEAKEST_DIRECTION = 1e-6  # of the strongest one's energy; below this, only rounding is left
_STRIP_COLUMNS = 32  # that are filtered at once, which bounds the temporaries


def propagate(vectors: Vectors, graph: Graph, threads: int) -> Vectors:
    """Call it on every rank."""
    graph = both_ways(graph)
    weights = graph.weights
    own_weight = weights.mean(dtype=np.float64) if weights is not None and weights.any() else 1
    means = neighbor_means(graph, float(own_weight))
    own = [(place, _filter(means, columns, threads)) for place, columns in vectors.own]
    filtered, runs = replace(vectors, own=own), list(row_runs(len(graph.ids), 8 * vectors.shape[1]))

    def both(run: slice) -> np.ndarray:
        return np.hstack([unit_rows(filtered.read(run)), OWN_SHARE * unit_rows(vectors.read(run))])

    projection = _projection(map(both, runs), vectors.shape[1], threads)
    for run in runs:
        rows = unit_rows(transform(both(run), projection, threads))
        for place, columns in own:
            columns[run] = rows[:, place]
    return Vectors(own, vectors.shape, vectors.group)


def _filter(means: SparseMatrix, source: RowArray, threads: int) -> np.ndarray:
    columns = np.empty(source.shape, np.float32)
    for run in runs_of(source):
        columns[run] = source[run]
    for begin in range(0, columns.shape[1], _STRIP_COLUMNS):
        part = columns[:, begin : begin + _STRIP_COLUMNS]
        strip = aligned_empty(*part.shape)
        strip[:] = part
        means.multiply(_band_pass(means, strip, threads), threads, out=part)
    return columns


def _band_pass(means: SparseMatrix, strip: np.ndarray, threads: int) -> np.ndarray:
    """(1 - g) x, for the mean P over neighbours and g = exp(-THETA ((1 - P - MU)^2 / 2 - 1))."""

    def shifted_laplacian(x: np.ndarray) -> np.ndarray:
        return means.multiply(x, threads, factor=-1, add=x, add_factor=1 - MU)

    def doubled_argument(x: np.ndarray) -> np.ndarray:
        return shifted_laplacian(shifted_laplacian(x)) - 2 * x

    before, term = strip, doubled_argument(strip) / 2
    passed = (1 - _bessel(0)) * strip + 2 * _bessel(1) * term
    for order in range(2, TERMS):
        before, term = term, doubled_argument(term) - before
        passed -= (-1) ** order * 2 * _bessel(order) * term
    return passed


def _bessel(order: int) -> float:
    """The modified Bessel function at THETA. Importing SciPy would outlast the filter."""
    terms = ((2 * k + order, math.factorial(k) * math.factorial(k + order)) for k in range(8))
    return sum((THETA / 2) ** power / divisor for power, divisor in terms)


def _projection(pieces: Iterable[np.ndarray], width: int, threads: int) -> np.ndarray:
    """[2 * width, width]: keeps the stronger half of the singular values, as their square roots."""
    products = sum((gram(rows, threads) for rows in pieces), np.zeros((2 * width, 2 * width)))
    with serial_blas():
        energies, directions = (part[..., width:] for part in np.linalg.eigh(products))
        scales = (energies / (energies.max() or 1)).clip(min=_WEAKEST_DIRECTION) ** -0.25
        # Singular vectors may flip or swap with rounding. Turning the result to lie nearest to the
        # filtered columns undoes that, so any number of ranks gives the same vectors.
        left, _, right = np.linalg.svd(directions[:width].T)
        return np.asarray((directions * scales) @ left @ right, np.float32)

"""ProNE's spectral propagation (Zhang et al., IJCAI 2019): a band-pass filter, then an SVD.

The filter treats each column alone, so each rank filters its own. It needs one more copy of those
columns, and a few strips.
"""

import math
from collections.abc import Iterable
from dataclasses import replace

import numpy as np
from threadpoolctl import threadpool_limits

from pgl_dist._native.propagation import STRIP_COLUMNS, Smoother
from pgl_dist.devices.host import simd_path
from pgl_dist.embedding.vectors import Vectors, unit_rows
from pgl_dist.graph.graph import Graph, build_graph
from pgl_dist.storage.chunks import RowArray, row_runs, runs_of

MU, THETA = 0.2, 0.5  # the centre and the sharpness of the band, as in the paper
# The paper takes 10 Chebyshev terms. The sixth has the factor 2e-5, so they end before it.
TERMS = 5
# Smoothing erases what sets a node apart from its neighbours, which is the signal where linked
# nodes differ in kind. The SVD therefore sees the unfiltered row too, at this relative length.
OWN_SHARE = 0.3
_WEAKEST_DIRECTION = 1e-6  # of the strongest one's energy; below this, only rounding is left


def propagate(vectors: Vectors, graph: Graph, threads: int) -> Vectors:
    """Call it on every rank."""
    smoother = _smoother(graph, threads)
    own = [(place, _filter(smoother, columns)) for place, columns in vectors.own]
    filtered, runs = replace(vectors, own=own), list(row_runs(len(graph.ids), 8 * vectors.shape[1]))

    def both(run: slice) -> np.ndarray:
        return np.hstack([unit_rows(filtered.read(run)), OWN_SHARE * unit_rows(vectors.read(run))])

    # BLAS keeps to one thread, so that the bytes do not depend on `threads`.
    with threadpool_limits(1, "blas"):
        projection = _projection(map(both, runs), vectors.shape[1])
        for run in runs:
            rows = unit_rows(both(run) @ projection)
            for place, columns in own:
                columns[run] = rows[:, place]
    return Vectors(own, vectors.shape, vectors.group)


def _smoother(graph: Graph, threads: int) -> Smoother:
    """Arcs count both ways, and each node is its own neighbour with the mean weight of an arc."""
    if graph.directed:
        sources = np.repeat(graph.nodes, graph.outdegree())
        graph = build_graph(graph.ids, sources, graph.neighbors, graph.weights)
    own_weight = 1.0
    if graph.weights is not None and graph.weights.any():
        own_weight = float(graph.weights.mean(dtype=np.float64))
    return Smoother(graph.offsets, graph.neighbors, graph.weights, own_weight, simd_path(), threads)


def _filter(smoother: Smoother, source: RowArray) -> np.ndarray:
    columns = np.empty(source.shape, np.float32)
    for run in runs_of(source):
        columns[run] = source[run]
    for begin in range(0, columns.shape[1], STRIP_COLUMNS):
        place = slice(begin, min(begin + STRIP_COLUMNS, columns.shape[1]))
        strip = np.zeros((len(columns), STRIP_COLUMNS), np.float32)
        strip[:, : place.stop - begin] = columns[:, place]
        columns[:, place] = _filter_strip(smoother, strip)[:, : place.stop - begin]
    return columns


def _filter_strip(smoother: Smoother, strip: np.ndarray) -> np.ndarray:
    """P (1 - g) x, for the mean P over neighbours and g = exp(-THETA ((1 - P - MU)^2 / 2 - 1))."""

    def doubled_argument(x: np.ndarray) -> np.ndarray:
        shifted = smoother.step(x, -1, x, 1 - MU)
        shifted = smoother.step(shifted, -1, shifted, 1 - MU)
        shifted -= 2 * x
        return shifted

    before, term = strip, doubled_argument(strip) / 2
    passed = (1 - _bessel(0)) * strip + 2 * _bessel(1) * term
    for order in range(2, TERMS):
        before, term = term, doubled_argument(term) - before
        passed -= (-1) ** order * 2 * _bessel(order) * term
    return smoother.step(passed, 1, passed, 0)


def _bessel(order: int) -> float:
    """The modified Bessel function at THETA. Importing SciPy would outlast the filter."""
    terms = ((2 * k + order, math.factorial(k) * math.factorial(k + order)) for k in range(8))
    return sum((THETA / 2) ** power / divisor for power, divisor in terms)


def _projection(pieces: Iterable[np.ndarray], width: int) -> np.ndarray:
    """[2 * width, width]: keeps the stronger half of the singular values, as their square roots."""
    gram = np.zeros((2 * width, 2 * width))
    for rows in pieces:
        gram += rows.T @ rows
    energies, directions = (part[..., width:] for part in np.linalg.eigh(gram))
    scales = (energies / (energies.max() or 1)).clip(min=_WEAKEST_DIRECTION) ** -0.25
    # Singular vectors may flip or swap with rounding. Turning the result to lie nearest to the
    # filtered columns undoes that, so any number of ranks gives the same vectors.
    left, _, right = np.linalg.svd(directions[:width].T)
    return np.asarray((directions * scales) @ left @ right, np.float32)

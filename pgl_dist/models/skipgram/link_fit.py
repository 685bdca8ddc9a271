"""A score of links that is fitted to smoothed vectors and a sample of the training arcs.

Smoothing leaves the broad directions strong. They tell classes apart, but drown the fine ones that
tell which nodes of a class are linked. And along some directions, linked nodes are opposites. So
the vectors are half whitened, and each direction counts by how an arc's ends correlate along it.
"""

import numpy as np

from pgl_dist._native.spectral import RowMapper
from pgl_dist.devices.host import simd_path
from pgl_dist.graph.graph import Graph
from pgl_dist.models.skipgram.smoothing import NARROWEST_WITH_POPULARITY, sampled_arcs, sampled_rows
from pgl_dist.ranking.scorers import DotScorer
from pgl_dist.spectral.dense import serial_blas
from pgl_dist.spectral.whitening import moments_of
from pgl_dist.storage.chunks import Rows

# Each variance is raised by _RIDGE * columns / nodes of their mean. A graph with few nodes would
# otherwise be whitened until no two of them were alike.
_RIDGE = 5
_WHITENING = 0.5  # full whitening raises the weakest directions, which are mostly noise
# Above about this correlation, directions count alike, or the broad ones would regain their lead.
# The ridge is added to it, since few nodes correlate by chance.
_CLEAR_CORRELATION = 0.3
# The factor of each end's log degree is the first, plus the second times the mean correlation.
_DEGREE_FACTORS = (0.035, 0.06)


def fitted_scorer(
    vectors: Rows, graph: Graph, log_outdegrees: np.ndarray, log_indegrees: np.ndarray
) -> DotScorer:
    width = vectors.shape[1]
    kept = width - (width >= NARROWEST_WITH_POPULARITY)  # the degrees have their own term
    sources, arcs = sampled_arcs(graph, 2 * sampled_rows(width))
    rows, places = np.unique([sources, graph.neighbors[arcs]], return_inverse=True)
    ends = np.array(vectors.read(rows)[:, :kept], np.float32)[places.ravel()]
    share, ridge = 1 / len(ends), _RIDGE * kept / len(rows)
    moments = moments_of(ends.copy(), np.full(len(ends), share, np.float32), 1)
    with serial_blas():
        # It whitens rows of length 1, and gives them that length again.
        whitening = _inverse_root(moments.covariance, ridge, _WHITENING)
        mapper = RowMapper(moments.mean, whitening, 1, True)
        mapper.apply([ends], None, simd_path())
        firsts, seconds = np.split(ends, 2)
        crossed = firsts.T @ seconds * share
        root = _inverse_root(ends.T @ ends * share, ridge)
        correlations, axes = np.linalg.eigh(root @ (crossed + crossed.T) @ root)
        strength = np.abs(correlations).mean()
        gains = np.tanh(correlations / (_CLEAR_CORRELATION + ridge))
        form = axes * (gains * strength / (np.abs(gains).mean() or 1)) @ axes.T
    least, more = _DEGREE_FACTORS
    degree_factor = np.float32(least + more * strength)

    def read_whitened(rows: np.ndarray) -> np.ndarray:
        """With one more column, through which a source's degree reaches its scores."""
        values = np.ones((len(rows), kept + 1), np.float32)
        whitened = values[:, :kept]
        whitened[:] = vectors.read(rows)[:, :kept]
        lacks_vector = ~whitened.any(axis=1)
        mapper.apply([whitened], None, simd_path())
        whitened[lacks_vector] = 0
        return values

    def read_sources(rows: np.ndarray) -> np.ndarray:
        values = read_whitened(rows)
        with serial_blas():
            values[:, :kept] = values[:, :kept] @ form
        values[:, kept] = degree_factor * log_outdegrees[rows]
        return values

    return DotScorer(read_sources, read_whitened, degree_factor * log_indegrees)


def _inverse_root(covariance: np.ndarray, ridge: float, power: float = 1) -> np.ndarray:
    """Of that `power` of it. It leaves the columns a mean variance of 1."""
    variances, axes = np.linalg.eigh(covariance)
    variances = variances.clip(min=0)
    gains = (variances + ridge * (variances.mean() or 1)) ** -power
    gains /= np.mean(gains * variances) or 1
    return np.asarray(axes * np.sqrt(gains) @ axes.T, np.float32)

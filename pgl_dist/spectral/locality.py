"""Renumbers a large graph's nodes so that linked ones lie near each other in memory.

A product reads the row of every neighbour. In a table of gigabytes each such read misses the caches
and the TLB, unless the last rows' neighbours were nearby. Rows that have been smoothed once already
tell which nodes belong together, so the order comes from clustering them.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from pgl_dist.spectral.dense import map_blocks, serial_blas
from pgl_dist.spectral.sparse import SparseMatrix

FEWEST_NODES = 1 << 20  # a smaller strip is mostly in the CPU's cache in any order
CLUSTER_NODES = 1 << 14  # whose rows fit one core's cache
_MOST_CLUSTERS = 256
_SAMPLED_ROWS, _SAMPLED_ARCS = 1 << 14, 1 << 16
_SPLIT_STEPS = 4
# Halvings of the usual distance between an arc's ends. With fewer, the copy costs what it saves.
_LEAST_GAIN = 1.5

ReadRows = Callable[[slice | np.ndarray], np.ndarray]


@dataclass(frozen=True)
class Renumbering:
    old_rows: np.ndarray  # int32 [nodes]: of each new row
    new_rows: np.ndarray  # int32 [nodes]: of each old row


def renumbering(matrix: SparseMatrix, read: ReadRows, threads: int) -> Renumbering | None:
    """None unless it brings linked nodes much nearer than they are."""
    nodes, random = matrix.columns, np.random.default_rng(0)
    if nodes < FEWEST_NODES or not len(matrix.indices):
        return None
    sample = read(np.sort(random.integers(nodes, size=_SAMPLED_ROWS)))
    with serial_blas():
        centres = np.array(_bisect(sample, min(nodes // CLUSTER_NODES, _MOST_CLUSTERS)))
    halved_squares = (centres**2).sum(axis=1) / 2

    def nearest(block: slice) -> np.ndarray:
        return np.asarray((read(block) @ centres.T - halved_squares).argmax(axis=1), np.uint16)

    clusters = np.concatenate(list(map_blocks(nearest, nodes, threads)))
    old_rows = np.argsort(clusters, kind="stable").astype(np.int32)
    new_rows = np.empty(nodes, np.int32)
    new_rows[old_rows] = np.arange(nodes, dtype=np.int32)
    arcs = np.sort(random.integers(len(matrix.indices), size=_SAMPLED_ARCS))
    ends = np.array([np.searchsorted(matrix.offsets, arcs, "right") - 1, matrix.indices[arcs]])
    gain = _log_distance(ends) - _log_distance(new_rows[ends])
    return Renumbering(old_rows, new_rows) if gain >= _LEAST_GAIN else None


def _bisect(rows: np.ndarray, clusters: int) -> list[np.ndarray]:
    """The centres of repeated 2-means. Like ones follow each other, as the leaves of a tree do."""
    centre = rows.mean(axis=0)
    if clusters < 2:
        return [centre]
    centred = rows - centre
    side = centred @ centred[0] > 0
    for _ in range(_SPLIT_STEPS):
        if side.all() or not side.any():
            break
        first, second = centred[side].mean(axis=0), centred[~side].mean(axis=0)
        side = centred @ (first - second) > (first @ first - second @ second) / 2
    if side.all() or not side.any():
        return [centre]
    share = min(max(round(clusters * side.mean()), 1), clusters - 1)
    return _bisect(rows[side], share) + _bisect(rows[~side], clusters - share)


def _log_distance(ends: np.ndarray) -> float:
    return float(np.log2(np.abs(ends[0] - ends[1]).clip(min=CLUSTER_NODES)).mean())

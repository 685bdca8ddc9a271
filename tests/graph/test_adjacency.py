"""The kernel that sorts edges into rows, against NumPy."""

from pathlib import Path

import numpy as np
import pytest

from pgl_dist.devices.host import using_threads
from pgl_dist.graph import adjacency
from pgl_dist.storage.spool import spilling_to

EDGES = 200_000  # enough for several threads to deal them


def numpy_csr(sources, targets, weights, nodes, directed):
    is_back = np.zeros(len(sources), bool)
    values = np.ones(len(sources)) if weights is None else weights.astype(np.float64)
    if not directed:
        back = sources != targets
        sources, targets = np.r_[sources, targets[back]], np.r_[targets, sources[back]]
        values, is_back = np.r_[values, values[back]], np.r_[is_back, back[back]]
    arcs, places = np.unique(sources.astype(np.int64) * nodes + targets, return_inverse=True)
    rows, neighbors = np.divmod(arcs, nodes)
    sums = [np.bincount(places, values * side) for side in (is_back, ~is_back)]
    merged = None if weights is None else np.maximum(*sums).astype(np.float32)
    offsets = np.r_[0, np.cumsum(np.bincount(rows, minlength=nodes))]
    return offsets, neighbors, merged, np.count_nonzero(rows == neighbors)


def ends_of(shape, nodes):
    random = np.random.default_rng(0)
    ends = random.integers(nodes, size=(2, EDGES), dtype=np.int32)
    if shape == "hub":
        ends[0, random.random(EDGES) < 0.6] = nodes // 3
    elif shape == "crowded":
        ends = nodes - 1 - ends % 300
    elif shape == "sorted":
        ends[0].sort()
    ends[1, ::1000] = ends[0, ::1000]
    ends[:, -500:] = ends[::-1, :500]
    return ends


@pytest.mark.parametrize(("weighted", "directed"), [(False, False), (True, False), (True, True)])
@pytest.mark.parametrize(
    ("shape", "nodes"),
    # The last has so many nodes that an arc's key needs more than 32 bits.
    [("even", 1), ("even", 3000), ("sorted", 70_001), ("crowded", 70_001), ("hub", 5_000_000)],
)
def test_rows_equal_numpys_on_any_threads_and_in_any_runs(
    shape, nodes, weighted, directed, monkeypatch
):
    # Eighths add up exactly, in any order.
    weights = np.random.default_rng(1).integers(40, size=EDGES).astype(np.float32) / 8
    given = (*ends_of(shape, nodes), weights if weighted else None, nodes, directed)
    expected = numpy_csr(*given)
    for threads, run_bytes in [(1, 1 << 30), (5, 1 << 30), (3, 300_000)]:
        monkeypatch.setattr(adjacency, "SHARE_OF_MEMORY", run_bytes / adjacency.host_memory())
        with using_threads(threads), spilling_to(Path()):
            np.testing.assert_equal(adjacency.build_csr(*given), expected)


def test_a_sum_of_weights_does_not_depend_on_the_order_of_the_edges():
    # The small ones tip the rounding to float32, but only if they are added first.
    weights = np.array([2.0**60, 2.0**36, *[64] * 8], np.float32)
    sources, targets = np.zeros(10, np.int32), np.ones(10, np.int32)
    for order in (weights, weights[::-1].copy()):
        _, _, merged, _ = adjacency.build_csr(sources, targets, order, 2, True)
        assert merged.tolist() == [2.0**60 + 2.0**37]


@pytest.mark.parametrize("nodes", [0, 3])
def test_a_graph_may_have_no_edges(nodes):
    none = np.empty(0, np.int32)
    offsets, neighbors, _, loops = adjacency.build_csr(none, none, None, nodes, False)
    assert (offsets.tolist(), len(neighbors), loops) == ([0] * (nodes + 1), 0, 0)

from collections import Counter

import numpy as np
import pytest

from pgl_dist._native.sampling import Distribution, HeldDistribution, Walker
from tests.support.graphs import graph_of

WALKS, MOST_PASSES = 20_000, 3


def plain_walk(graph, rows, start, length, random):
    """The walk of csrc/sampling/held_steps.h. `rows` is by node, and -1 outside the hand."""
    walk, at, passes = [rows[start]], start, 0
    while len(walk) < length and passes <= MOST_PASSES:
        arcs = slice(graph.offsets[at], graph.offsets[at + 1])
        neighbors = graph.neighbors[arcs]
        if not len(neighbors):
            break
        ends = np.cumsum(graph.weights[arcs] if graph.weighted else np.ones(len(neighbors)))
        for _ in range(max(1, len(neighbors) // 2)):
            at = neighbors[np.searchsorted(ends, random.random() * ends[-1])]
            if rows[at] >= 0 and rows[at] not in walk[-2:]:
                break
        passes = 0 if rows[at] >= 0 else passes + 1
        if rows[at] >= 0:
            walk.append(rows[at])
    return (*walk, *[-1] * (length - len(walk)))


@pytest.mark.parametrize(("weighted", "directed"), [(False, False), (True, True)])
def test_walks_have_the_distribution_of_their_plain_twin(weighted, directed):
    random = np.random.default_rng(0)
    edges = np.column_stack([random.integers(12, size=(45, 2)), random.integers(1, 6, size=45)])
    graph = graph_of(edges[edges[:, 0] != 5, : 2 + weighted], nodes=12, directed=directed)
    slots = np.int32([1, -1, -1, 0, -1, -1])  # of chunks of two nodes
    rows = np.where(slots.repeat(2) < 0, -1, 2 * slots.repeat(2) + np.arange(12) % 2)
    walks = [
        Walker(graph.offsets, graph.neighbors, graph.weights, threads).walk_in_hand(
            np.zeros(WALKS, np.int32), np.arange(WALKS), 4, 7, slots, 1, MOST_PASSES
        )
        for threads in (1, 3)
    ]
    assert np.array_equal(*walks)
    ours = Counter(map(tuple, walks[0].tolist()))
    expected = Counter(plain_walk(graph, rows, 0, 4, random) for _ in range(WALKS))
    assert len(expected) > 10
    assert (ours - expected).total() < 0.04 * WALKS


def test_negatives_are_the_hands_rows_by_their_weights():
    weights = np.float32([[1, 2], [50, 50], [0, 3], [4, 10]])
    chunks = np.int32([3, 0, 2])
    by_slot = Distribution.weighted(weights.sum(axis=1)[chunks])
    drawn = HeldDistribution(weights, 1, 1).draw(by_slot, chunks, np.arange(WALKS), 5, 1)
    shares = np.bincount(drawn.ravel()) / drawn.size
    np.testing.assert_allclose(shares, np.array([4, 10, 1, 2, 0, 3]) / 20, atol=0.01)


def test_malformed_hands_are_refused():
    graph = graph_of([(0, 1), (1, 2), (2, 3)])
    walker, items = Walker(graph.offsets, graph.neighbors, None, 1), np.arange(1)
    with pytest.raises(ValueError, match="must be held"):
        walker.walk_in_hand(np.int32([2]), items, 3, 0, np.int32([0, -1]), 1, 1)
    with pytest.raises(ValueError, match="cover every node"):
        walker.walk_in_hand(np.int32([0]), items, 3, 0, np.int32([0]), 1, 1)
    with pytest.raises(IndexError):
        by_slot = Distribution.weighted(np.float32([1]))
        HeldDistribution(np.float32([[1, 1]]), 1, 1).draw(by_slot, np.int32([1]), items, 1, 0)

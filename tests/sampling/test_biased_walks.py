import numpy as np
import pytest

from pgl_dist._native.sampling import BiasedWalker
from tests.support.graphs import assert_drawn_from, graph_of

# A hub, triangles, a loop, a leaf, an edge of no weight and, when directed, a sink.
EDGES = [
    *[(0, 1, 3), (0, 2, 1), (0, 3, 0.5), (0, 4, 2), (0, 5, 1), (0, 6, 1), (1, 2, 2), (2, 3, 1)],
    *[(3, 4, 0), (1, 1, 1), (4, 5, 4), (2, 0, 2), (3, 1, 1), (5, 0, 1), (4, 0, 1)],
]


def walks(graph, starts, length, p, q, threads=1, key=1):
    walker = BiasedWalker(graph.offsets, graph.neighbors, graph.weights, p, q, threads)
    return walker.walk(np.array(starts, np.int32), np.arange(len(starts)), length, key)


def dense(graph):
    """The weights, and whether there is an arc."""
    weights, linked = np.zeros((2, graph.num_nodes, graph.num_nodes))
    arcs = np.repeat(graph.nodes, graph.outdegree()), graph.neighbors
    weights[arcs], linked[arcs] = graph.weights if graph.weighted else 1, 1
    return weights, linked > 0


@pytest.mark.parametrize("directed", [False, True])
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(("p", "q"), [(0.25, 0.25), (0.1, 2), (4, 0.5), (50, 50), (1, 0.02)])
def test_steps_follow_the_papers_distribution(p, q, weighted, directed):
    graph = graph_of([edge[: 2 + weighted] for edge in EDGES], directed=directed)
    weights, linked = dense(graph)
    steps = walks(graph, np.repeat(graph.nodes, 30_000), 4, p, q)
    assert_drawn_from(steps[steps[:, 0] == 0, 1], weights[0])
    triples = np.concatenate([steps[:, :3], steps[:, 1:]])
    for last, at in np.argwhere(weights > 0):
        bias = np.where(graph.nodes == last, 1 / p, np.where(linked[last], 1, 1 / q))
        drawn = triples[(triples[:, 0] == last) & (triples[:, 1] == at), 2]
        assert len(drawn)
        if weights[at].any():
            assert_drawn_from(drawn, weights[at] * bias)
        else:
            assert (drawn == -1).all()


def test_the_rare_far_node_is_drawn_by_weight_when_every_trial_fails():
    edges = [(0, 1, 1), (1, 2, 1e6), (0, 2, 1e-9), (1, 3, 1), (1, 4, 3)]
    steps = walks(graph_of(edges), [0] * 20_000, 3, p=1e-6, q=1e-6)
    assert_drawn_from(steps[:, 2], [1, 0, 1, 1, 3])


@pytest.mark.parametrize(("p", "q"), [(0.25, 4), (4, 0.25), (1e9, 1e9)])
def test_a_huge_star_needs_no_table(p, q):
    star = graph_of([(0, leaf) for leaf in range(1, 100_001)])
    steps = walks(star, star.nodes[1:], 9, p, q)
    assert (steps[:, 1::2] == 0).all()
    assert (steps[:, ::2] > 0).all()
    assert (steps[:, 2] == steps[:, 0]).mean() < 0.001


def test_walks_follow_the_key_and_not_the_threads():
    graph, starts = graph_of(EDGES), np.arange(700) % 7
    one = walks(graph, starts, 9, 0.5, 2)
    assert np.array_equal(one, walks(graph, starts, 9, 0.5, 2, threads=4))
    assert not np.array_equal(one, walks(graph, starts, 9, 0.5, 2, key=2))


def test_the_kernel_refuses_bad_input():
    with pytest.raises(IndexError):
        walks(graph_of(EDGES), [7], 3, 1, 2)
    for p in (0, -1, np.nan, np.inf):
        with pytest.raises(ValueError, match="p and q"):
            walks(graph_of(EDGES), [0], 3, p, 1)

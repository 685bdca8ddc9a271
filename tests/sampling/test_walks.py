import numpy as np
import pytest

from pgl_dist import generate_graph
from pgl_dist._native.sampling import Distribution, Walker
from pgl_dist.sampling.ahead import ahead
from pgl_dist.sampling.negatives import NegativeSampler
from tests.support.graphs import assert_drawn_from, graph_of


def walks(graph, starts, length, threads=1, key=1):
    walker = Walker(graph.offsets, graph.neighbors, graph.weights, threads)
    return walker.walk(np.array(starts, np.int32), np.arange(len(starts)), length, key)


@pytest.mark.parametrize("weights", [None, [9, 1, 0, 0.25, 5]])
def test_steps_follow_the_weights(weights):
    edges = [(0, leaf + 1, *([weights[leaf]] if weights else [])) for leaf in range(5)]
    steps = walks(graph_of(edges), [0] * 20_000, 4)
    assert_drawn_from(steps[:, [1, 3]], [0, *(weights or [1] * 5)])
    assert (steps[:, 2] == 0).all()


def test_a_walk_ends_at_a_sink():
    graph = graph_of([(1, 2), (2, 3), (0, 4)], directed=True)
    assert walks(graph, [1, 0, 3], 4).tolist() == [[1, 2, 3, -1], [0, 4, -1, -1], [3, -1, -1, -1]]


def test_a_node_whose_edges_weigh_nothing_is_a_sink():
    assert walks(graph_of([(0, 1, 0), (1, 2, 1)]), [0, 1], 2).tolist() == [[0, -1], [1, 2]]


def test_walks_follow_the_key_and_not_the_threads():
    graph = generate_graph(nodes=300)
    assert np.array_equal(walks(graph, graph.nodes, 9), walks(graph, graph.nodes, 9, threads=4))
    assert not np.array_equal(walks(graph, graph.nodes, 9), walks(graph, graph.nodes, 9, key=2))


@pytest.mark.parametrize(
    ("kind", "weights"),
    [
        ("average", [1, 1, 1, 1, 1]),
        ("outdegree", np.array([3, 2, 2, 1, 0]) ** 0.75),
        ("inbatch", [1, 3, 0, 1, 0]),
    ],
)
def test_negatives_follow_their_distribution(kind, weights):
    sampler = NegativeSampler(graph_of([(0, 1), (0, 2), (0, 3), (1, 2)], nodes=5), kind)
    batch = np.array([[1, 0, 1], [3, 1, -1]], np.int32)
    assert_drawn_from(sampler.draw(batch, np.arange(2000), 10, 7), weights)


def test_inbatch_negatives_stay_inside_their_batch():
    sampler = NegativeSampler(graph_of([(0, 5)]), "inbatch")
    drawn = sampler.draw_batches(np.arange(6, dtype=np.int32)[:, None], np.arange(6), 20, 1, 2)
    assert (drawn // 2 == np.arange(6)[:, None] // 2).all()


def test_kernels_refuse_bad_input():
    with pytest.raises(IndexError):
        walks(graph_of([(0, 1)]), [2], 3)
    with pytest.raises(ValueError, match="length"):
        walks(graph_of([(0, 1)]), [0], 0)
    for weights in ([], [0, 0], [1, -1], [1, np.nan]):
        with pytest.raises(ValueError, match=r"weights|outcomes"):
            Distribution.weighted(np.array(weights, np.float32))


def test_sampling_ahead_is_bounded_and_passes_errors_on():
    made = []

    def items():
        for item in range(100):
            made.append(item)
            yield 1 / (50 - item)

    stream = ahead(items(), depth=2)
    next(stream)
    stream.close()
    assert len(made) <= 3
    with pytest.raises(ZeroDivisionError):
        list(ahead(items()))

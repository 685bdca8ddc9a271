import numpy as np
import pytest
from scipy.special import iv

from pgl_dist.distributed.group import Group
from pgl_dist.models.skipgram.propagation import propagate
from pgl_dist.models.skipgram.vectors import Vectors
from tests.support.graphs import graph_of


def random_graph(weighted, directed=False, scale=1):
    """With loops and, as rows 60 to 62, lone nodes."""
    random = np.random.default_rng(0)
    edges = np.column_stack(
        [random.integers(60, size=(200, 2)), random.integers(5, size=200) * scale]
    )
    return graph_of(edges[:, : 2 + weighted], nodes=63, directed=directed)


def mean_matrix(graph, own_weight):
    matrix = np.zeros((graph.num_nodes,) * 2)
    arcs = np.repeat(graph.nodes, graph.outdegree()), graph.neighbors
    matrix[arcs] = graph.weights if graph.weighted else 1
    matrix += own_weight * np.eye(len(matrix))
    return matrix / matrix.sum(axis=1, keepdims=True)


def unit(rows):
    return rows / np.linalg.norm(rows, axis=1, keepdims=True)


def propagated(graph, values, threads=1):
    whole = Vectors([(slice(0, values.shape[1]), values)], values.shape, Group("cpu"))
    return propagate(whole, graph, threads).read(slice(None))


@pytest.mark.parametrize("weighted", [False, True])
def test_propagation_is_the_ten_term_filter_and_an_svd(weighted):
    graph = random_graph(weighted)
    values = np.random.default_rng(1).standard_normal((63, 40), np.float32)
    mean, eye = mean_matrix(graph, graph.weights.mean() if weighted else 1), np.eye(63)
    argument = np.linalg.matrix_power(eye - mean - 0.2 * eye, 2) / 2 - eye
    terms = [eye, argument]
    while len(terms) < 10:
        terms.append(2 * argument @ terms[-1] - terms[-2])
    band = sum((2 - (i == 0)) * (-1) ** i * iv(i, 0.5) * term for i, term in enumerate(terms))
    both = np.hstack([unit(mean @ (eye - band) @ values), 0.3 * unit(values)])
    left, singular, _ = np.linalg.svd(both, full_matrices=False)
    expected, result = unit((left * singular**0.5)[:, :40]), propagated(graph, values)
    np.testing.assert_allclose(result @ result.T, expected @ expected.T, atol=2e-3)


def test_threads_direction_and_the_scale_of_weights_do_not_matter():
    values = np.random.default_rng(1).standard_normal((63, 8), np.float32)
    expected = propagated(random_graph(True), values)
    assert propagated(random_graph(True), values, threads=3).tobytes() == expected.tobytes()
    np.testing.assert_allclose(
        propagated(random_graph(True, scale=1000), values), expected, atol=1e-4
    )
    one_way, both_ways = random_graph(False, directed=True), random_graph(False)
    assert np.array_equal(propagated(one_way, values), propagated(both_ways, values))


@pytest.mark.parametrize("value", [0, 1])
def test_vectors_of_low_rank_stay_finite(value):
    assert np.isfinite(propagated(random_graph(False), np.full((63, 128), value, np.float32))).all()

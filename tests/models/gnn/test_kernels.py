"""Each vector path against NumPy, at widths that are and are not whole vectors."""

import numpy as np
import pytest
from scipy.sparse import csr_matrix
from scipy.special import log_softmax

from pgl_dist._native.gnn import Adjacency, Kernels
from tests.support.simd import SIMD_PATHS

each_path = pytest.mark.parametrize("path", SIMD_PATHS)
# For comparisons with the portable path. test_model.py holds the widest path to NumPy.
each_vector_path = pytest.mark.parametrize("path", SIMD_PATHS[:-1])
WIDTHS = (1, 3, 7, 16, 47, 65, 128, 131, 300)


@pytest.fixture(autouse=True)
def _own_generator():
    """Each test draws the same numbers, whichever tests ran before it."""
    global RANDOM
    RANDOM = np.random.default_rng(0)


def floats(*shape):
    return RANDOM.standard_normal(shape, np.float32)


def close(actual, expected):
    np.testing.assert_allclose(actual, expected, rtol=1e-4, atol=5e-4)


def random_arcs(destinations=150, sources=200):
    dense = abs(floats(destinations, sources)) * (RANDOM.random((destinations, sources)) < 0.05)
    dense[3] = 0
    matrix = csr_matrix(dense)
    return Adjacency(matrix.indptr.astype(np.int64), matrix.indices, matrix.data, sources), dense


@each_path
@pytest.mark.parametrize("width", WIDTHS)
def test_sums_and_maxima(path, width):
    kernels, (arcs, dense) = Kernels(path, 2), random_arcs()
    table, rows = floats(500, width), RANDOM.integers(500, size=200, dtype=np.int32)
    source, destination, own, addend = floats(200), floats(150), floats(150), floats(100, width)
    out, x = floats(150, 2 * width), table[rows]
    kernels.sum(arcs, table, rows, source, destination, own, addend, out[:, :width], out[:, width:])
    expected = destination[:, None] * (dense * source @ x) + own[:, None] * x[:150]
    expected[:100] += addend
    close(out, np.hstack([x[:150], expected]))

    gradient, back, top = floats(150, width), floats(200, width), floats(150, width)
    kernels.sum(arcs.reversed(False)[0], gradient, None, None, None, None, None, None, back)
    close(back, dense.T @ gradient)

    winners = kernels.maximum(arcs, x, top)
    terms = np.where(dense[:, :, None] > 0, dense[:, :, None] * x, -np.inf)
    close(top, np.nan_to_num(terms.max(1), neginf=0))
    kernels.maximum_back(arcs, winners, gradient, back)
    close(back, (dense[:, :, None] * (terms == top[:, None]) * gradient[:, None]).sum(0))


@each_path
@pytest.mark.parametrize("width", WIDTHS)
def test_products(path, width):
    kernels, a, b = Kernels(path, 2), floats(1301, 37), floats(37, width)
    addend, bias, out = floats(1301, width), floats(width), floats(1301, width)
    kernels.product(a, b, False, addend, bias, True, None, out)
    close(out, (a @ b + addend + bias).clip(0))
    kernels.product(addend, b, True, None, None, False, None, back := floats(1301, 37))
    close(back, addend @ b.T)
    kernels.outer_sum(a, addend, total := floats(37, width))
    close(total, a.T @ addend)
    Kernels(path, 1).outer_sum(a, addend, alone := floats(37, width))
    assert np.array_equal(total, alone)
    kernels.gate(addend, out, 2.0, gated := floats(1301, width), sums := floats(1, width))
    close(gated, 2 * addend * (out > 0))
    close(sums[0], gated.sum(0))


@each_path
@pytest.mark.parametrize("width", WIDTHS)
def test_cross_entropy_and_layer_norm(path, width):
    kernels, x, out = Kernels(path, 2), 3 * floats(1100, width), floats(1100, width)
    labels = RANDOM.integers(-1, width, size=1100, dtype=np.int32)
    wanted, logs = labels[:, None] == np.arange(width), log_softmax(x, axis=1)
    totals = kernels.cross_entropy(x, labels, 0.5, out)
    close(totals, [-logs[wanted].sum(), (x.argmax(1) == labels).sum()])
    close(out, 0.5 * (np.exp(logs) - wanted) * (labels >= 0)[:, None])
    kernels.normalize(x, gain := floats(width), floats(1100, width), floats(1100), out)
    close(out, (x - x.mean(1, keepdims=True)) / np.sqrt(x.var(1, keepdims=True) + 1e-5) * gain)


@each_vector_path
@pytest.mark.parametrize(("heads", "width"), [(1, 40), (8, 8), (19, 3)])
def test_attention_is_that_of_the_portable_path(path, heads, width):
    arcs, dense = random_arcs()
    values, scores, gradient = (
        floats(200, heads * width),
        floats(200, 2 * heads),
        floats(150, heads * width),
    )
    results = []
    for kernels in (Kernels(path, 2), Kernels("portable", 1)):
        dropout = (0.3, 5, np.arange(200, dtype=np.int32))
        job = (arcs, values, scores, floats(np.count_nonzero(dense), heads), dropout)
        results.append([floats(*like.shape) for like in (gradient, values, scores)])
        kernels.attend(*job, results[-1][0])
        kernels.attend_back(*job, *arcs.reversed(True), gradient, *results[-1][1:])
    for actual, expected in zip(*results, strict=True):
        close(actual, expected)


@each_path
def test_dropout_is_keyed_by_node_and_column(path):
    def kept(path, nodes, key=1):
        ones = np.ones((len(nodes), 50), np.float32)
        Kernels(path, 2).activate(ones, None, False, (0.25, key, nodes), out := floats(*ones.shape))
        return out > 0

    nodes = np.arange(4000, dtype=np.int32)
    mask = kept(path, nodes)
    assert np.array_equal(mask[::-3], kept(path, nodes[::-3]))
    assert path == "portable" or np.array_equal(mask, kept("portable", nodes))
    assert abs(mask.mean(0) - 0.75).max() < 0.03
    both = np.hstack([mask, kept(path, nodes, key=2)])
    assert abs(np.corrcoef(both.T) - np.eye(100)).max() < 0.08


def test_malformed_arrays_raise():
    kernels, (arcs, _) = Kernels("portable", 1), random_arcs()
    x, out, nothing = floats(200, 4), floats(150, 4), (None,) * 5
    frozen = floats(150, 4)
    frozen.flags.writeable = False
    offsets, ints = np.array([0, 2]), lambda *values: np.array(values, np.int32)
    calls = [
        lambda: Adjacency(offsets, ints(0, 5), None, 5),
        lambda: Adjacency(offsets, ints(0), None, 5),
        lambda: Adjacency(offsets[:0], ints(), None, 5),
        lambda: Adjacency(np.array([0, 3, 2]), ints(0, 1), None, 5),
        lambda: arcs.restricted(ints(0), 1.0),
        lambda: kernels.sum(arcs, x[:199], None, *nothing, out),
        lambda: kernels.sum(arcs, x.astype(np.float64), None, *nothing, out),
        lambda: kernels.sum(arcs, np.asfortranarray(x), None, *nothing, out),
        lambda: kernels.sum(arcs, x, np.full(200, 200, np.int32), *nothing, out),
        lambda: kernels.sum(arcs, x, None, *nothing, frozen),
        lambda: kernels.maximum_back(arcs, np.full((150, 4), 99, np.int32), out, x),
        lambda: kernels.product(x, floats(5, 4), False, None, None, False, None, x),
        lambda: kernels.activate(x, None, False, (0.5, 0, ints(1)), x),
        lambda: kernels.cross_entropy(x, np.full(200, 4, np.int32), 1.0, x),
        lambda: kernels.attend(arcs, x, x, floats(3, 2), None, out),
    ]
    for call in calls:
        with pytest.raises((ValueError, IndexError)):
            call()

from dataclasses import replace

import numpy as np
import pytest

from pgl_dist.config.keys import check_keys
from pgl_dist.devices.paddle_import import import_paddle
from pgl_dist.errors import UserError
from pgl_dist.models.gnn.blocks import TensorBlock
from pgl_dist.models.gnn.keys import GnnKeys
from pgl_dist.models.gnn.neighbor_sum import aggregate_inputs
from pgl_dist.models.gnn.ops.interface import Dropout
from pgl_dist.models.gnn.ops.native import NativeOps
from pgl_dist.models.gnn.ops.stock import PaddleOps
from pgl_dist.models.gnn.sparse_rows import SparseRows
from pgl_dist.sampling.blocks import Block, whole_graph_block
from tests.models.gnn.reference_model import awkward_graph, make_model, reference_logits

MODELS = [
    {"model": "gcn"},
    {"model": "gcn", "skip_connection": True, "norm": "layer"},
    {"model": "sage"},
    {"model": "sage", "norm": "batch", "num_layers": 3, "num_linear": 1},
    {"model": "sage", "aggregator": "gcn"},
    {"model": "sage", "aggregator": "pool"},
    {"model": "gat"},
    {"model": "gat", "heads": 3, "norm": "layer"},
    {"model": "gcn", "residual": True, "num_layers": 4, "num_linear": 2, "weight_unit": 0.4},
    {"model": "gat", "heads": 2, "residual": True, "weight_unit": 3.0},
]
each_model = pytest.mark.parametrize("keys", MODELS, ids=lambda k: "-".join(map(str, k.values())))


def run(model, x, blocks, labels):
    """The logits, and the gradient of each weight."""
    model.clear_gradients()
    logits = model.in_training(blocks, x, 0)
    model.ops.cross_entropy(logits, labels, 1 / max(len(labels), 1))[0].backward()
    named = model.net.named_parameters()
    return model.ops.array(logits), {name: weight.grad.numpy() for name, weight in named}


def inputs(rows, columns=5, classes=4):
    random = np.random.default_rng(2)
    x = random.standard_normal((rows, columns), np.float32)
    return x, random.integers(classes, size=rows, dtype=np.int32)


def first_destinations(block, count):
    arcs = slice(block.offsets[count])
    return replace(
        block,
        offsets=block.offsets[: count + 1],
        sources=block.sources[arcs],
        weights=None if block.weights is None else block.weights[arcs],
        in_degree=block.in_degree[:count],
    )


@pytest.mark.older_stack
@each_model
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("ops", [NativeOps(2), PaddleOps()], ids=lambda ops: ops.engine)
def test_logits_and_gradients_match_dense_arithmetic_and_finite_differences(keys, weighted, ops):
    graph = awkward_graph(weighted=weighted)
    x, labels = inputs(graph.num_nodes)
    model = make_model(ops, 5, 4, **keys)
    logits, gradients = run(model, x, [whole_graph_block(graph)] * 2, labels)
    weights = {name: w.numpy().astype(np.float64) for name, w in model.net.named_parameters()}
    np.testing.assert_allclose(logits, reference_logits(model.config, weights, graph, x), atol=2e-5)

    def loss(name, change):
        out = reference_logits(model.config, {**weights, name: weights[name] + change}, graph, x)
        return np.mean(np.log(np.exp(out).sum(1)) - out[graph.nodes, labels])

    for name, gradient in gradients.items():
        direction = np.random.default_rng(3).standard_normal(gradient.shape)
        slope = (loss(name, 1e-6 * direction) - loss(name, -1e-6 * direction)) / 2e-6
        assert (gradient * direction).sum() == pytest.approx(slope, abs=2e-5), name


@each_model
def test_native_equals_paddle_geometric_on_a_sampled_block(keys):
    whole = whole_graph_block(awkward_graph())
    scale = np.linspace(1, 3, 9, dtype=np.float32)
    blocks = [whole, replace(first_destinations(whole, 9), scale=scale)]
    x, labels = inputs(whole.num_sources, columns=19)
    native, stock = (
        run(make_model(ops, 19, 4, **keys), x, blocks, labels[:9])
        for ops in (NativeOps(1), PaddleOps())
    )
    np.testing.assert_allclose(native[0], stock[0], atol=2e-5)
    for name, gradient in native[1].items():
        np.testing.assert_allclose(gradient, stock[1][name], atol=2e-5, err_msg=name)


@pytest.mark.older_stack
@each_model
def test_sparse_features_give_what_dense_ones_do(keys):
    whole = whole_graph_block(awkward_graph())
    x, labels = inputs(whole.num_sources, columns=40)
    x[x < 1] = 0
    model, blocks = make_model(NativeOps(1), 40, 4, **keys), [whole, whole]
    dense, sparse = (run(model, each, blocks, labels) for each in (x, SparseRows.of(x, whole.rows)))
    np.testing.assert_allclose(sparse[0], dense[0], atol=2e-5)
    for name, gradient in sparse[1].items():
        np.testing.assert_allclose(gradient, dense[1][name], atol=2e-5, err_msg=name)


@pytest.mark.older_stack
@each_model
def test_plain_tensors_give_what_the_kernels_do(keys):
    whole = whole_graph_block(awkward_graph())
    blocks, x = [whole, first_destinations(whole, 9)], inputs(whole.num_sources)[0]
    model, tensor = make_model(NativeOps(1), 5, 4, **keys), import_paddle().to_tensor

    def as_tensors(block):
        ends = block.sources, np.repeat(range(block.num_destinations), np.diff(block.offsets))
        floats = block.weights, block.in_degree, block.out_degree
        return TensorBlock(*(tensor(end, "int64") for end in ends), *map(tensor, floats))

    plain = model.on_tensors([as_tensors(block) for block in blocks], tensor(x))
    np.testing.assert_allclose(plain.numpy(), model.outputs(blocks, x).final.numpy(), atol=2e-5)


def test_sparse_dropout_is_keyed_by_node_and_column():
    ones, nodes = np.ones((2000, 5), np.float32), np.arange(2000)

    def dropped(rows, key):
        sparse = SparseRows.of(ones[rows], nodes[rows]).dropped(Dropout(0.2, key, nodes))
        return sparse.arcs.weights.reshape(-1, 5)

    values = dropped(nodes, 1)
    assert np.array_equal(values[::3], dropped(nodes[::3], 1))
    assert not np.array_equal(values, dropped(nodes, 2))
    assert set(values.flat) == {0, 1.25}
    np.testing.assert_allclose(values.mean(0), 1, atol=0.04)


@pytest.mark.older_stack
@each_model
@pytest.mark.parametrize("ops", [NativeOps(1), PaddleOps()], ids=lambda ops: ops.engine)
def test_an_empty_block_gives_zero_gradients(keys, ops):
    none, floats = np.empty(0, np.int32), np.empty(0, np.float32)
    block = Block(np.zeros(1, np.int64), none, None, none, floats, floats)
    model = make_model(ops, 5, 4, **keys, dropout=0.5)
    logits, gradients = run(model, np.empty((0, 5), np.float32), [block] * 2, none)
    assert logits.shape == (0, 4)
    assert not any(gradient.any() for gradient in gradients.values())


@pytest.mark.parametrize("keys", [MODELS[0], MODELS[2], MODELS[4]])
def test_inputs_aggregated_from_a_table_give_the_same_logits(keys):
    block = whole_graph_block(awkward_graph())
    table, _ = inputs(50)
    table.flags.writeable = False
    rows = np.random.default_rng(0).permutation(50)[: block.num_sources].astype(np.int32)
    model = make_model(NativeOps(1), 5, 4, **keys, dropout=0.5)
    ahead = model.in_training([None, block], aggregate_inputs(model.config, block, table, rows), 3)
    np.testing.assert_allclose(
        ahead.numpy(), model.in_training([block] * 2, table[rows], 3).numpy(), atol=1e-5
    )


@pytest.mark.parametrize("ops", [NativeOps(1), PaddleOps()], ids=lambda ops: ops.engine)
@pytest.mark.parametrize(
    "keys",
    [
        {"model": "sage"},
        {"model": "gcn", "num_layers": 1, "input_dropout": 1.0},
        {"model": "gat", "num_layers": 1, "attention_dropout": 1.0},
    ],
)
def test_dropout_follows_the_step_and_keeps_the_mean(keys, ops):
    graph = awkward_graph()
    model = make_model(ops, 5, 4, **keys, dropout=0.3)
    x, blocks = inputs(graph.num_nodes)[0], [whole_graph_block(graph)] * model.config.num_layers
    draws = np.array([model.in_training(blocks, x, step).numpy() for step in range(300)])
    assert np.array_equal(draws[7], model.in_training(blocks, x, 7).numpy())
    assert not np.array_equal(draws[7], draws[8])
    assert (
        abs(draws.mean(0) - model.outputs(blocks, x).final.numpy())
        <= 5 * draws.std(0) / 300**0.5 + 1e-5
    ).all()


@pytest.mark.parametrize("keys", [MODELS[1], MODELS[2], MODELS[7] | {"attention_dropout": 1.0}])
def test_gradients_pass_through_dropout(keys):
    graph = awkward_graph()
    model = make_model(NativeOps(1), 5, 4, **keys, dropout=0.4, input_dropout=0.5)
    (x, labels), blocks = inputs(graph.num_nodes), [whole_graph_block(graph)] * 2
    gradients = run(model, x, blocks, labels)[1]
    for name, weight in model.net.named_parameters():
        start, size, losses = weight.numpy(), np.linalg.norm(gradients[name]), []
        for change in (1e-3, -1e-3):
            weight.set_value(start + np.float32(change / size) * gradients[name])
            losses.append(model.ops.cross_entropy(model.in_training(blocks, x, 0), labels, 1)[1])
        weight.set_value(start)
        assert (losses[0] - losses[1]) / 2e-3 / len(x) == pytest.approx(size, rel=0.03), name


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"model": "gcn", "heads": 2}, "heads belongs to model=gat.*heads=null"),
        ({"model": "gcn", "attention_dropout": 1.0}, "attention_dropout=0"),
        ({"model": "gat", "aggregator": "mean"}, "aggregator belongs to model=sage"),
        ({"model": "gat", "heads": 3}, "multiple of heads"),
        ({"num_linear": 2}, "leaves none"),
        ({"num_layers": 1, "norm": "layer"}, "has none"),
        ({"input_dropout": 2.0}, "drop every value"),
    ],
)
def test_keys_that_would_do_nothing_are_refused(keys, message):
    with pytest.raises(UserError, match=message):
        check_keys(GnnKeys, {"trainer": "full_graph", **keys}, "test")

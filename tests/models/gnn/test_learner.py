import json

import numpy as np
import pytest

import pgl_dist
from pgl_dist.devices.paddle_import import import_paddle
from pgl_dist.errors import UserError
from pgl_dist.models.gnn.learner import load_model
from pgl_dist.models.gnn.ops.interface import AdamStep
from pgl_dist.models.gnn.ops.native import NativeOps
from pgl_dist.models.gnn.ops.stock import PaddleOps
from pgl_dist.sampling.blocks import whole_graph_block

paddle = import_paddle()
each_ops = pytest.mark.parametrize("ops", [NativeOps(1), PaddleOps()], ids=lambda ops: ops.engine)
DATA = "generated:nodes=200,features=8,classes=3"


def train(output, **keys):
    small = {"dataset": DATA, "hidden_size": 8, "epoch": 10, "threads": 1}
    return pgl_dist.train("sage_full", output=output, **small | keys)


@pytest.mark.older_stack
@each_ops
def test_adam_is_paddles(ops):
    random = np.random.default_rng(0)
    ours, theirs = paddle.nn.Linear(3, 2), paddle.nn.Linear(3, 2)
    theirs.set_state_dict(ours.state_dict())
    optimizer = paddle.optimizer.Adam(0.1, parameters=theirs.parameters(), weight_decay=0.01)
    mean, square = paddle.zeros([8]), paddle.zeros([8])
    for step in range(1, 5):
        gradient = paddle.to_tensor(random.standard_normal(8, np.float32))
        (paddle.concat([w.flatten() for w in theirs.parameters()]) * gradient).sum().backward()
        optimizer.step()
        optimizer.clear_grad()
        rule = AdamStep(0.1, 0.01, 0.9, 0.999, 1 - 0.9**step, 1 - 0.999**step, 1e-8)
        ops.adam(rule, gradient, ours.parameters(), mean, square)
    for actual, expected in zip(ours.parameters(), theirs.parameters(), strict=True):
        np.testing.assert_allclose(actual.numpy(), expected.numpy(), atol=1e-5)


@pytest.mark.parametrize(
    "keys", [{"norm": "batch"}, {"model": "gat", "heads": 2}, {"preprocess": True}]
)
def test_the_stored_model_is_the_best_one_and_gives_the_stored_embeddings(keys):
    run = train("run", learning_rate=0.3, epoch=20, normalize_features=False, **keys)
    graph, model = pgl_dist.load_graph(DATA), load_model(run)
    block = whole_graph_block(graph)
    np.testing.assert_allclose(
        model.layer(0, block, graph.features).numpy(), run.embeddings, atol=1e-4
    )
    logits = model.outputs([block] * 2, graph.features).final.numpy()
    for name in ("valid", "test"):
        rows = getattr(graph.split, name)
        assert np.mean(logits[rows].argmax(1) == graph.labels.values[rows]) == run.metrics[name]
    records = map(json.loads, (run.path / "metrics.jsonl").read_text().splitlines())
    assert run.metrics["valid"] == max(r["valid"] for r in records if r["kind"] == "eval")


def test_init_from_and_no_epochs_give_the_same_values():
    first = train("first")
    again = train("again", init_from="first", epoch=0, seed=5)
    assert np.array_equal(again.embeddings, first.embeddings)
    assert again.metrics == first.metrics
    with pytest.raises(UserError, match="hidden_size is 8 there and 4 here"):
        train("other", init_from="first", hidden_size=4)
    pgl_dist.train("deepwalk", dataset=DATA, epoch=0, eval_every=0, output="walks")
    with pytest.raises(UserError, match="holds no GNN"):
        train("other", init_from="walks")

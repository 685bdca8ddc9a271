"""A user's own model in each trainer, on ranks, and in a stored run."""

import os
import signal
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pytest

import pgl_dist
from pgl_dist.devices.paddle_import import import_paddle
from pgl_dist.errors import UserError
from pgl_dist.models.gnn import inference
from pgl_dist.models.gnn.learner import load_model
from pgl_dist.sampling.blocks import whole_graph_block
from tests.support.gin import GIN
from tests.support.ranks import on_ranks
from tests.support.sampled import uneven_graph, weights_of
from tests.support.stopping import train_until

paddle = import_paddle()
SMALL = {"hidden_size": 8, "epoch": 4, "threads": 1, "normalize_features": False, "log_every": 1}


class Mixed(paddle.nn.Layer):
    """It has no `layer` method, and uses every public layer and the arcs themselves."""

    def __init__(self, in_size, out_size, hidden_size):
        super().__init__()
        convs = (pgl_dist.GCNConv, partial(pgl_dist.GATConv, heads=2), pgl_dist.SAGEConv)
        self.firsts = paddle.nn.LayerList(conv(in_size, hidden_size) for conv in convs)
        self.last = pgl_dist.SAGEConv(hidden_size, out_size, "pool")
        self.by_arc = paddle.nn.Linear(hidden_size, out_size)

    def forward(self, blocks, x):
        x, block = paddle.tanh(sum(conv(blocks[0], x) for conv in self.firsts)), blocks[1]
        messages = paddle.gather(block.complete(self.by_arc(x)), block.sources)
        out = self.last(block, x)
        return paddle.scatter_nd_add(out, block.destinations[:, None], 0.1 * messages)


class OwnTraining(Mixed):
    def __init__(self, in_size, out_size, hidden_size):
        super().__init__(in_size, out_size, hidden_size)
        self.norm = paddle.nn.BatchNorm1D(in_size)

    def forward(self, blocks, x):
        return super().forward(blocks, self.norm(x))

    def loss(self, outputs, targets):
        return paddle.nn.functional.cross_entropy(outputs, targets) + 100

    def optimizer(self, learning_rate):
        schedule = paddle.optimizer.lr.StepDecay(learning_rate, 1, 0.7)
        return paddle.optimizer.AdamW(schedule, parameters=self.parameters()), schedule


JOBS = {
    "gin-full": ("sage_full", GIN, {"dropout": 0.0}),
    "gin-link": ("sage_unsupervised", GIN, {"dropout": 0.0, "epoch": 1}),
    "mixed-full": ("sage_full", Mixed, {"preprocess": True}),
    "mixed-parts": ("sage_distributed", Mixed, {"batch_size": 50}),
}


def train(recipe, model, output=None, **keys):
    return pgl_dist.train(recipe, uneven_graph(), model=model, output=output, **SMALL | keys)


def train_jobs(folder):
    for name, (recipe, model, keys) in JOBS.items():
        train(recipe, model, f"{folder}/{name}", **keys)


def train_gin(output, **keys):
    keys |= {"batch_size": 50, "checkpoint_seconds": 0.0}
    train("sage_sampled", "tests.support.gin:GIN", output, **keys)


def train_and_die():
    train_jobs("two")
    train_gin("unbroken")
    die = lambda record: record["step"] == 8 and os.kill(os.getpid(), signal.SIGKILL)  # noqa: E731
    train_gin("killed", callback=die)


def resume():
    train_gin("killed", resume=True)


@pytest.mark.slow
def test_two_ranks_train_as_one_and_a_killed_gin_resumes_exactly():
    with pytest.raises(AssertionError):
        on_ranks(2, train_and_die)
    assert Path("unbroken/result.json").exists()
    assert not Path("killed/result.json").exists()
    assert list(Path("killed/checkpoint").glob("step-*7"))
    on_ranks(2, resume)
    for name, values in weights_of("unbroken").items():
        assert np.array_equal(weights_of("killed")[name], values), name
    train_jobs("one")
    for name in JOBS:
        one, two = (pgl_dist.load_run(f"{folder}/{name}") for folder in ("one", "two"))
        assert two.result["loss"] == pytest.approx(one.result["loss"], rel=1e-4), name
        np.testing.assert_allclose(two.embeddings, one.embeddings, atol=5e-3, err_msg=name)


@pytest.mark.older_stack
def test_its_own_loss_and_optimizer_are_used_and_resumed():
    keys = {"graph": uneven_graph(), "model": OwnTraining, **SMALL, "eval_every": 4}
    run = pgl_dist.train("sage_full", **keys)
    assert run.result["loss"][0] > run.result["loss"][-1] > 100
    train_until(2, "sage_full", output="broken", **keys)
    resumed = pgl_dist.train("sage_full", output="broken", resume=True, **keys)
    assert np.array_equal(resumed.embeddings, run.embeddings)


def test_its_optimizer_gets_the_true_gradient():
    class Adam(Mixed):
        def optimizer(self, learning_rate, weight_decay):
            parameters = self.parameters()
            return paddle.optimizer.Adam(
                learning_rate, parameters=parameters, weight_decay=weight_decay
            )

    theirs, ours = (train("sage_full", model, weight_decay=0.1) for model in (Adam, Mixed))
    assert theirs.result["loss"] == pytest.approx(ours.result["loss"], rel=1e-4)


@pytest.mark.older_stack
@pytest.mark.parametrize("model", [GIN, Mixed])
def test_inference_in_runs_gives_the_whole_graphs_outputs(model, monkeypatch):
    monkeypatch.setattr(inference, "host_memory", lambda: 400_000)
    monkeypatch.setattr(inference, "RUN_BYTES", 20_000)
    run, graph = train("sage_sampled", model, epoch=1), uneven_graph()
    with paddle.no_grad():
        whole = load_model(run).outputs([whole_graph_block(graph)] * 2, graph.features)
    assert run.embeddings.shape[1] == (8 if model is GIN else 3)
    np.testing.assert_allclose(run.embeddings, whole.embeddings.numpy(), atol=1e-4)


def test_a_stored_run_imports_its_model_only_when_asked(write):
    write("own_net.py", "from tests.support.gin import GIN\n")
    train("sage_full", "own_net:GIN", "run", epoch=1)
    del sys.modules["own_net"]
    run = pgl_dist.load_run("run")
    with pytest.raises(UserError, match=r"imports no code.*--model own_net:GIN"):
        load_model(run)
    assert "own_net" not in sys.modules
    assert load_model(run, factory=GIN).out_size == 3
    with pytest.raises(UserError, match=r"not the one that .* trained"):
        load_model(run, factory=Mixed)


class Shallow(GIN):
    def forward(self, blocks, x):
        return self.layer(0, blocks[0], x)


class Inconsistent(GIN):
    def forward(self, blocks, x):
        return super().forward(blocks, x) + 1


@pytest.mark.parametrize(
    ("model", "message"),
    [
        ("no_such_module:GIN", "looked for in"),
        ("gin.py:GIN", "write gin:GIN"),
        ("json:GIN", "defines no GIN"),
        (lambda: None, "given in_size and out_size"),
        (lambda in_size, out_size, hidden_size: 3, "gave a int"),
        (lambda in_size, out_size, hidden_size: paddle.nn.ReLU(), "no weights"),
        (paddle.nn.ReLU(), "already built"),
        (Shallow, r"returned \[3, 8\] for 2 nodes"),
        (Inconsistent, "does not give what forward"),
    ],
    ids=range(9),
)
def test_a_model_that_cannot_work_is_explained(model, message):
    with pytest.raises(UserError, match=message):
        train("sage_full", model)


def test_a_key_that_the_model_does_not_take_is_refused_if_the_user_set_it():
    assert train("gat_full", Mixed, epoch=0).config.heads == 8
    with pytest.raises(UserError, match="does not take norm"):
        train("gat_full", Mixed, epoch=0, norm="layer")
    with pytest.raises(UserError, match="does not take weight_decay"):
        train("gat_full", OwnTraining, epoch=0, weight_decay=0.1)

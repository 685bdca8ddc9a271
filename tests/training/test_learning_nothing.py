"""A job that learns nothing fails, names the keys to look at, and keeps its checkpoint."""

from pathlib import Path

import pytest

import pgl_dist
from pgl_dist import UserError
from tests.support.graphs import graph_of

SMALL = {"embed_size": 8, "epoch": 2, "eval_every": 0, "batch_size": 16, "threads": 1}
RING = [(node, (node + step) % 200) for node in range(200) for step in (1, 2, 5)]
BLOWING_UP = {"learning_rate": 1e9, "epoch": 1, "batch_size": 200, "shared_embedding": True}


@pytest.mark.parametrize(
    ("keys", "said"),
    [
        ({"learning_rate": 10, "optimizer": "adam"}, r"diverged.*learning_rate \(now 10\)"),
        ({**BLOWING_UP, "deterministic": True}, "blew up.*learning_rate"),
        ({"init_range": 100, "learning_rate": 1e-4}, r"init_range \(now 100\)"),
        ({"learning_rate": 1e-9}, "never left.*learning_rate"),
    ],
)
def test_vectors_that_blow_up_or_stay_put(keys, said):
    with pytest.raises(UserError, match=said):
        pgl_dist.train("deepwalk", graph_of(RING), output="run", **SMALL | keys)
    assert list(Path("run/checkpoint").glob("step-*"))
    with pytest.raises(UserError, match="has not finished"):
        pgl_dist.load_run("run")


def test_a_short_trial_finishes_and_says_how_far_it_got():
    run = pgl_dist.train(
        "deepwalk", graph_of(RING), **SMALL | {"epoch": 1, "walk_len": 2, "batch_size": 8}
    )
    assert "After epoch=1 the loss is still" in run.warnings[-1]


def test_a_gnn_whose_rate_is_far_too_high():
    graph = pgl_dist.generate_graph(nodes=200, features=8, classes=3)
    with pytest.raises(UserError, match=r"diverged.*learning_rate"):
        pgl_dist.train("sage_full", graph, epoch=5, learning_rate=100)

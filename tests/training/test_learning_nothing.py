"""A job that learns nothing says so and names the cause, and a sound one stays silent."""

import logging
import re
from dataclasses import replace

import numpy as np
import pytest

import pgl_dist
from tests.support.graphs import graph_of

SMALL = {"embed_size": 8, "epoch": 2, "eval_every": 0, "batch_size": 16, "threads": 1}
RING = [(node, (node + step) % 200) for node in range(200) for step in (1, 2, 5)]
USERS_TO_ITEMS = [(user, 100 + (user + step) % 100) for user in range(100) for step in range(3)]


@pytest.fixture
def warnings(caplog):
    def of_job(graph, recipe="deepwalk", **keys):
        caplog.clear()
        pgl_dist.train(recipe, graph, **(keys if "sage" in recipe else SMALL | keys))
        return "\n".join(r.getMessage() for r in caplog.records if r.levelno >= logging.WARNING)

    return of_job


def with_one_weight(weight):
    return graph_of([(a, b, weight if (a, b) == (3, 4) else 1) for a, b in RING])


@pytest.mark.parametrize("recipe", ["deepwalk", "node2vec", "line"])
def test_sound_graphs_get_no_warning(warnings, recipe):
    skewed = np.random.default_rng(0).lognormal(sigma=1.5, size=len(RING))
    star = [(0, leaf, 2) for leaf in range(1, 400)]
    for graph in (
        graph_of(RING, directed=True),
        graph_of(RING, nodes=1000),  # most nodes are lone
        graph_of(np.c_[RING, skewed]),
        graph_of(star),
        graph_of(USERS_TO_ITEMS),
    ):
        assert not warnings(graph, recipe, epoch=10)


@pytest.mark.parametrize("recipe", ["deepwalk", "node2vec", "line"])
def test_walks_that_end_at_once(warnings, recipe):
    assert "Set directed=false" in warnings(graph_of(USERS_TO_ITEMS, directed=True), recipe)


def test_walks_that_were_asked_to_be_short_are_no_fault(warnings):
    assert "Walks end" not in warnings(graph_of(RING, directed=True), walk_len=2)


@pytest.mark.parametrize(
    ("recipe", "weight", "draws"),
    [("deepwalk", 1e30, "negatives"), ("deepwalk", 1e6, "negatives"), ("line", 1e4, "samples")],
)
def test_one_edge_that_takes_all_draws_is_named(warnings, recipe, weight, draws):
    text = warnings(with_one_weight(weight), recipe)
    assert f"of the {draws}" in text and "'3' to '4'" in text and "weighted=false" in text


def test_the_advice_on_a_heavy_edge_holds(warnings):
    assert not warnings(with_one_weight(1e30), neg_sample_type="average")


def test_the_unsupervised_trainer_notices_a_heavy_edge(warnings):
    graph = replace(with_one_weight(1e9), features=np.eye(200, 4, dtype=np.float32))
    assert "of the negatives" in warnings(graph, "sage_unsupervised", epoch=1, hidden_size=4)


@pytest.mark.parametrize(
    ("keys", "said"),
    [
        ({"learning_rate": 10, "optimizer": "adam"}, r"diverged.*learning_rate \(now 10\)"),
        ({"learning_rate": 1e9, "epoch": 1, "batch_size": 200, "deterministic": True,
          "shared_embedding": True}, "blew up.*learning_rate"),
        ({"init_range": 100, "learning_rate": 1e-4}, r"init_range \(now 100\)"),
        ({"init_range": 1e-50}, "same vector.*init_range"),
        ({"init_range": 1e-25}, "init_range=1e-25"),
        ({"learning_rate": 1e-9}, "never left.*learning_rate"),
    ],
)  # fmt: skip
def test_vectors_that_blow_up_or_stay_put(warnings, keys, said):
    assert re.search(said, warnings(graph_of(RING), **keys))


def test_a_gnn_whose_rate_is_far_too_high(warnings):
    graph = pgl_dist.generate_graph(nodes=200, features=8, classes=3)
    assert "learning_rate" in warnings(graph, "sage_full", epoch=5, learning_rate=100)
    assert "learning_rate" not in warnings(graph, "sage_full", epoch=5)


@pytest.mark.parametrize("keys", [{"split": [0.5, 0.2, 0.3]}, {"normalize_features": True}])
def test_keys_that_an_embedding_job_cannot_use(warnings, keys):
    text = warnings(None, dataset="generated:nodes=100,features=4", **keys)
    assert f"{next(iter(keys))} has no effect" in text


def test_a_graph_of_loops_alone(warnings):
    assert "from a node to itself" in warnings(graph_of([(node, node) for node in range(50)]))

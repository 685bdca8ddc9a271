"""Data and keys from which a job would learn little: it does the right thing, or is refused."""

import logging
from dataclasses import replace

import numpy as np
import pytest

import pgl_dist
from pgl_dist import UserError
from pgl_dist.sampling.negatives import capped
from tests.support.graphs import graph_of

SMALL = {"embed_size": 16, "threads": 1}
RING = [(node, (node + step) % 200) for node in range(200) for step in (1, 2, 5)]
# 100 users point to items of their own group. A node's group is its number modulo 4.
USERS_TO_ITEMS = [
    (user, 100 + item * 4 + user % 4)
    for user in range(100)
    for item in np.random.default_rng(user).choice(25, 6, replace=False)
]


def share_nearest_in_own_group(vectors):
    unit = vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
    cosines = unit @ unit.T - 2 * np.eye(len(unit))
    return np.mean(cosines.argmax(axis=1) % 4 == np.arange(len(unit)) % 4)


def weighted(scale=1.0, heaviest=1.0):
    weights = np.full(len(USERS_TO_ITEMS), scale)
    weights[0] *= heaviest
    return graph_of(np.c_[USERS_TO_ITEMS, weights])


@pytest.mark.parametrize("recipe", ["deepwalk", "line"])
def test_sound_graphs_get_no_warning_and_no_smoothing(recipe, caplog):
    skewed = np.random.default_rng(0).lognormal(sigma=1.5, size=len(RING))
    star = [(0, leaf, 2) for leaf in range(1, 100)]
    for graph in (graph_of(RING, directed=True), graph_of(np.c_[RING, skewed]), graph_of(star)):
        assert not pgl_dist.train(recipe, graph, epoch=10, **SMALL).config.propagate
    assert not [record for record in caplog.records if record.levelno >= logging.WARNING]


def test_walks_that_end_at_once_are_smoothed_unless_that_is_turned_off():
    graph = graph_of(USERS_TO_ITEMS, directed=True)
    run = pgl_dist.train("deepwalk", graph, **SMALL)
    assert run.config.propagate
    assert share_nearest_in_own_group(run.embeddings) > 0.95
    with pytest.raises(UserError, match="Set directed=false"):
        pgl_dist.train("deepwalk", graph, propagate=False, **SMALL)


def test_walks_that_were_asked_to_be_short_are_no_fault():
    run = pgl_dist.train("deepwalk", graph_of(RING, directed=True), walk_len=2, **SMALL)
    assert not run.config.propagate


@pytest.mark.parametrize("recipe", ["deepwalk", "line", "fast"])
def test_one_heavy_edge_leaves_the_other_nodes_their_training(recipe):
    keys = {"epoch": 20} if recipe == "deepwalk" else {}
    run = pgl_dist.train(recipe, weighted(heaviest=1e30), **keys, **SMALL)
    assert share_nearest_in_own_group(run.embeddings) > 0.95
    best = [int(target) % 4 == int(node) % 4 for node, _, target, _ in run.recommend(top=5)]
    assert np.mean(best) > 0.8


def test_weights_are_capped_only_if_a_few_would_take_most_draws():
    weights = np.r_[np.ones(1000), 500]
    assert np.array_equal(capped(weights, 1), weights)
    assert capped(np.r_[weights, [1e9] * 30], 1).max() == 100


@pytest.mark.parametrize("recipe", ["deepwalk", "line", "fast"])
def test_the_scale_of_weights_does_not_matter(recipe):
    keys = {"epoch": 3, "batch_size": 16, "deterministic": True, **SMALL}
    usual = pgl_dist.train(recipe, weighted(), **keys).embeddings
    for scale in (2.0**-100, 2.0**100):
        scaled = pgl_dist.train(recipe, weighted(scale), **keys).embeddings
        np.testing.assert_allclose(scaled, usual, atol=1e-3)


@pytest.mark.parametrize("off", [{"propagate": False}, {"smooth_rounds": 0}], ids=str)
def test_fast_without_smoothing_is_refused_where_its_walks_miss_most_edges(off):
    dense = graph_of(np.random.default_rng(0).integers(100, size=(3000, 2)))
    with pytest.raises(UserError, match=r"Add: epoch=40 learning_rate=0\.05"):
        pgl_dist.train("fast", dense, **off, **SMALL)
    run = pgl_dist.train("fast", dense, epoch=40, learning_rate=0.05, **off, **SMALL)
    assert not run.config.propagate


@pytest.mark.parametrize(
    "keys",
    [
        {"features": "features.csv"},
        {"feature_columns": ["age"]},
        {"split": [0.5, 0.2, 0.3]},
        {"task": "link"},
        {"normalize_features": True},
        {"time_column": "time"},
        {"init_range": 1e-25},
    ],
    ids=str,
)
def test_keys_that_an_embedding_job_cannot_use_are_refused(keys):
    with pytest.raises(UserError, match=rf"{next(iter(keys))}.*[Rr]emove"):
        pgl_dist.train("fast", dataset="generated:nodes=100", **keys)


def test_a_graph_may_have_features():
    graph = replace(graph_of(RING), features=np.eye(200, 4, dtype=np.float32))
    assert len(pgl_dist.train("fast", graph, **SMALL).embeddings) == 200


@pytest.mark.parametrize(
    ("edges", "said"),
    [([(node, node) for node in range(50)], "to itself"), (np.c_[RING, [0] * 600], "weight 0")],
)
def test_edges_that_teach_nothing_are_refused(edges, said):
    with pytest.raises(UserError, match=said):
        pgl_dist.train("deepwalk", graph_of(edges), neg_sample_type="average")


def test_a_short_synchronous_job_takes_smaller_batches_and_resumes_with_them():
    keys = {**SMALL, "epoch": 5, "deterministic": True, "output": "run"}
    run = pgl_dist.train("deepwalk", weighted(), **keys)
    assert run.config.batch_size == 12 and share_nearest_in_own_group(run.embeddings) > 0.9
    (run.path / "result.json").unlink()
    assert pgl_dist.train("deepwalk", weighted(), resume=True, **keys).config.batch_size == 12


@pytest.mark.parametrize("name", ["smooth_rounds", "smooth_hops"])
def test_a_key_of_smoothing_is_refused_without_smoothing(name):
    with pytest.raises(UserError, match=f"{name} has no effect"):
        pgl_dist.train("fast", graph_of(RING), propagate=False, **{name: 3})

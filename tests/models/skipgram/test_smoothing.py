from pathlib import Path

import networkx as nx
import numpy as np
import pytest

import pgl_dist
from pgl_dist.distributed.group import Group
from pgl_dist.job_config import build_config
from pgl_dist.models.skipgram.smoothing import smooth
from pgl_dist.models.skipgram.vectors import Vectors
from pgl_dist.spectral import dense
from pgl_dist.spectral.host_shard import HostShard
from tests.models.skipgram.test_propagation import mean_matrix, random_graph, unit
from tests.support.graphs import graph_of
from tests.support.ranks import on_ranks

JOB = {"dataset": "generated:nodes=600", "deterministic": True, "eval_every": 0, "threads": 1}


def smoothed(graph, values, rounds=3, hops=2, threads=1):
    whole = Vectors([(slice(0, values.shape[1]), values)], values.shape, Group("cpu"))
    result = smooth(whole, graph, rounds, hops, lambda *given: HostShard(*given, threads))
    return result.read(slice(None))


def noise(rows, columns):
    return np.random.default_rng(1).standard_normal((rows, columns), np.float32)


def plain_smoothing(graph, values, rounds, hops):
    """The steps of docs/embeddings.md, in their order."""
    mean, degrees = mean_matrix(graph, 0.02 * lightest(graph)), graph.outdegree()
    weights = np.sqrt(degrees)
    rows = unit(values.astype(np.float64))
    rows -= np.average(rows, axis=0, weights=weights)
    for left in reversed(range(rounds)):
        last = mean if left else (mean + np.eye(len(mean))) / 2
        rows = unit(last @ np.linalg.matrix_power(mean, hops - 1) @ rows)
        rows -= np.average(rows, axis=0, weights=weights)
        variances, axes = np.linalg.eigh(np.cov(rows.T, aweights=weights))
        rows = (
            rows @ axes * (variances / variances[-1] + 1e-5) ** (-0.5 if left else -0.15) @ axes.T
        )
    logs = np.log1p(degrees)
    return unit(np.column_stack([unit(rows[:, :-1]), 0.4 * logs / np.sqrt(np.mean(logs**2))]))


def lightest(graph):
    return graph.weights[graph.weights > 0].min() if graph.weighted else 1


@pytest.mark.parametrize(("weighted", "hops"), [(False, 1), (False, 2), (True, 3)])
def test_smoothing_matches_its_plain_twin(weighted, hops, monkeypatch):
    monkeypatch.setattr(dense, "BLOCK_ROWS", 16)
    graph, values = random_graph(weighted), noise(63, 37)
    result = smoothed(graph, values, hops=hops)
    np.testing.assert_allclose(result, plain_smoothing(graph, values, 3, hops), atol=1e-3)
    assert smoothed(graph, values, hops=hops, threads=3).tobytes() == result.tobytes()


def test_direction_and_the_scale_of_weights_do_not_matter():
    values = noise(63, 8)
    usual = smoothed(random_graph(True), values)
    for scale in (1e-36, 1e-9, 1e9, 3e37):
        scaled = smoothed(random_graph(True, scale=scale), values)
        np.testing.assert_allclose(scaled, usual, atol=1e-4)
    one_way, both_ways = random_graph(False, directed=True), random_graph(False)
    assert np.array_equal(smoothed(one_way, values), smoothed(both_ways, values))


@pytest.mark.parametrize("columns", [1, 2, 128])
@pytest.mark.parametrize(
    "edges", [[(0, 0)], [(0, 1)], [(0, n) for n in range(1, 9)], list(nx.complete_graph(5).edges)]
)
def test_tiny_graphs_and_flat_tables_stay_finite(edges, columns):
    graph = graph_of(np.array(edges))
    shape = (graph.num_nodes, columns)
    for values in (noise(*shape), np.zeros(shape, np.float32), np.ones(shape, np.float32)):
        assert np.isfinite(smoothed(graph, values)).all()


def test_the_sides_of_a_bipartite_graph_share_one_space():
    random = np.random.default_rng(0)
    users = random.integers(400, size=6000)
    items = 400 + users // 20 * 20 + random.integers(20, size=6000)
    graph = graph_of(np.column_stack([users, items]))
    vectors = pgl_dist.train("fast", graph, embed_size=32, threads=1).embeddings
    nearest_items = (vectors[:400] @ vectors[400:].T).argmax(axis=1)
    assert np.mean(nearest_items // 20 == np.arange(400) // 20) > 0.95


def test_a_graph_smaller_than_the_width_keeps_its_communities():
    graph = graph_of(np.array(nx.connected_caveman_graph(4, 8).edges))
    vectors = pgl_dist.train("fast", graph, threads=1).embeddings
    cosines, same = vectors @ vectors.T, np.equal.outer(*[np.arange(32) // 8] * 2)
    assert cosines[same].mean() > cosines[~same].mean() + 0.4


def test_rounds_turn_propagation_on_and_false_gives_the_plain_tables():
    keys = {**JOB, "epoch": 1, "embed_size": 16}
    plain = pgl_dist.train({}, **keys)
    turned_off = pgl_dist.train({}, smooth_rounds=2, propagate=False, **keys)
    assert np.array_equal(turned_off.embeddings, plain.embeddings)
    run = pgl_dist.train({}, smooth_rounds=2, **keys)
    assert (run.config.propagate, run.config.smooth_hops) == (True, 2)
    graph = pgl_dist.load_graph(JOB["dataset"])
    assert np.array_equal(run.embeddings, smoothed(graph, np.array(plain.embeddings), rounds=2))
    with pytest.raises(pgl_dist.UserError, match="smooth_hops applies only"):
        pgl_dist.train({}, smooth_hops=3, **keys)


@pytest.mark.parametrize("keys", [{"propagate": False}, {"smooth_rounds": 0}])
@pytest.mark.parametrize(("recipe", "walks"), [("fast", 20), ("best", 120)])
def test_recipes_walk_more_when_smoothing_is_turned_off(recipe, walks, keys):
    config = build_config(recipe, keys)
    assert (config.epoch, config.walk_len, config.smooths) == (walks, 40, False)
    assert config.propagate == ("propagate" not in keys)
    assert build_config(recipe, {**keys, "epoch": 7}).epoch == 7


@pytest.mark.parametrize(("epoch", "warns"), [(3, True), (40, False)])
def test_a_copy_of_fast_warns_that_its_plain_tables_need_more_walks(epoch, warns, caplog):
    config = pgl_dist.load_config("fast")
    config.update(JOB, dataset="generated:nodes=60", embed_size=8, propagate=False, epoch=epoch)
    pgl_dist.train(config)
    assert ("gives poor vectors" in caplog.text) == warns


RANK_JOBS = {
    "fast": {},
    "best": {"epoch": 2},
    "line": {"smooth_rounds": 2, "epoch": 2, "embed_size": 44},
}


def train_on_ranks():
    for recipe, keys in RANK_JOBS.items():
        pgl_dist.train(recipe, output=recipe, **JOB, **keys)


def test_three_ranks_give_one_ranks_vectors():
    on_ranks(3, train_on_ranks)
    for recipe, keys in RANK_JOBS.items():
        alone, shared = pgl_dist.train(recipe, **JOB, **keys), pgl_dist.load_run(recipe)
        assert shared.result["world_size"] == 3
        np.testing.assert_allclose(shared.embeddings, alone.embeddings, atol=1e-3)


def test_a_run_of_the_former_fast_resumes_under_the_recipes_name():
    former = {"epoch": 20, "win_size": 5, "learning_rate": 0.05, "propagate": True}
    keys = {**JOB, "dataset": "generated:nodes=60", "embed_size": 8, "output": "old"}
    expected = np.array(pgl_dist.train(former, **keys).embeddings)
    Path("old/result.json").unlink()
    resumed = pgl_dist.train("fast", resume=True, **keys)
    assert np.array_equal(resumed.embeddings, expected)
    fresh = pgl_dist.train("fast", resume=True, **{**keys, "output": "new"})
    assert (resumed.config.smooth_rounds, fresh.config.smooth_rounds > 0) == (0, True)

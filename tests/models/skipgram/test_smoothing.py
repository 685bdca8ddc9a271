from pathlib import Path

import networkx as nx
import numpy as np
import pytest

import pgl_dist
from pgl_dist._native.graph import simd_paths
from pgl_dist._native.spectral import in_tiny_components
from pgl_dist.distributed.column_split import ColumnSplit
from pgl_dist.distributed.group import Group
from pgl_dist.graph.graph import out_weight
from pgl_dist.models.skipgram import smoothing
from pgl_dist.models.skipgram.schedule import USUAL_ROUNDS, Schedule
from pgl_dist.models.skipgram.smoothing import smooth, smoothing_matrix
from pgl_dist.spectral import dense
from pgl_dist.spectral.host_product import HostProduct
from pgl_dist.spectral.host_shard import HostShard
from pgl_dist.spectral.means import both_ways
from pgl_dist.storage.tensor_file import TensorFile
from pgl_dist.tables.joined import JoinedRows
from tests.support.graphs import graph_of
from tests.support.ranks import on_ranks

JOB = {"dataset": "generated:nodes=600", "deterministic": True, "eval_every": 0, "threads": 1}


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


def smoothed(graph, values, rounds=3, hops=2, threads=1, schedule=None, **strips):
    graph, split = both_ways(graph), ColumnSplit.of(values.shape, [], Group("cpu"))
    shard = HostShard(HostProduct(smoothing_matrix(graph), threads), split, threads, **strips)
    shard.load([values])
    smooth(shard, graph, schedule or Schedule(rounds, hops), threads)
    return JoinedRows(shard.pieces, values.shape, split.group).read(slice(None))


def noise(rows, columns):
    return np.random.default_rng(1).standard_normal((rows, columns), np.float32)


def plain_smoothing(graph, values, rounds, hops, detail):
    """The steps of docs/embeddings.md, in their order."""
    mean, degrees = mean_matrix(graph, 0.02 * lightest(graph)), graph.outdegree()
    weights = np.sqrt(degrees) * (out_weight(graph) > 0)
    rows = unit(values.astype(np.float64))
    rows -= np.average(rows, axis=0, weights=weights)
    weights *= degrees ** (detail / 2)
    for left in reversed(range(rounds)):
        last = mean if left else (mean + np.eye(len(mean))) / 2
        rows = unit(last @ np.linalg.matrix_power(mean, hops - 1) @ rows)
        rows -= np.average(rows, axis=0, weights=weights)
        variances, axes = np.linalg.eigh(np.cov(rows.T, aweights=weights))
        variances += 1e-5 * variances[-1]
        ceiling = 2 - 1.5 * detail if left else 2
        wanted = 1 / (1 / variances + 1 / (ceiling * variances.mean()))
        if left:
            wanted **= min(1, 0.8 / np.log(wanted).std())
        rows = rows @ axes * np.sqrt(wanted / variances) @ axes.T
    logs = np.log1p(degrees)
    usual = np.sqrt(np.mean(logs[degrees > 0] ** 2))
    return unit(np.column_stack([unit(rows[:, :-1]), (0.4 + 0.1 * detail) * logs / usual]))


def lightest(graph):
    return graph.weights[graph.weights > 0].min() if graph.weighted else 1


@pytest.mark.parametrize("simd", simd_paths())
@pytest.mark.parametrize(
    ("weighted", "hops", "detail"), [(False, 1, 0), (False, 2, 1), (True, 3, 0.5)]
)
def test_smoothing_matches_its_plain_twin(weighted, hops, detail, simd, monkeypatch):
    monkeypatch.setenv("PGL_DIST_SIMD", simd)
    monkeypatch.setattr(dense, "BLOCK_ROWS", 16)
    graph, values = random_graph(weighted), noise(63, 37)

    def smoothed_with(**keys):
        return smoothed(graph, values, schedule=Schedule(3, hops, detail), **keys)

    result = smoothed_with()
    np.testing.assert_allclose(result, plain_smoothing(graph, values, 3, hops, detail), atol=1e-3)
    assert smoothed_with(threads=3).tobytes() == result.tobytes()
    on_disk = smoothed_with(columns_a_strip=8, folder=Path())
    assert on_disk.tobytes() == result.tobytes()


def test_a_sample_of_the_rows_stands_for_all(monkeypatch):
    edges = np.array(nx.powerlaw_cluster_graph(3000, 2, 0.5, seed=0).edges)
    graph, values = graph_of(edges, nodes=30_000), noise(30_000, 8)  # most nodes are lone
    monkeypatch.setattr(smoothing, "SAMPLED_ROWS", 30_000)
    by_all = smoothed(graph, values)[:3000]
    monkeypatch.setattr(smoothing, "SAMPLED_ROWS", 1500)
    by_sample = smoothed(graph, values)[:3000]
    assert 0.99 < (by_all * by_sample).sum(axis=1).mean() < 1 - 1e-5


def test_lone_nodes_do_not_change_the_others():
    edges, values = np.array(nx.gnm_random_graph(60, 400, seed=0).edges), noise(3000, 8)
    among_lone = smoothed(graph_of(edges, nodes=3000), values)[:60]
    np.testing.assert_allclose(among_lone, smoothed(graph_of(edges), values[:60]), atol=1e-3)


def schedule_on(network, **given):
    graph = graph_of(np.array(nx.convert_node_labels_to_integers(network).edges))
    schedule = Schedule(**given)
    smoothed(graph, noise(graph.num_nodes, 16), schedule=schedule)
    return schedule.taken


def test_rounds_and_hops_follow_how_fast_the_graph_mixes():
    quick = schedule_on(nx.planted_partition_graph(20, 25, 0.9, 0.02, seed=0))
    assert len(quick) <= USUAL_ROUNDS and set(quick) == {2}
    slow = schedule_on(nx.cycle_graph(3000))
    assert len(slow) >= USUAL_ROUNDS and slow[-1] == 6


@pytest.mark.parametrize(
    ("mixing", "rounds"),
    [
        (lambda _: 1.0, 7),
        (lambda _: 0.1, 9),
        (lambda number: 1 - 0.01 * min(number, 12), 15),
        (lambda number: 1 - 0.01 * number, 24),
    ],
)
def test_rounds_go_on_while_the_mixing_falls(mixing, rounds):
    schedule = Schedule()
    while not schedule.next_is_last():
        schedule.record(2, np.exp(-4 * mixing(len(schedule.taken))))
    assert len(schedule.taken) + 1 == rounds


@pytest.mark.parametrize(
    ("given", "mixing", "detail"),
    [(None, 0.1, 0), (None, 0.165, 0.5), (None, 1, 1), (0, 1, 0), (0.7, 0.1, 0.7)],
)
def test_the_detail_follows_the_first_mixing_unless_it_is_given(given, mixing, detail):
    schedule = Schedule(detail=given)
    for of_a_hop in (3, mixing, 2):  # the first round's rows tell nothing
        schedule.record(2, np.exp(-4 * of_a_hop))
    assert schedule.chosen_detail() == pytest.approx(detail)


def test_a_job_smooths_at_its_given_detail():
    keys = {**JOB, "epoch": 1, "embed_size": 16, "batch_size": 64}
    plain, graph = pgl_dist.train({}, **keys), pgl_dist.load_graph(JOB["dataset"])
    run = pgl_dist.train({}, propagate=True, smooth_detail=0.3, **keys)
    expected = smoothed(graph, np.array(plain.embeddings), schedule=Schedule(detail=0.3))
    assert np.array_equal(run.embeddings, expected)


def test_rounds_and_hops_that_are_given_are_taken():
    assert schedule_on(nx.gnm_random_graph(500, 20_000, seed=0), rounds=12) == [2] * 12
    assert set(schedule_on(nx.grid_2d_graph(60, 60), hops=3)) == {3}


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


def test_many_tiny_components_do_not_hide_the_classes_of_a_dense_core():
    core = np.array(nx.planted_partition_graph(10, 40, 0.5, 0.1, seed=0).edges)
    pairs = 400 + np.arange(6000).reshape(-1, 2)
    vectors = smoothed(graph_of(np.vstack([core, pairs])), noise(6400, 16), None, None)
    vectors = unit(vectors[:400, :-1])  # without the degrees
    cosines, same = vectors @ vectors.T, np.equal.outer(*[np.arange(400) // 40] * 2)
    assert cosines[same].mean() > cosines[~same].mean() + 0.4


def test_tiny_components_are_those_of_few_nodes():
    network = nx.gnm_random_graph(300, 170, seed=0)
    graph = graph_of(np.array(network.edges), nodes=300)
    expected = [len(nx.node_connected_component(network, node)) <= 4 for node in range(300)]
    assert in_tiny_components(graph.offsets, graph.neighbors, graph.nodes, 4).tolist() == expected


def test_a_graph_smaller_than_the_width_keeps_its_communities():
    graph = graph_of(np.array(nx.connected_caveman_graph(4, 8).edges))
    vectors = pgl_dist.train("fast", graph, threads=1).embeddings
    cosines, same = vectors @ vectors.T, np.equal.outer(*[np.arange(32) // 8] * 2)
    assert cosines[same].mean() > cosines[~same].mean() + 0.4


def test_either_key_turns_smoothing_on():
    keys = {**JOB, "epoch": 1, "embed_size": 16, "batch_size": 64}
    plain, graph = pgl_dist.train({}, **keys), pgl_dist.load_graph(JOB["dataset"])
    assert (plain.config.propagate, plain.config.smooth_rounds) == (False, None)
    for switch, rounds in (({"smooth_rounds": 2}, 2), ({"propagate": True}, "auto")):
        run = pgl_dist.train({}, **switch, **keys)
        assert run.config.propagate
        assert run.config.smooth_rounds == rounds
        given = None if rounds == "auto" else rounds
        expected = smoothed(graph, np.array(plain.embeddings), given, hops=None)
        assert np.array_equal(run.embeddings, expected)


@pytest.mark.parametrize("off", [{"propagate": False}, {"smooth_rounds": 0}], ids=str)
@pytest.mark.parametrize("recipe", ["fast", "best"])
def test_either_key_turns_smoothing_off_and_changes_no_other(recipe, off):
    graph = graph_of([(node, (node + 1) % 40) for node in range(40)])
    run = pgl_dist.train(recipe, graph, embed_size=8, num_emb_part=1, **off)
    table = TensorFile(run.file("model") / "node_embedding_part0").read()
    assert np.array_equal(run.embeddings, table)
    assert run.config.propagate is False
    for name in ("epoch", "walk_len", "learning_rate"):
        assert run.config[name] == pgl_dist.load_config(recipe)[name]


def test_the_window_auto_is_wide_only_for_smoothing():
    graph = graph_of([(node, (node + 1) % 40) for node in range(40)])
    assert pgl_dist.train("fast", graph, walk_len=12).config.win_size == 12
    assert pgl_dist.train("fast", graph, propagate=False).config.win_size == 5


@pytest.mark.parametrize(
    ("keys", "advice"),
    [
        ({"smooth_hops": 3}, "Set propagate=true"),
        ({"smooth_detail": 0}, "Set propagate=true"),
        ({"smooth_detail": 1, "propagate": False}, "smoothing is turned off"),
        ({"propagate": True, "smooth_rounds": 0}, "Set smooth_rounds=auto"),
        ({"link_score": "dot"}, "smoothing is turned off"),
        ({"smooth_rounds": "many"}, "it should be 'auto'"),
    ],
)
def test_keys_of_smoothing_that_would_have_no_effect_are_refused(keys, advice):
    with pytest.raises(pgl_dist.UserError, match=advice):
        pgl_dist.train("deepwalk", **JOB, **keys)


RANK_JOBS = {
    "fast": {},
    "best": {"epoch": 2},
    "line": {"smooth_rounds": 2, "epoch": 2, "embed_size": 44},
}


def train_on_ranks():
    for recipe, keys in RANK_JOBS.items():
        pgl_dist.train(recipe, output=recipe, **JOB, **keys)


@pytest.mark.slow
def test_three_ranks_give_one_ranks_vectors():
    on_ranks(3, train_on_ranks)
    for recipe, keys in RANK_JOBS.items():
        alone, shared = pgl_dist.train(recipe, **JOB, **keys), pgl_dist.load_run(recipe)
        assert shared.result["world_size"] == 3
        np.testing.assert_allclose(shared.embeddings, alone.embeddings, atol=1e-3)

import json
import os
import signal
from dataclasses import replace
from itertools import product
from pathlib import Path

import numpy as np
import pytest

import pgl_dist
from pgl_dist.data.datasets.generated import generate_graph
from pgl_dist.errors import Stopped, UserError
from pgl_dist.graph.graph import build_graph
from pgl_dist.graph.ids import NodeIds
from pgl_dist.graph.node_data import Labels, Split
from pgl_dist.models.gnn.full_graph.region import Region, sample_boundary
from pgl_dist.models.gnn.full_graph.trainer import FullGraphTrainer
from pgl_dist.models.gnn.keys import GnnKeys
from pgl_dist.models.gnn.neighbor_sum import aggregate_inputs
from pgl_dist.models.gnn.ops.native import NativeOps
from pgl_dist.models.gnn.ops.stock import PaddleOps
from pgl_dist.sampling.blocks import Block
from pgl_dist.storage.tensor_file import TensorFile
from tests.models.gnn.reference_model import make_model
from tests.support.ranks import on_ranks

BASE = {"trainer": "full_graph", "hidden_size": 8, "epoch": 4, "dropout": 0.0, "threads": 1}
NONE = np.empty(0, np.int32)


def communities(**keys):
    return generate_graph(**{"nodes": 240, "edges": 900, "features": 12, "classes": 3, **keys})


def weighted_arcs():
    graph = communities(directed=True)
    weights = np.random.default_rng(0).uniform(0.1, 3, len(graph.neighbors))
    return replace(graph, weights=weights.astype(np.float32))


def two_cliques():
    """Two parts have no boundary, and the second has no node to train on or to validate."""
    ends = np.nonzero(np.kron(np.eye(2), 1 - np.eye(10)))
    rows = np.arange(20, dtype=np.int32)
    return replace(
        build_graph(NodeIds.counting(20), *ends),
        features=np.random.default_rng(0).standard_normal((20, 12), np.float32),
        labels=Labels.numbered(rows % 2),
        split=Split(rows[:2], rows[2:4], rows[4:]),
    )


def one_training_node():
    graph = communities(multi_label=True)
    return replace(graph, split=Split(graph.nodes[:1], graph.nodes[1:2], NONE))


def bags_of_words():
    graph = communities(features=40)
    return replace(graph, features=np.where(graph.features > 1.8, graph.features, 0))


def other_test_features():
    graph = communities()
    features = graph.features.copy()
    features[graph.split.test] += 7
    return replace(graph, features=features)


# Jobs whose results may not depend on the number of ranks.
EXACT = {
    **{
        f"{model}-{preprocess}-{norm}": (
            communities,
            {"model": model, "preprocess": preprocess, "norm": norm, "num_layers": 3},
        )
        for model in ("gcn", "sage", "gat")
        for preprocess in (False, True)
        for norm in ("none", "batch")
    },
    "dropout": (
        communities,
        {
            "model": "gat",
            "heads": 2,
            "dropout": 0.5,
            "input_dropout": 1.0,
            "attention_dropout": 1.0,
        },
    ),
    "pool": (weighted_arcs, {"aggregator": "pool", "preprocess": True}),
    "sparse": (bags_of_words, {"hidden_size": 48, "dropout": 0.5, "input_dropout": 1.0}),
    "one-layer": (communities, {"num_layers": 1, "hidden_size": 64}),
    "one-layer-preprocessed": (
        communities,
        {"num_layers": 1, "hidden_size": 64, "preprocess": True},
    ),
    "plain-layers": (
        communities,
        {"num_layers": 3, "num_linear": 2, "norm": "layer", "hidden_size": 16},
    ),
    "weighted": (weighted_arcs, {"model": "gcn"}),
    "weighted-inductive": (weighted_arcs, {"model": "gcn", "inductive": True, "preprocess": True}),
    "inductive": (communities, {"inductive": True, "norm": "batch", "eval_every": 1}),
    "inductive-changed": (
        other_test_features,
        {"inductive": True, "norm": "batch", "eval_every": 1},
    ),
    "no-boundary": (two_cliques, {}),
    "no-nodes": (one_training_node, {"inductive": True, "num_layers": 3, "scale_features": "none"}),
    "no-nodes-batch": (two_cliques, {"inductive": True, "model": "gat", "norm": "batch"}),
}
ON_THREE = [
    name for name in EXACT if name.endswith(("False-batch", "True-none", "-inductive", "nodes"))
]
LONG = {"epoch": 20, "learning_rate": 0.04, "dropout": 0.2, "eval_every": 10}
APPROXIMATE = {
    "whole": (communities, LONG),
    "sampled": (communities, LONG | {"sampling_rate": 0.1}),
    "pipelined": (communities, LONG | {"pipeline": True}),
    "everything": (
        communities,
        LONG
        | {
            "pipeline": True,
            "sampling_rate": 0.3,
            "norm": "batch",
            "inductive": True,
            "model": "gat",
        },
    ),
    "multi-label": (lambda: communities(multi_label=True), LONG | {"sampling_rate": 0.5}),
    "cliques-sampled": (two_cliques, {"sampling_rate": 0.1, "pipeline": True}),
    "frozen": (communities, {"learning_rate": 1e-30, "num_layers": 3}),
    "frozen-pipelined": (communities, {"learning_rate": 1e-30, "num_layers": 3, "pipeline": True}),
}
AS_ON_A_GPU = ["gat-False-batch", "weighted", "no-boundary", "no-nodes", "frozen-pipelined"]
RESUMED = {"norm": "batch", "dropout": 0.3, "eval_every": 2}


def train(output, graph, **keys):
    return pgl_dist.train(BASE | keys, graph, output=output)


def stop_at_step_three(output):
    step = FullGraphTrainer._step

    def signalling(self, number):
        if number == 2:
            os.kill(os.getpid(), signal.SIGTERM)
        return step(self, number)

    with pytest.MonkeyPatch.context() as patch, pytest.raises(Stopped):
        patch.setattr(FullGraphTrainer, "_step", signalling)
        train(output, communities(), **RESUMED)


def run_jobs(folder, ranks):
    jobs = {1: EXACT, 2: EXACT | APPROXIMATE, 3: {name: EXACT[name] for name in ON_THREE}}
    for name, (make, keys) in jobs[ranks].items():
        train(f"{folder}/{ranks}/{name}", make(), **keys)
    if ranks == 2:
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr("pgl_dist.models.gnn.learner.ops_for", lambda *_: PaddleOps())
            for name in AS_ON_A_GPU:
                make, keys = (EXACT | APPROXIMATE)[name]
                train(f"{folder}/stock/{name}", make(), **keys)
        stop_at_step_three(f"{folder}/resumed-on-1")
        stop_at_step_three(f"{folder}/resumed-on-3")
    else:
        train(f"{folder}/resumed-on-{ranks}", communities(), **RESUMED, resume=True)


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("full-graph")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        for ranks in (2, 3):
            on_ranks(ranks, run_jobs, str(folder), ranks)
        run_jobs(folder, 1)
    return lambda name: pgl_dist.load_run(folder / name)


def assert_same(run, expected):
    np.testing.assert_allclose(run.result["loss"], expected.result["loss"], atol=1e-4)
    np.testing.assert_allclose(run.embeddings, expected.embeddings, atol=2e-3)
    assert run.metrics == expected.metrics


def boundary_bytes(run):
    records = map(json.loads, (run.path / "metrics.jsonl").read_text().splitlines())
    return sum(record["boundary_bytes"] for record in records if record["kind"] == "epoch")


@pytest.mark.parametrize(("name", "ranks"), [*product(EXACT, [2]), *product(ON_THREE, [3])])
@pytest.mark.slow
def test_many_ranks_train_as_one(runs, name, ranks):
    run = runs(f"{ranks}/{name}")
    assert run.result["world_size"] == len(run.result["phase_seconds"]) == ranks
    assert_same(run, runs(f"1/{name}"))


@pytest.mark.parametrize("name", AS_ON_A_GPU)
@pytest.mark.slow
def test_two_ranks_of_stock_operators_train_as_native_ones(runs, name):
    assert runs(f"stock/{name}").result["engine"] == "paddle"
    assert_same(runs(f"stock/{name}"), runs(f"2/{name}"))


@pytest.mark.parametrize("ranks", [1, 3])
@pytest.mark.slow
def test_a_run_resumes_on_another_number_of_ranks(runs, ranks):
    assert_same(runs(f"resumed-on-{ranks}"), train("unbroken", communities(), **RESUMED))


@pytest.mark.parametrize("ranks", [1, 2])
@pytest.mark.slow
def test_inductive_training_never_sees_test_nodes(runs, ranks):
    plain, changed = runs(f"{ranks}/inductive"), runs(f"{ranks}/inductive-changed")
    for file in (plain.path / "model").iterdir():
        assert file.read_bytes() == (changed.path / "model" / file.name).read_bytes()
    assert plain.metrics["valid"] == changed.metrics["valid"]
    assert not np.allclose(plain.embeddings, changed.embeddings)


def test_inductive_training_is_training_on_the_subgraph():
    graph = weighted_arcs()
    sources = np.repeat(graph.nodes, graph.outdegree())
    inner = np.isin(sources, graph.split.train) & np.isin(graph.neighbors, graph.split.train)
    cut = build_graph(
        graph.ids, sources[inner], graph.neighbors[inner], graph.weights[inner], directed=True
    )
    cut = replace(cut, features=graph.features, labels=graph.labels, split=graph.split)
    losses = train("inductive", graph, model="gcn", inductive=True).result["loss"]
    np.testing.assert_allclose(losses, train("cut", cut, model="gcn").result["loss"], atol=1e-5)


@pytest.mark.slow
@pytest.mark.parametrize("change", [{}, {"feature_matrix": None}], ids=["features", "none"])
def test_no_edge_outside_the_training_subgraph_changes_inductive_training(change):
    graph = communities()
    sources = np.repeat(graph.nodes, graph.outdegree())
    inner = np.isin(sources, graph.split.train) & np.isin(graph.neighbors, graph.split.train)
    weights = np.where(inner, 2.0, 50.0)
    losses = []
    for kept in (inner, slice(None)):
        edges = build_graph(
            graph.ids, sources[kept], graph.neighbors[kept], weights[kept], directed=True
        )
        data = {"feature_matrix": graph.features, "labels": graph.labels, "split": graph.split}
        keys = {"model": "gcn", "inductive": True, "degree_features": True}
        losses.append(train(None, replace(edges, **data | change), **keys).result["loss"])
    np.testing.assert_allclose(*losses, atol=1e-5)


def test_inductive_training_refuses_vectors_from_the_whole_graph():
    vectors = pgl_dist.train("fast", communities(), embed_size=8, threads=1, eval_every=0)
    graph = replace(communities(), feature_matrix=None)
    with pytest.raises(UserError, match="set inductive=false"):
        train("run", graph, features=str(vectors.path), inductive=True)


@pytest.mark.slow
def test_sampled_and_stale_boundaries_still_learn(runs):
    whole = runs("2/whole")
    assert whole.metrics["test"] > 0.9
    for name in ("sampled", "pipelined", "everything"):
        assert runs(f"2/{name}").metrics["test"] > whole.metrics["test"] - 0.11
        assert runs(f"2/{name}").result["loss"] != whole.result["loss"]
    assert 8 < boundary_bytes(whole) / boundary_bytes(runs("2/sampled")) < 12
    assert runs("2/multi-label").metrics["test"] > 0.75
    assert runs("2/cliques-sampled").result["loss"] == runs("2/no-boundary").result["loss"]
    assert boundary_bytes(runs("2/no-boundary")) == 0


@pytest.mark.slow
def test_stale_rows_are_the_right_rows_while_the_weights_stand_still(runs):
    assert_same(runs("2/frozen-pipelined"), runs("2/frozen"))
    gradients = [
        TensorFile(next(runs(f"2/{name}").path.glob("checkpoint/step-*/adam.mean"))).read()
        for name in ("frozen-pipelined", "frozen")
    ]
    np.testing.assert_allclose(*gradients, atol=1e-6)


def three_boundary_nodes():
    sources, weights = np.array([1, 2, 3, 4, 0, 3], np.int32), np.arange(1, 7, dtype=np.float32)
    degrees = np.array([10, 11], np.float32), np.arange(1, 6, dtype=np.float32)
    block = Block(np.array([0, 4, 6]), sources, weights, np.arange(5, dtype=np.int32), *degrees)
    return Region(block, NONE, np.zeros(2, np.int64), np.array([0, 3]))


@pytest.mark.parametrize("keys", [{"model": "gcn"}, {}, {"aggregator": "gcn"}])
def test_three_boundary_nodes_at_a_tenth_give_the_exact_sum_on_average(keys):
    config, region = GnnKeys(trainer="full_graph", **keys), three_boundary_nodes()
    x = np.eye(5, dtype=np.float32)
    blocks = (sample_boundary(region, 0.1, key, True).block for key in range(3000))
    draws = np.array(
        [aggregate_inputs(config, block, x, block.rows) for block in blocks], np.float64
    )
    error = abs(draws.mean(0) - aggregate_inputs(config, region.block, x))
    assert (error <= 4 * draws.std(0) / 3000**0.5 + 1e-6).all()


def test_attention_sees_sampled_rows_unscaled():
    region, model = (
        three_boundary_nodes(),
        make_model(NativeOps(1), 4, 3, model="gat", num_layers=1),
    )
    draws = (sample_boundary(region, 0.5, key, True).block for key in range(99))
    block = next(block for block in draws if block.num_sources == 4)
    alike = np.ones((5, 4), np.float32)  # so that any shares that sum to 1 give one result
    sampled = model.outputs([block], alike[: block.num_sources]).final.numpy()
    np.testing.assert_allclose(
        sampled, model.outputs([region.block], alike).final.numpy(), atol=1e-6
    )


@pytest.mark.older_stack
def test_empty_sets_and_unlabelled_nodes_are_not_scored(caplog):
    graph = communities()
    values = graph.labels.values.copy()
    values[graph.split.valid] = values[graph.split.train[::2]] = -1
    graph = replace(graph, labels=replace(graph.labels, values=values))
    assert set(train("a", graph).metrics) == {"test", "test_accuracy", "test_macro_f1"}
    assert f"{(values < 0).sum()} node(s) of the split have no label" in caplog.text
    assert train("b", graph, eval_every=0).metrics == {}
    assert np.array_equal(pgl_dist.load_run("a").embeddings, pgl_dist.load_run("b").embeddings)


@pytest.mark.parametrize(
    ("change", "keys", "message"),
    [
        ({"labels": None}, {}, "needs labels"),
        ({"labels": Labels(np.full(240, -1, np.int32), ("a", "b"))}, {}, "No training node has"),
        ({}, {"learning_rate": 1e30}, "Lower learning_rate"),
        ({}, {"hidden_size": 2**16, "num_layers": 200}, "Lower hidden_size"),
    ],
)
def test_jobs_that_cannot_work_are_refused(change, keys, message):
    with pytest.raises(UserError, match=message):
        train("run", replace(communities(), **change), **keys)
    assert not Path("run/result.json").exists()


@pytest.mark.parametrize("recipe", ["reddit", "products", "arxiv", "yelp"])
@pytest.mark.slow
def test_the_large_recipes_run(recipe):
    graph = communities(multi_label=recipe == "yelp")
    keys = {"directed": None, "hidden_size": 16, "epoch": 10, "threads": 1}
    losses = pgl_dist.train(f"sage_full_{recipe}", graph, **keys).result["loss"]
    assert losses[-1] < losses[0]


@pytest.mark.parametrize(("recipe", "floor"), [("gcn_full", 0.8), ("sage_full", 0.78)])
@pytest.mark.slow
def test_accuracy_on_cora(real_data, recipe, floor):
    assert pgl_dist.train(recipe, dataset=real_data / "cora", threads=1).metrics["test"] >= floor


@pytest.mark.slow
def test_gat_accuracy_on_cora(real_data):
    run = pgl_dist.train(
        "gat_full", dataset=real_data / "cora", epoch=100, eval_every=10, threads=1
    )
    assert run.metrics["test"] >= 0.79


@pytest.mark.gpu
@pytest.mark.parametrize("model", ["gcn", "sage", "gat"])
def test_a_gpu_trains_as_a_cpu_does(model):
    on_gpu, on_cpu = (
        train(device, communities(), model=model, device=device) for device in ("gpu", "cpu")
    )
    np.testing.assert_allclose(on_gpu.result["loss"], on_cpu.result["loss"], atol=5e-3)

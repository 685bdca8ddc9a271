import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import pgl_dist
from pgl_dist.devices.host import Placement
from pgl_dist.distributed.group import Group
from pgl_dist.errors import UserError
from pgl_dist.graph.node_data import Split
from pgl_dist.models.gnn import inference, node_rows
from pgl_dist.sampling.blocks import whole_graph_block
from tests.support.sampled import SMALL, first_logits, trainer_of, uneven_graph, weights_of

MODELS = [
    {"model": "gcn", "skip_connection": True},
    {"model": "gcn", "preprocess": True},
    {"model": "sage", "preprocess": True, "num_layers": 3, "num_linear": 1, "norm": "layer"},
    {"model": "sage", "preprocess": True, "num_layers": 1, "hidden_size": 64},
    {"model": "sage", "num_layers": 3},
    {"model": "sage", "aggregator": "gcn"},
    {"model": "sage", "aggregator": "pool"},
    {"model": "gat", "heads": 2},
]


def whole_logits(trainer, graph):
    model = trainer.learner.model
    blocks = [whole_graph_block(graph)] * model.config.graph_layers
    return model.outputs(blocks, graph.features).final.numpy()


def train(recipe="sage_sampled", graph=None, **keys):
    return pgl_dist.train(recipe, graph or uneven_graph(), **{**SMALL, **keys})


@pytest.mark.older_stack
@pytest.mark.parametrize("keys", MODELS)
def test_full_fan_out_and_inference_give_the_whole_graphs_logits(keys, monkeypatch):
    monkeypatch.setattr(inference, "RUN_BYTES", 4000)
    monkeypatch.setattr(node_rows, "_MOST_BYTES_IN_MEMORY", 0)
    graph = uneven_graph()
    layers = keys.get("num_layers", 2) - keys.get("num_linear", 0)
    trainer = trainer_of("sage_sampled", graph, fan_out=[-1] * layers, **keys)
    expected = whole_logits(trainer, graph)
    loaded, logits = first_logits(trainer)
    np.testing.assert_allclose(logits, expected[loaded.batch.seeds], atol=1e-5)
    last = inference.Inference(trainer.layout, trainer.group, 1).run(trainer.learner.model).final
    np.testing.assert_allclose(last.read(graph.nodes), expected, atol=1e-5)


def test_inference_reads_a_bounded_number_of_rows_at_a_time(monkeypatch):
    monkeypatch.setattr(inference, "RUN_BYTES", 20_000)
    graph = pgl_dist.generate_graph(nodes=3000, edges=6000, features=8)
    trainer = trainer_of("sage_sampled", graph)
    sample, sizes = trainer.layout.sample, []

    def watched(rows, *rest):
        sizes.append(len((hop := sample(rows, *rest)).sources))
        return hop

    trainer.layout.sample = watched
    trainer.evaluate()
    assert sum(sizes) == 2 * len(graph.neighbors)
    assert max(sizes) < len(graph.neighbors) / 20


@pytest.mark.parametrize("policy", ["degree", "presample"])
@pytest.mark.parametrize("keys", [{}, {"preprocess": True}, {"model": "gat"}])
def test_any_cache_gives_the_same_logits(keys, policy):
    expected, rates = first_logits(trainer_of("sage_sampled", **keys))[1], []
    for cache in (0, "30%", "auto"):
        trainer = trainer_of("sage_sampled", cache=cache, cache_policy=policy, **keys)
        loaded, logits = first_logits(trainer)
        np.testing.assert_array_equal(logits, expected)
        rates.append(loaded.misses[0] / len(loaded.batch.rows))
    assert rates[0] == 1 and 0 < rates[1] < 0.7 and rates[2] == 0


@pytest.mark.slow
def test_presampling_beats_degree_where_training_nodes_are_clustered():
    graph = pgl_dist.generate_graph(nodes=3000, features=4, mixing=0.0)
    rows = np.flatnonzero(graph.labels.values == 0).astype(np.int32)
    graph = replace(graph, split=Split(rows, rows[:0], rows[:0]))
    rates = {}
    for policy in ("degree", "presample"):
        run = train(graph=graph, cache="15%", cache_policy=policy, epoch=1)
        rates[policy] = next(r["cache_miss_rate"] for r in run.history if r["kind"] == "epoch")
    assert rates["presample"] < 0.05 < 0.5 < rates["degree"]


@pytest.mark.parametrize("recipe", ["sage_sampled", "sage_unsupervised"])
@pytest.mark.slow
def test_threads_and_sampler_processes_change_no_batch(recipe):
    def arrays(**keys):
        for loaded in trainer_of(recipe, **keys).feed.stream(range(2, 12)):
            yield loaded.inputs
            for block in loaded.batch.blocks:
                yield from (block.offsets, block.sources, block.rows, block.weights)

    for keys in ({"remote_sample": True, "sample_workers": 3}, {"sample_workers": 4}):
        for found, expected in zip(arrays(**keys), arrays(), strict=True):
            np.testing.assert_array_equal(found, expected)


def test_the_best_model_is_kept_and_tested():
    graph = uneven_graph()
    run = train(epoch=12, eval_every=1, learning_rate=0.3)
    scores = [record for record in run.history if record["kind"] == "eval"]
    best = max(reversed(scores), key=lambda record: record["valid"])
    assert best is not scores[-1], "the last model is the best, so this proves nothing"
    assert (run.metrics["valid"], run.metrics["test"]) == (best["valid"], best["test"])
    short = train(epoch=best["epoch"], eval_every=0, learning_rate=0.3)
    assert short.metrics == {}
    np.testing.assert_equal(weights_of(run.path), weights_of(short.path))
    np.testing.assert_array_equal(run.embeddings, short.embeddings)
    assert run.embeddings.shape == (graph.num_nodes, SMALL["hidden_size"])


def test_an_epoch_is_logged_in_full():
    run = train("gcn_cached", cache="10%")
    record = next(record for record in run.history if record["kind"] == "epoch")
    assert record["samples"] == len(uneven_graph().split.train) < record["input_rows"]
    assert {"loss", "accuracy", "cache_miss_rate", "peak_rss_mb"} <= record.keys()
    for phase in ("sample", "copy", "forward", "backward", "update"):
        assert record["phase_seconds"][phase] > 0
    again = pgl_dist.train(run.path / "config.yaml", uneven_graph(), output="again")
    assert again.result["loss"] == run.result["loss"]


def test_several_labels_are_learnt():
    graph = pgl_dist.generate_graph(nodes=600, features=16, classes=3, multi_label=True)
    keys = {"learning_rate": 0.03, "hidden_size": 32}
    assert train(graph=graph, epoch=8, **keys).metrics["test"] > 0.75
    assert train(graph=graph, epoch=0, **keys).metrics["test"] < 0.7


def test_a_split_may_be_missing_or_hold_unlabelled_nodes(caplog):
    graph = uneven_graph()
    assert train(graph=replace(graph, split=None)).metrics.keys() >= {"valid", "test"}
    assert train(split=[1.0, 0.0, 0.0]).metrics == {}
    values = graph.labels.values.copy()
    values[graph.split.train[:7]] = -1
    run = train(graph=replace(graph, labels=replace(graph.labels, values=values)))
    epoch = next(record for record in run.history if record["kind"] == "epoch")
    assert epoch["samples"] == len(graph.split.train) - 7
    assert "7 node(s) of the split have no label" in caplog.text


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"fan_out": [5, 5, 5]}, "2 graph layer"),
        ({"fan_out": [0, 5]}, "at least 1"),
        ({"cache": -1}, "such as 512MB"),
        ({"cache": "120%"}, "such as 512MB"),
        ({"cache": "draws"}, "such as 512MB"),
        ({"cache_policy": "degree"}, "needs a cache"),
        ({"cache": "auto", "data_device": "gpu"}, "cache has no use"),
        ({"model": "gat", "preprocess": True}, "preprocess=false"),
        ({"data_device": "uva", "device": "cpu"}, "needs a GPU"),
        ({"graph_device": "gpu", "device": "cpu"}, "needs a GPU"),
        ({"layout": "distributed", "remote_sample": True}, "remote_sample=false"),
        ({"partition_method": "metis"}, "does not partition"),
        ({"layout": "closure", "partition_balance": "edges"}, "Remove partition_balance"),
        ({"trainer": "unsupervised", "neg_num": 10**12}, "Lower neg_num"),
        ({"neg_num": 2}, "neg_num belongs to task=link"),
        ({"trainer": "unsupervised", "preprocess": True}, "edges that a step is to predict"),
        ({"trainer": "unsupervised", "layout": "closure"}, "layout=replicated"),
        ({"graph": replace(uneven_graph(), labels=None)}, "labels="),
    ],
)
def test_what_cannot_work_is_refused(keys, message):
    with pytest.raises(UserError, match=message):
        train(**keys, output="run")
    assert not Path("run").exists()


@pytest.mark.parametrize(
    ("recipe", "floor"),
    [("sage_sampled", 0.78), ("gcn_cached", 0.78), ("sage_unsupervised", 0.70)],
)
@pytest.mark.slow
def test_the_recipes_learn_cora(real_data, cli, recipe, floor):
    epoch = 4 if recipe == "sage_unsupervised" else 60
    words = [f"dataset={real_data / 'cora'}", f"epoch={epoch}", "output=run", "threads=1"]
    assert cli("train", recipe, *words)[0] == 0
    assert json.loads(Path("run/result.json").read_text())["metrics"]["test"] >= floor


def test_a_closure_holds_all_that_its_rank_reads():
    graph, seeds = pgl_dist.generate_graph(nodes=900, edges=900, features=4, directed=True), []
    for rank in range(3):
        group = Group("cpu", Placement(rank, 3))
        group.gather_json = lambda value=None: [value] * 3
        keys = {"num_layers": 3, "fan_out": [-1, -1, -1], "cache": "100%"}
        trainer = trainer_of("gcn_cached", graph, group, **keys)
        loaded = list(trainer.feed.stream(range(trainer.steps_per_epoch)))
        read = np.unique(np.concatenate([each.batch.rows for each in loaded]))
        np.testing.assert_array_equal(read, trainer.layout.cacheable_rows())
        assert len(read) < 0.7 * graph.num_nodes
        assert not any(each.misses[0] for each in loaded)
        seeds += [each.batch.seeds for each in loaded]
    np.testing.assert_array_equal(np.sort(np.concatenate(seeds)), graph.split.train)

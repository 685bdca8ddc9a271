"""Real ranks against one rank."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pytest

import pgl_dist
from pgl_dist.distributed.join import join_group
from pgl_dist.graph.node_data import Split
from pgl_dist.models.gnn.sampled.trainer import SampledTrainer
from tests.support.ranks import on_ranks
from tests.support.sampled import SMALL, trainer_of, uneven_graph, weights_of


def few_seeds():
    """In batches of 2, some ranks get no seed. One rank at most has a validation node."""
    graph = uneven_graph()
    split = graph.split
    return replace(graph, split=Split(split.train[:3], split.valid[:1], split.test))


def one_seed_over():
    graph = pgl_dist.generate_graph(nodes=4200, edges=9000, features=4)
    return replace(graph, split=Split(*np.split(graph.nodes, [4097, 4150])))


JOBS = {
    "sage": ("sage_sampled", uneven_graph, {"fan_out": [2, 3], "remote_sample": True}),
    "closure": ("gcn_cached", uneven_graph, {"cache": "20%", "cache_policy": "presample"}),
    "preprocess": ("gcn_cached", uneven_graph, {"preprocess": True}),
    "idle": ("sage_sampled", few_seeds, {"batch_size": 2, "model": "gat"}),
    "one_over": ("sage_sampled", one_seed_over, {"batch_size": 4096}),
    "edges": ("sage_unsupervised", uneven_graph, {"batch_size": 700, "neg_num": 3}),
    "shared": (
        "sage_unsupervised",
        few_seeds,
        {"batch_size": 900, "neg_num": 4, "neg_share": True},
    ),
}
RESUMED = ("closure", "edges")


def train(name, output, **more):
    recipe, graph, keys = JOBS[name]
    keys = {**SMALL, "eval_every": 1, **keys, **more}
    return pgl_dist.train(recipe, graph(), output=output, **keys)


def interrupt(name, output):
    """Fails in the second epoch, with a checkpoint of the step before."""
    step = SampledTrainer._step

    def failing(self, number, loaded):
        if number > self.steps_per_epoch:
            raise InterruptedError
        return step(self, number, loaded)

    with patch.object(SampledTrainer, "_step", failing), suppress(InterruptedError):
        train(name, output, checkpoint_seconds=0.0)
    assert not Path(output, "result.json").exists()


def first_gradient(recipe):
    """After one step, Adam's mean is a tenth of the gradient."""
    with join_group("cpu") as group:
        trainer = trainer_of(recipe, group=group, weight_decay=0.0, fan_out=[2, 3])
        next(trainer.train(0))
        return 10 * trainer.state_dict()["adam.mean"] if group.rank == 0 else None


def on_each_rank(names):
    for name in names:
        train(name, name)
    for name in RESUMED:
        train(name, f"resumed-{name}", resume=True)
    for recipe in ("sage_sampled", "sage_unsupervised"):
        if (gradient := first_gradient(recipe)) is not None:
            np.save(recipe, gradient)
    recipe, graph, _ = JOBS["idle"]
    pgl_dist.train(recipe, graph(), **{**SMALL, "batch_size": 2}, norm="batch", output="normed")


def assert_same_run(path, expected):
    run = pgl_dist.load_run(path)
    np.testing.assert_allclose(run.result["loss"], expected.result["loss"], rtol=1e-4)
    np.testing.assert_allclose(run.embeddings, expected.embeddings, atol=1e-3, err_msg=path)
    for name, values in weights_of(expected.path).items():
        np.testing.assert_allclose(weights_of(path)[name], values, atol=1e-3, err_msg=path)
    assert run.metrics == pytest.approx(expected.metrics, abs=0.03)
    samples = [[r["samples"] for r in x.history if r["kind"] == "epoch"] for x in (run, expected)]
    assert samples[0] == samples[1]


@pytest.mark.parametrize(("ranks", "names"), [(2, list(JOBS)), (4, ["idle", "one_over"])])
@pytest.mark.slow
def test_ranks_train_as_one_rank_does(ranks, names):
    for name in RESUMED:
        interrupt(name, f"resumed-{name}")
    on_ranks(ranks, on_each_rank, names)
    alone = {name: train(name, f"alone-{name}") for name in {*names, *RESUMED}}
    for name in names:
        assert_same_run(name, alone[name])
    for name in RESUMED:
        assert_same_run(f"resumed-{name}", alone[name])
    for recipe in ("sage_sampled", "sage_unsupervised"):
        gradient = first_gradient(recipe)
        assert np.abs(gradient).max() > 0.01
        np.testing.assert_allclose(np.load(f"{recipe}.npy"), gradient, atol=1e-5)
    assert np.isfinite(pgl_dist.load_run("normed").embeddings).all()


@pytest.mark.parametrize("name", ["sage", "edges"])
def test_a_resumed_run_repeats_an_unbroken_one(name):
    interrupt(name, "run")
    resumed, unbroken = train(name, "run", resume=True), train(name, "unbroken")
    np.testing.assert_equal(weights_of(resumed.path), weights_of(unbroken.path))
    np.testing.assert_array_equal(resumed.embeddings, unbroken.embeddings)
    assert resumed.metrics == unbroken.metrics


def test_a_run_that_resumes_without_evaluation_keeps_its_last_weights():
    interrupt("idle", "run")
    resumed = train("idle", "run", resume=True, eval_every=0)
    unbroken = train("idle", "unbroken", eval_every=0)
    np.testing.assert_equal(weights_of(resumed.path), weights_of(unbroken.path))

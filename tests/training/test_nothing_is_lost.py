"""Work is saved before it is scored, and a warm start always resumes."""

import shutil
import signal
from pathlib import Path

import numpy as np
import pytest

import pgl_dist
from pgl_dist import UserError
from pgl_dist.errors import Stopped
from pgl_dist.evaluation import probe
from pgl_dist.models.gnn.full_graph.trainer import FullGraphTrainer
from pgl_dist.models.skipgram.trainer import SkipGramTrainer
from pgl_dist.training.loop import Loop
from tests.support.jobs import JOBS
from tests.support.stopping import train_until

RECIPE, KEYS = JOBS["skipgram"][0], {**JOBS["skipgram"][1], "epoch": 3}
GROWN = {**KEYS, "dataset": "generated:nodes=360"}


class Killed(BaseException):
    pass


def kill(*_, **__):
    raise Killed


def signal_in(monkeypatch, owner, name, number):
    """Sends a real signal at the start of each call, and returns a list of the calls."""
    function, calls = getattr(owner, name), []

    def signalling(*arguments):
        calls.append(arguments)
        signal.raise_signal(number)
        return function(*arguments)

    monkeypatch.setattr(owner, name, signalling)
    return calls


def outcome(run):
    records = [(r["kind"], r["step"], r.get("loss"), r.get("micro_f1")) for r in run.history]
    return run.embeddings.tobytes(), run.metrics, records


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_in_the_last_scoring_finds_everything_saved(monkeypatch, number):
    unbroken = pgl_dist.train(RECIPE, **KEYS)
    with monkeypatch.context() as patched:
        calls = signal_in(patched, probe, "_fit_logistic", number)
        with pytest.raises(Stopped, match=r"The vectors are in .*embeddings\.npy") as stop:
            pgl_dist.train(RECIPE, output="run", **KEYS)
    assert stop.value.signal_number == number and len(calls) == 1
    np.testing.assert_array_equal(np.load("run/embeddings.npy"), unbroken.embeddings)
    assert Path("run/nodes.txt").exists() and Path("run/model/node_embedding_part0").exists()
    monkeypatch.setattr(SkipGramTrainer, "train", kill)  # no step is taken again
    assert outcome(pgl_dist.train(RECIPE, output="run", resume=True, **KEYS)) == outcome(unbroken)


@pytest.mark.slow
def test_a_signal_cuts_an_earlier_scoring_short_and_the_resumed_job_repeats_it(monkeypatch):
    keys = {**KEYS, "eval_every": 1}
    with monkeypatch.context() as patched, pytest.raises(Stopped, match="at step 3"):
        calls = signal_in(patched, probe, "_fit_logistic", signal.SIGTERM)
        pgl_dist.train(RECIPE, output="run", **keys)
    assert len(calls) == 1
    resumed = pgl_dist.train(RECIPE, output="run", resume=True, **keys)
    assert outcome(resumed) == outcome(pgl_dist.train(RECIPE, **keys))


def test_a_gnn_that_dies_in_its_last_evaluation_loses_no_step(monkeypatch):
    recipe, keys = JOBS["full_graph"]
    keys = {**keys, "eval_every": 4}
    unbroken = pgl_dist.train(recipe, epoch=4, **keys)
    with monkeypatch.context() as patched, pytest.raises(Killed):
        patched.setattr(FullGraphTrainer, "evaluate", kill)
        pgl_dist.train(recipe, epoch=4, output="run", **keys)
    monkeypatch.setattr(FullGraphTrainer, "train", kill)
    run = pgl_dist.train(recipe, epoch=4, output="run", resume=True, **keys)
    assert outcome(run) == outcome(unbroken)
    assert [path.name for path in Path("run/checkpoint").iterdir()] == ["step-000000000004"]


@pytest.fixture
def old():
    return pgl_dist.train(RECIPE, output="old", **KEYS)


@pytest.mark.parametrize("named_again", [False, True])
@pytest.mark.parametrize("freeze", [False, True])
@pytest.mark.slow
def test_a_warm_start_resumes_once_its_source_is_gone(old, named_again, freeze):
    keys = {**GROWN, "freeze": freeze}
    unbroken = pgl_dist.train(RECIPE, init_from="old", **keys)
    train_until(2, RECIPE, output="run", init_from="old", **keys)
    shutil.rmtree("old")
    keys |= {"init_from": "old"} if named_again else {}
    run = pgl_dist.train(RECIPE, output="run", resume=True, **keys)
    assert outcome(run) == outcome(unbroken)
    assert run.config.init_from.endswith("old")


def test_a_warm_start_is_saved_before_its_first_step(old, monkeypatch):
    unbroken = pgl_dist.train(RECIPE, init_from="old", **GROWN)
    with monkeypatch.context() as patched, pytest.raises(Killed):
        patched.setattr(SkipGramTrainer, "train", kill)
        pgl_dist.train(RECIPE, output="run", init_from="old", **GROWN)
    shutil.rmtree("old")
    assert outcome(pgl_dist.train(RECIPE, output="run", resume=True, **GROWN)) == outcome(unbroken)


@pytest.mark.parametrize("again", ["resume", "overwrite"])
@pytest.mark.parametrize("before_any_checkpoint", [False, True])
@pytest.mark.slow
def test_a_run_may_start_from_the_one_it_replaces(old, monkeypatch, again, before_any_checkpoint):
    keys, vectors = {**GROWN, "init_from": "old", "output": "old"}, np.array(old.embeddings)
    unbroken = pgl_dist.train(RECIPE, init_from="old", **GROWN)
    if before_any_checkpoint:
        with monkeypatch.context() as patched, pytest.raises(Killed):
            patched.setattr(Loop, "run", kill)
            pgl_dist.train(RECIPE, overwrite=True, **keys)
    else:
        train_until(2, RECIPE, overwrite=True, **keys)
    np.testing.assert_array_equal(pgl_dist.load_run("old").embeddings, vectors)
    assert outcome(pgl_dist.train(RECIPE, **keys, **{again: True})) == outcome(unbroken)
    assert not Path("old/.successor").exists()


@pytest.mark.parametrize("dataset", ["generated:nodes=100,features=4", "generated:nodes=100"])
@pytest.mark.parametrize("output", ["run", "old"])
@pytest.mark.slow
def test_a_gnns_warm_start_resumes_too(dataset, output):
    keys = {"dataset": dataset, "epoch": 4, "log_every": 1, "hidden_size": 8}
    keys["normalize_features"] = False
    pgl_dist.train("sage_full", output="old", **keys)
    unbroken = pgl_dist.train("sage_full", init_from="old", **keys)
    train_until(2, "sage_full", output=output, init_from="old", overwrite=True, **keys)
    if output != "old":
        shutil.rmtree("old")
    run = pgl_dist.train("sage_full", output=output, resume=True, **keys)
    assert outcome(run) == outcome(unbroken)


def test_a_gnn_may_take_its_features_from_the_run_it_replaces(old):
    keys = {"dataset": KEYS["dataset"], "features": "old", "epoch": 4, "log_every": 1}
    unbroken = pgl_dist.train("sage_full", **keys)
    train_until(2, "sage_full", output="old", overwrite=True, **keys)
    run = pgl_dist.train("sage_full", output="old", resume=True, **keys)
    assert outcome(run) == outcome(unbroken)


def test_a_run_cannot_gain_a_warm_start_and_freeze_needs_one(old):
    train_until(2, RECIPE, output="run", **KEYS)
    with pytest.raises(UserError, match="init_from was None"):
        pgl_dist.train(RECIPE, output="run", resume=True, init_from="old", **KEYS)
    with pytest.raises(UserError, match="needs init_from"):
        pgl_dist.train(RECIPE, output="new", resume=True, freeze=True, **KEYS)

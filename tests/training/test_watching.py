import json
import struct
from pathlib import Path

import numpy as np
import pytest

import pgl_dist
from pgl_dist import UserError
from pgl_dist.models.skipgram.trainer import SkipGramTrainer
from tests.support.jobs import JOBS
from tests.support.stopping import train_until


class Pruned(Exception):
    pass


def train(trainer, output="run", **more):
    recipe, keys = JOBS[trainer]
    return pgl_dist.train(recipe, **{**keys, "epoch": 4, "output": output, **more})


def after_epoch(number):
    return lambda record: record["kind"] == "epoch" and record["epoch"] == number


def prune(record):
    if record["step"] == 2:
        raise Pruned("not promising")


def scalars(folder):
    """(tag, step, value) from event files, whose records are framed by a length and checksums."""
    event = pytest.importorskip("tensorboardX.proto.event_pb2").Event
    found = []
    for path in Path(folder).glob("*tfevents*"):
        data = path.read_bytes()
        while data:
            (size,) = struct.unpack("<Q", data[:8])
            one, data = event.FromString(data[12 : 12 + size]), data[16 + size :]
            found += [(v.tag, one.step, v.simple_value) for v in one.summary.value]
    return found


@pytest.mark.parametrize("trainer", JOBS)
def test_the_callback_gets_every_record_and_only_a_bool_stops(trainer):
    seen = []
    run = train(trainer, eval_every=2, callback=lambda record: seen.append(record) or 17)
    assert seen == run.history
    assert [r["epoch"] for r in seen if r["kind"] == "eval"] == [2, 4]


@pytest.mark.parametrize("trainer", JOBS)
def test_a_run_that_the_callback_ends_is_whole(trainer):
    same_rate = {"schedule": "constant"} if trainer == "skipgram" else {}
    run = train(trainer, callback=after_epoch(2), **same_rate)
    short = train(trainer, "short", epoch=2, **same_rate)
    assert run.result["loss"] == short.result["loss"]
    assert run.metrics == short.metrics and run.history[-1]["kind"] == "eval"
    np.testing.assert_array_equal(run.embeddings, short.embeddings)
    Path("run/result.json").unlink()  # as if it was killed while it wrote its results
    assert len(train(trainer, resume=True, **same_rate).result["loss"]) == 2


def test_the_callback_can_end_a_run_inside_its_first_epoch():
    run = train("skipgram", callback=lambda record: np.float32(record.get("loss", 0)) > 0)
    assert [(r["kind"], r["step"]) for r in run.history] == [("step", 1), ("eval", 1)]
    assert run.metrics and run.result["loss"] == []


def test_the_callback_s_error_reaches_the_caller_and_the_run_resumes():
    with pytest.raises(Pruned):
        train("skipgram", callback=prune)
    assert [path.name for path in Path("run/checkpoint").iterdir()] == ["step-000000000002"]
    resumed = train("skipgram", resume=True)
    np.testing.assert_array_equal(resumed.embeddings, train("skipgram", "unbroken").embeddings)
    with pytest.raises(UserError, match="callback is a str"):
        train("skipgram", callback="print")


def test_a_trainer_can_end_its_run(monkeypatch):
    def evaluate(trainer):
        monkeypatch.setattr(SkipGramTrainer, "should_stop", True)
        return {"valid": 0.5}

    monkeypatch.setattr(SkipGramTrainer, "evaluate", evaluate)
    run = train("skipgram", eval_every=3)
    assert len(run.result["loss"]) == 3
    assert [r["epoch"] for r in run.history if r["kind"] == "eval"] == [3]


def test_curves_equal_the_records_once_each_after_a_resume(write):
    pytest.importorskip("tensorboardX")
    own = write("run/tensorboard/notes.txt", "the user's own")
    recipe, keys = JOBS["skipgram"]
    train_until(4, recipe, **keys, epoch=4, output="run", tensorboard=True)
    run = train("skipgram", resume=True, tensorboard=True)
    drawn = scalars("run/tensorboard")
    for kind, name in [("step", "loss"), ("epoch", "loss"), ("eval", "micro_f1")]:
        expected = [(r["step"], r[name]) for r in run.history if r["kind"] == kind]
        curve = [(step, value) for tag, step, value in drawn if tag == f"{kind}/{name}"]
        np.testing.assert_allclose(curve, expected, rtol=1e-6)
    train("skipgram", overwrite=True)
    assert list(Path("run/tensorboard").iterdir()) == [own.relative_to(Path.cwd())]


def test_without_tensorboardx_the_job_is_refused_before_it_replaces_a_run(monkeypatch):
    train("skipgram")
    monkeypatch.setattr("pgl_dist.training.recorder.find_spec", lambda name: None)
    with pytest.raises(UserError, match=r"pgl-dist\[tensorboard\]"):
        train("skipgram", tensorboard=True, overwrite=True)
    assert json.loads(Path("run/result.json").read_text())["metrics"]

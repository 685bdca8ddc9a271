import os
import signal
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest

import pgl_dist
from tests.support.jobs import JOBS
from tests.support.ranks import finish, on_ranks
from tests.training.kill_jobs import (
    family,
    kill_once,
    newest_checkpoint,
    start_job,
    stored,
    wait_until,
)

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
EPOCHS = 30
SLOW_DISK = """
import os, sys, time

def pause(event, arguments):
    if event == "open" and "checkpoint/partial/" in str(arguments[0]) and os.path.exists("slow"):
        time.sleep(0.04)

sys.addaudithook(pause)
"""


@pytest.fixture
def slow_saves(write, monkeypatch):
    """Inside `with slow_saves()`, a job sleeps at each file of a checkpoint. So it cannot finish
    before the test has stopped it, however busy the machine, and a kill lands inside a save."""
    folder = write("site/sitecustomize.py", SLOW_DISK).parent
    monkeypatch.setenv("PYTHONPATH", str(folder), prepend=os.pathsep)

    @contextmanager
    def slowed():
        marker = write("slow", "")
        yield
        marker.unlink()

    return slowed


def resume_and_repeat(trainers):
    for trainer in trainers:
        recipe, keys = JOBS[trainer]
        for run in (trainer, f"{trainer}-unbroken"):
            pgl_dist.train(recipe, output=run, epoch=EPOCHS, resume=True, eval_every=0, **keys)


def assert_resume_as_unbroken(*trainers):
    on_ranks(2, resume_and_repeat, trainers)
    for trainer in trainers:
        assert stored(trainer) == stored(f"{trainer}-unbroken"), trainer


@pytest.mark.slow
def test_each_gnn_trainer_survives_a_kill_of_another_process(slow_saves):
    victims = {"sampled": "rank 0", "unsupervised": "rank 1", "full_graph": "command"}
    with slow_saves():
        for trainer, victim in victims.items():
            job = start_job(trainer, trainer, EPOCHS, "checkpoint_seconds=0")
            assert kill_once(job, trainer, victim, delay=0.1) is not None
            assert not Path(trainer, "result.json").exists()
    assert_resume_as_unbroken(*victims)


@pytest.mark.slow
def test_ctrl_c_saves_and_a_relaunch_restarts_a_lost_rank(slow_saves):
    run, saving = "skipgram", ("skipgram", "skipgram", EPOCHS, "checkpoint_seconds=0")
    with slow_saves():
        job = start_job(*saving)
        wait_until(lambda: newest_checkpoint(run))
        job.send_signal(signal.SIGINT)
        output = job.communicate(timeout=200)[0]
        assert job.returncode > 128 and "resume=true" in output, output
        saved = newest_checkpoint(run)
        assert f"step {int(saved.name.partition('-')[2])}" in output, output

        job = start_job(*saving, "--restarts", 1)
        wait_until(lambda: newest_checkpoint(run) != saved)
        os.kill(family(job)["rank 1"], signal.SIGKILL)
    output = finish(job)
    assert "Rank 1 was killed" in output
    assert output.count("Resuming at step") == 2
    assert len(pgl_dist.load_run(run).result["loss"]) == EPOCHS
    assert_resume_as_unbroken(run)

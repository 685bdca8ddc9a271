import os
import signal
import sys
from pathlib import Path

import pytest

import pgl_dist
from tests.support.jobs import JOBS
from tests.support.ranks import finish, on_ranks
from tests.training.kill_jobs import (
    VICTIMS,
    family,
    kill_once,
    newest_checkpoint,
    start_job,
    stored,
    wait_until,
)

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
EPOCHS = 30


def resume_and_repeat():
    for trainer, (recipe, keys) in JOBS.items():
        for run in (trainer, f"{trainer}-unbroken"):
            pgl_dist.train(recipe, output=run, epoch=EPOCHS, resume=True, eval_every=0, **keys)


def test_each_trainer_survives_a_kill_and_each_process_may_be_the_victim():
    for trainer, victim in zip(JOBS, VICTIMS, strict=False):
        job = start_job(trainer, trainer, EPOCHS, "checkpoint_seconds=0")
        assert kill_once(job, trainer, victim, delay=0.01) is not None
        assert not Path(trainer, "result.json").exists()
    on_ranks(2, resume_and_repeat)
    for trainer in JOBS:
        assert stored(trainer) == stored(f"{trainer}-unbroken"), trainer


def test_ctrl_c_saves_and_a_relaunch_restarts_a_lost_rank():
    long_steps = {"dataset": "generated:nodes=20000", "batch_size": 20000}
    job, metrics = start_job("skipgram", "run", 80, **long_steps), Path("run/metrics.jsonl")
    wait_until(lambda: metrics.exists() and metrics.stat().st_size)
    job.send_signal(signal.SIGINT)
    output = job.communicate(timeout=60)[0]
    assert job.returncode > 128 and "resume=true" in output, output
    saved = newest_checkpoint("run")

    job = start_job("skipgram", "run", 80, "checkpoint_seconds=0.3", "--restarts", 1, **long_steps)
    wait_until(lambda: newest_checkpoint("run") != saved)
    os.kill(family(job)["rank 1"], signal.SIGKILL)
    output = finish(job)
    assert "Rank 1 was killed" in output
    assert output.count("Resuming at step") == 2
    assert len(pgl_dist.load_run("run").result["loss"]) == 80

"""A run outlives a change to the recipe that it began with."""

import numpy as np
import pytest

import pgl_dist

FORMER_BEST = {
    "epoch": 40,
    "walk_len": 40,
    "win_size": 5,
    "neg_num": 2,
    "neg_pool": 12,
    "learning_rate": 0.05,
    "init_range": 0.02,
    "smooth_rounds": 10,
    "smooth_hops": 2,
}
JOB = {"dataset": "generated:nodes=60", "embed_size": 8, "deterministic": True, "eval_every": 0}


def begin(source, **keys):
    """Leaves a run in the folder `run` that was interrupted after its third epoch."""

    def interrupt(record):
        if record["kind"] == "epoch" and record["epoch"] == 3:
            raise InterruptedError

    with pytest.raises(InterruptedError):
        pgl_dist.train(source, callback=interrupt, output="run", **JOB, **keys)


@pytest.mark.parametrize("own", [{}, {"smooth_rounds": 5, "win_size": 10, "neg_num": 5}])
@pytest.mark.parametrize("source", [FORMER_BEST, "best"], ids=["former", "present"])
def test_best_resumes_and_repeats_a_run_as_it_began(cli, source, own):
    expected = pgl_dist.train(source, **JOB, **own).embeddings
    begin(source, **own)
    words = [f"{name}={value}" for name, value in (JOB | own).items()]
    code, _, log = cli("train", "best", *words, "output=run", "resume=true")
    assert code == 0 and "Resuming at step" in log
    assert cli("train", "run/config.yaml", "output=again")[0] == 0
    for folder in ("run", "again"):
        assert np.array_equal(pgl_dist.load_run(folder).embeddings, expected)


def test_a_forgotten_key_is_the_only_one_that_is_refused():
    begin(FORMER_BEST, neg_num=3)
    with pytest.raises(pgl_dist.UserError, match=r"run: neg_num was 3 and is now 2\. Put"):
        pgl_dist.train("best", output="run", resume=True, **JOB)


@pytest.mark.parametrize("flag", ["overwrite", "resume"])
def test_a_new_run_takes_the_present_keys(flag):
    begin(FORMER_BEST)
    output = "run" if flag == "overwrite" else "new"
    run = pgl_dist.train("best", output=output, **{flag: True}, **JOB)
    assert run.config.win_size == pgl_dist.load_config("best").win_size != FORMER_BEST["win_size"]

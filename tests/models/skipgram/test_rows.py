"""`sharding=rows`, columns through gloo, and the choice of `sharding=auto`."""

import os
import signal
import time
from pathlib import Path

import numpy as np
import pytest

import pgl_dist
from pgl_dist.devices.host import placement
from pgl_dist.distributed.group import Group
from pgl_dist.distributed.host_link import SWITCH
from pgl_dist.errors import UserError
from pgl_dist.models.skipgram.keys import SkipGramConfig
from pgl_dist.models.skipgram.layout import layouts
from pgl_dist.models.skipgram.settings import settle
from pgl_dist.storage import chunks
from pgl_dist.tables import deals
from tests.support.ranks import finish, on_ranks, start_command
from tests.support.stopping import train_until

SMALL = {"dataset": "generated:nodes=901", "embed_size": 20, "threads": 1, "sharding": "rows"}
JOBS = {
    "plain": {"epoch": 10},
    "smoothed": {"epoch": 3, "smooth_rounds": 3, "table_dtype": "float16", "eval_every": 1},
    "program": {"epoch": 10, "engine": "program", "neg_sample_type": "inbatch"},
    "adagrad": {"epoch": 10, "optimizer": "adagrad", "learning_rate": 0.2},
    "shared": {"epoch": 4, "smooth_rounds": 3, "shared_embedding": True, "holdout": 0.1},
}
RESUMED = {"epoch": 10, "log_every": 2, "optimizer": "adam", "learning_rate": 0.003}


def use_small_pieces():
    deals._FEWEST_CHUNKS, chunks.CHUNK_BYTES = 32, 1 << 17


def train_all():
    use_small_pieces()
    for name, keys in JOBS.items():
        pgl_dist.train("deepwalk", output=name, **SMALL, **keys)
    pgl_dist.train("deepwalk", output="unbroken", **SMALL, **RESUMED)
    for name in ("same", "fewer", "alone"):
        train_until(34, "deepwalk", output=name, **SMALL, **RESUMED)
    pgl_dist.train("deepwalk", output="same", resume=True, **SMALL, **RESUMED)
    os.environ[SWITCH] = "0"
    pgl_dist.train("deepwalk", output="gloo", **SMALL, **JOBS["smoothed"])


def resume_on_fewer():
    pgl_dist.train("deepwalk", output="fewer", resume=True, **SMALL, **RESUMED)


@pytest.mark.slow
@pytest.mark.older_stack
def test_dealt_rows_learn_as_one_rank_does_and_resume_on_any_ranks():
    on_ranks(3, train_all)
    for name, keys in JOBS.items():
        many, one = pgl_dist.load_run(name), pgl_dist.train("deepwalk", **SMALL, **keys)
        assert many.result["table_layout"]["sharding"] == "rows"
        assert many.metrics["micro_f1"] > max(0.8, one.metrics["micro_f1"] - 0.03), name
        assert many.evaluate()["micro_f1"] == many.metrics["micro_f1"], name
        assert {record["samples"] for record in many.history if record["kind"] == "epoch"} == {901}
    for name, expected in (("same", "unbroken"), ("gloo", "smoothed")):
        ours, theirs = (pgl_dist.load_run(one).embeddings for one in (name, expected))
        np.testing.assert_allclose(ours, theirs, atol=0.01 if name == "gloo" else 0)

    on_ranks(2, resume_on_fewer)
    pgl_dist.train("deepwalk", output="alone", resume=True, **SMALL, **RESUMED)
    unbroken = pgl_dist.load_run("unbroken")
    for name in ("fewer", "alone"):
        run = pgl_dist.load_run(name)
        assert run.result["loss"][:2] == unbroken.result["loss"][:2]
        assert run.result["loss"][2] == pytest.approx(unbroken.result["loss"][2], rel=0.1)
        assert run.metrics["micro_f1"] > unbroken.metrics["micro_f1"] - 0.03


UNEQUAL = {"dataset": "generated:nodes=9000", "embed_size": 32, "walk_len": 4, "epoch": 1}
UNEQUAL |= {"smooth_rounds": 1, "eval_every": 0, "batch_size": 2}


def train_with_unequal_threads():
    chunks.CHUNK_BYTES = 1 << 17
    keys = UNEQUAL | {"log_every": 9000, "dataset": "generated:nodes=20000"}
    threads = 1 + 2 * placement().rank
    for sharding in ("rows", "replicated"):
        pgl_dist.train({}, output=sharding, sharding=sharding, threads=threads, **keys)
    for threads in (1, 3):
        pgl_dist.train({}, output=f"on-{threads}", deterministic=True, threads=threads, **UNEQUAL)


@pytest.mark.slow
def test_threads_decide_neither_where_ranks_meet_nor_a_deterministic_result():
    on_ranks(2, train_with_unequal_threads)
    one, three = (pgl_dist.load_run(name).embeddings for name in ("on-1", "on-3"))
    assert one.tobytes() == three.tobytes()


def save_the_start():
    use_small_pieces()
    pgl_dist.train("deepwalk", output="start", epoch=0, eval_every=0, **SMALL)


@pytest.mark.slow
def test_rows_start_as_on_one_rank():
    on_ranks(2, save_the_start)
    alone = pgl_dist.train("deepwalk", epoch=0, eval_every=0, **SMALL)
    assert np.array_equal(pgl_dist.load_run("start").embeddings, alone.embeddings)


@pytest.mark.slow
@pytest.mark.parametrize("layout", ["--ranks=2", "memory=163MB"])
def test_kills_at_random_moments_lose_nothing(layout):
    words = ["train", "fast", "dataset=generated:nodes=5000", "epoch=12", "threads=1", layout]
    words += ["eval_every=0", "checkpoint_seconds=0", "log_every=20", "resume=true"]
    finish(start_command(*words, "output=unbroken"))
    random = np.random.default_rng(0)
    for _ in range(3):
        saved = set(Path().glob("killed/checkpoint/step-*"))
        job = start_command(*words, "output=killed")
        while job.poll() is None and set(Path().glob("killed/checkpoint/step-*")) <= saved:
            time.sleep(0.002)
        time.sleep(0.03 * random.random())
        job.send_signal(signal.SIGKILL)
        job.communicate()
    assert "Resuming at step" in finish(start_command(*words, "output=killed"))
    killed, unbroken = map(pgl_dist.load_run, ("killed", "unbroken"))
    assert unbroken.result["table_layout"]["sharding"] == "rows"
    assert np.array_equal(killed.embeddings, unbroken.embeddings)


@pytest.mark.parametrize(
    ("nodes", "ranks", "keys", "expected"),
    [
        (9000, 8, {"smooth_rounds": 2}, ["rows"]),
        (7000, 8, {"smooth_rounds": 2}, ["replicated", "columns"]),
        (9000, 8, {}, ["replicated", "columns"]),
        (9000, 2, {}, ["replicated", "rows"]),
        (9000, 8, {"epoch": 40, "walk_len": 40}, ["replicated", "columns"]),
        (9000, 2, {"epoch": 40, "walk_len": 40}, ["replicated", "rows"]),
        (9000, 8, {"epoch": 39, "walk_len": 40}, ["columns"]),
        (9000, 2, {"epoch": 80, "walk_len": 10}, ["columns"]),
        (9000, 2, {"epoch": 5, "model": "line", "embed_size": 4096}, ["columns"]),
        (9000, 2, {"embed_size": 4096}, ["rows"]),
        (9000, 2, {"smooth_rounds": 2, "model": "node2vec"}, ["replicated", "columns"]),
        (9000, 2, {"smooth_rounds": 2, "deterministic": True}, ["columns"]),
        (9000, 4, {"smooth_rounds": 2, "num_emb_part": 3}, ["replicated"]),
    ],
)
def test_auto_tries_only_the_layouts_that_keep_the_quality(nodes, ranks, keys, expected):
    graph, config = (
        pgl_dist.generate_graph(nodes=nodes),
        settle(SkipGramConfig(**keys), Group("cpu")),
    )
    in_memory = [(one, why) for one, why in layouts(graph, config, ranks) if not one.on_disk]
    assert [layout.sharding for layout, _ in in_memory] == expected
    assert all(why for _, why in in_memory)


@pytest.mark.parametrize(
    "keys", [{"model": "node2vec"}, {"model": "line"}, {"deterministic": True}]
)
def test_rows_are_refused_where_they_would_change_what_was_asked_for(keys):
    with pytest.raises(UserError, match=r"sharding=rows cannot serve.*Set sharding=auto"):
        pgl_dist.train({}, **SMALL, **keys)


COLUMNS = SMALL | {"sharding": "columns", "epoch": 10, "batch_size": 128}


def train_columns_through_gloo():
    os.environ[SWITCH] = "0"
    pgl_dist.train("deepwalk", output="overlapped", **COLUMNS)


@pytest.mark.slow
@pytest.mark.older_stack
def test_scores_that_travel_during_the_next_step_learn_as_others_do():
    on_ranks(2, train_columns_through_gloo)
    ours, exact = (
        pgl_dist.load_run("overlapped"),
        pgl_dist.train("deepwalk", deterministic=True, **COLUMNS),
    )
    assert not np.allclose(ours.embeddings, exact.embeddings, atol=1e-3)
    assert ours.result["loss"][-1] == pytest.approx(exact.result["loss"][-1], rel=0.05)
    assert ours.metrics["micro_f1"] > max(0.8, exact.metrics["micro_f1"] - 0.02)


SHORT = {"dataset": "generated:nodes=3000", "embed_size": 32, "threads": 1, "epoch": 4}


def train_a_short_run():
    for sharding in ("auto", "replicated"):
        pgl_dist.train("deepwalk", output=sharding, sharding=sharding, **SHORT)
    pgl_dist.train("deepwalk", output="seldom", sharding="replicated", merge_every=999, **SHORT)


@pytest.mark.slow
def test_a_short_run_learns_on_ranks_where_copies_that_merge_each_epoch_do_not():
    on_ranks(4, train_a_short_run)
    alone = pgl_dist.train("deepwalk", **SHORT).metrics["micro_f1"]
    auto, copies, seldom = (
        pgl_dist.load_run(name).metrics["micro_f1"] for name in ("auto", "replicated", "seldom")
    )
    assert auto > alone - 0.02 and copies > alone - 0.1 and seldom < alone - 0.2


def train_by_rows():
    pgl_dist.train("deepwalk", output="rows", epoch=1, eval_every=0, **SMALL)


@pytest.mark.slow
def test_plain_tables_by_rows_on_many_ranks_are_warned_of():
    on_ranks(3, train_by_rows)
    assert any("by rows on 3 ranks" in text for text in pgl_dist.load_run("rows").warnings)

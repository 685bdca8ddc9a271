import json
import os
import time
from pathlib import Path

import numpy as np
import pytest

import pgl_dist
from pgl_dist.devices.host import placement
from pgl_dist.distributed.host_link import SWITCH
from pgl_dist.storage.tensor_file import TensorFile
from tests.support.paths import ROOT
from tests.support.ranks import finish, free_port, on_ranks, start_command, start_fleetrun

pytestmark = pytest.mark.slow

# 301 walks in batches of 100 leave one walk, and so leave some ranks without any.
SMALL = {"dataset": "generated:nodes=301,directed=true,edges=500", "epoch": 1, "batch_size": 100}
SMALL |= {"embed_size": 20, "walk_len": 12, "deterministic": True, "init_range": 0.1}
JOBS = {
    f"{name}-{optimizer}": {"optimizer": optimizer, **engine, **more}
    for name, engine in [
        ("fused", {"engine": "fused"}),
        ("program", {"engine": "program"}),
        ("stock", {"engine": "program", "stock_operators": True}),
    ]
    for optimizer, more in [
        ("sgd", {"neg_sample_type": "inbatch"}),
        ("adagrad", {"shared_embedding": True}),
        ("adam", {"learning_rate": 0.0025}),
    ]
}
WORDS = [f"{name}={value}" for name, value in SMALL.items()]


def train_all(folder):
    for name, keys in JOBS.items():
        pgl_dist.train("deepwalk", output=f"{folder}/{name}", eval_every=0, **SMALL, **keys)


def train_all_and_one_on_gloo(folder):
    train_all(folder)
    os.environ[SWITCH] = "0"
    pgl_dist.train("deepwalk", output="gloo", eval_every=0, **SMALL, **JOBS["fused-sgd"])


def tables(run):
    return {path.name: TensorFile(path).read() for path in Path(run, "model").iterdir()}


def assert_same_tables(run, expected):
    assert tables(run).keys() == tables(expected).keys()
    for name, block in tables(expected).items():
        np.testing.assert_allclose(tables(run)[name], block, atol=1e-4, err_msg=f"{run} {name}")


@pytest.mark.parametrize("ranks", [pytest.param(2, marks=pytest.mark.older_stack), 3])
def test_ranks_give_one_ranks_tables(ranks):
    train_all("one")
    on_ranks(ranks, train_all_and_one_on_gloo, "many")
    assert_same_tables("gloo", "one/fused-sgd")
    gloo, shared = (pgl_dist.load_run(run).result["loss"] for run in ("gloo", "many/fused-sgd"))
    assert gloo == pytest.approx(shared, rel=1e-4)
    for name in JOBS:
        assert_same_tables(f"many/{name}", f"one/{name}")
        many, one = (pgl_dist.load_run(f"{folder}/{name}").result for folder in ("many", "one"))
        assert many["world_size"] == len(many["peak_rss_mb"]) == ranks
        assert many["loss"] == pytest.approx(one["loss"], rel=1e-4)
        assert min(many["bytes_sent"]) > 0
        routes = {"fused": None, "program": "fused", "stock": "stock"}
        assert many["operators"] == routes[name.partition("-")[0]]


@pytest.mark.older_stack
def test_two_launchers_train_together():
    hosts = ["--master", f"127.0.0.1:{free_port()}", "--nnodes", "2", "--rank"]
    script = [ROOT / "train_distributed_gpu.py", *WORDS, "output=two"]
    launchers = [start_fleetrun(1, *script, options=[*hosts, str(host)]) for host in range(2)]
    outputs = [finish(launcher) for launcher in launchers]
    assert all("2 ranks on CPU with gloo" in output for output in outputs)
    assert "engine program" in outputs[0]
    assert_same_tables("two", pgl_dist.train("deepwalk", **SMALL).path)


def test_two_jobs_at_once_do_not_clash_and_a_ranks_mistake_is_one_message():
    """The mistake is found only once the ranks have met."""
    good = start_command("train", "deepwalk", *WORDS, "output=good", "--ranks", 2)
    mistaken = start_command("train", "dataset=missing.txt", "--ranks", 2)
    output = mistaken.communicate()[0]
    assert "micro_f1" in finish(good)
    assert json.loads(Path("good/result.json").read_text())["world_size"] == 2
    assert_same_tables("good", pgl_dist.train("deepwalk", eval_every=0, **SMALL).path)
    assert mistaken.returncode == 2
    assert output.count("error:") == 1
    assert "missing.txt" in output
    assert "Traceback" not in output


def train_with_a_slow_save():
    import paddle

    from pgl_dist.storage.piece_file import PieceFile

    write, inside = PieceFile.write, Path("rank-0-is-in-gloo")

    def slow_write(file, piece):
        if file.path.name == "node_embedding_part7":  # the last rank's
            time.sleep(0.5)  # for rank 0 to get as far as it can
            Path("seen").write_text(str(inside.exists()))
        return write(file, piece)

    def noted(collective):
        def call(*arguments, **options):
            inside.touch()
            result = collective(*arguments, **options)
            inside.unlink()
            return result

        return call

    if placement().rank == 0:
        for name in ("all_reduce", "all_gather", "barrier", "broadcast"):
            setattr(paddle.distributed, name, noted(getattr(paddle.distributed, name)))
    PieceFile.write, os.environ[SWITCH] = slow_write, "0"
    pgl_dist.train("deepwalk", output="slow", **SMALL)


def test_a_slow_save_is_not_awaited_in_gloo_which_would_give_up():
    on_ranks(2, train_with_a_slow_save)
    assert Path("seen").read_text() == "False"
    assert len(tables("slow")) == 16

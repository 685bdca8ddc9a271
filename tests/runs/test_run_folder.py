import json
from pathlib import Path

import numpy as np
import pytest

import pgl_dist
from pgl_dist import UserError
from pgl_dist.devices.paddle_import import import_paddle
from pgl_dist.storage.crc import file_checksum
from pgl_dist.storage.tensor_file import TensorFile, write_tensor

SMALL = {"dataset": "generated:nodes=200", "epoch": 3, "embed_size": 20, "deterministic": True}


@pytest.fixture
def run():
    return pgl_dist.train(
        "deepwalk", output="run", batch_size=64, log_every=5, eval_every=2, **SMALL
    )


@pytest.mark.older_stack
def test_paddle_opens_every_block(run):
    load = import_paddle().load
    assert len(list((run.path / "model").iterdir())) == 16
    for table in ("v_node_embedding", "node_embedding"):
        blocks = [np.array(load(str(run.path / f"model/{table}_part{i}"))) for i in range(8)]
        assert np.hstack(blocks).shape == (200, 20)
    assert np.array_equal(np.hstack(blocks), run.embeddings)
    assert (run.path / "model/node_embedding_part0").stat().st_nlink == 2


@pytest.mark.older_stack
@pytest.mark.parametrize("dtype", ["float32", "float64", "int32", "int64", "uint8", "bool"])
def test_tensor_files_are_paddles(tmp_path, dtype):
    paddle, array = import_paddle(), np.arange(900).reshape(300, 3).astype(dtype)[:, 1:]
    assert write_tensor(tmp_path / "ours", array) == file_checksum(tmp_path / "ours")
    paddle.save(paddle.to_tensor(array.copy()), "theirs", use_binary_format=True)
    assert Path("ours").read_bytes() == Path("theirs").read_bytes()
    assert np.array_equal(TensorFile(Path("theirs")).read(slice(7, 9)), array[7:9])


def test_the_stored_config_repeats_the_run(run):
    assert (run.config.engine, run.config.num_emb_part) == ("fused", 8)
    again = pgl_dist.train(run.path / "config.yaml", output="again")
    assert np.array_equal(again.embeddings, run.embeddings)


def test_metrics_follow_log_every_and_eval_every(run):
    records = list(map(json.loads, (run.path / "metrics.jsonl").read_text().splitlines()))
    steps = {kind: [r["step"] for r in records if r["kind"] == kind] for kind in ("step", "eval")}
    assert steps == {"step": [5, 10], "eval": [8, 12]}
    assert len(run.result["loss"]) == len(run.result["epoch_seconds"]) == 3
    assert run.metrics["micro_f1"] == records[-1]["micro_f1"]
    assert pgl_dist.train("deepwalk", eval_every=0, **SMALL).metrics == {}


def test_a_run_is_replaced_only_on_request_and_by_a_job_that_starts(run, write):
    before, notes = run.embeddings.copy(), write("run/notes.txt", "mine")
    with pytest.raises(UserError, match="overwrite=true"):
        pgl_dist.train("deepwalk", output="run", **SMALL)
    with pytest.raises(UserError, match="missing"):
        pgl_dist.train("deepwalk", output="run", overwrite=True, dataset="missing")
    assert np.array_equal(pgl_dist.load_run("run").embeddings, before)
    after = pgl_dist.train("deepwalk", output="run", overwrite=True, seed=1, **SMALL)
    assert not np.array_equal(after.embeddings, before)
    assert notes.exists()


def test_a_users_own_files_are_never_replaced(write):
    write("mine/config.yaml", "epoch: 1")
    with pytest.raises(UserError, match="not a run folder"):
        pgl_dist.train("deepwalk", output="mine", overwrite=True, **SMALL)


def test_default_folders_are_numbered_and_a_refused_job_leaves_none():
    with pytest.raises(UserError):
        pgl_dist.train("deepwalk", dataset="missing")
    for _ in range(2):
        pgl_dist.train("deepwalk", eval_every=0, **SMALL)
    assert {p.name for p in Path("runs").iterdir()} == {
        "deepwalk-generated",
        "deepwalk-generated-2",
    }


def test_a_newer_format_is_refused(run):
    (run.path / "run.json").write_text('{"format": 99}')
    with pytest.raises(UserError, match="Upgrade"):
        pgl_dist.load_run(run.path)


def test_a_broken_link_called_runs_is_refused():
    Path("runs").symlink_to("gone")
    with pytest.raises(UserError, match="cannot be written"):
        pgl_dist.train("deepwalk", **SMALL)


def test_the_stored_config_names_the_same_data(write):
    write("data/pa.txt", "1~1\n2~1\n")
    write("pa.txt", "8~9\n")
    Path("labels.json").symlink_to(write("blob", '{"p:1": "x"}'))
    keys = {"relations": {"p-a": "pa.txt"}, "separator": "~", "labels": "labels.json"}
    first = pgl_dist.train("deepwalk", dataset="data", epoch=1, eval_every=0, **keys)
    assert Path(first.config.labels).name == "labels.json"
    again = pgl_dist.train(first.path / "config.yaml", output="again")
    assert list(again.ids) == list(first.ids) == ["a:1", "p:1", "p:2"]


def test_damaged_labels_are_named(run, write):
    write("run/labels.npz", "junk")
    with pytest.raises(UserError, match=r"labels\.npz is damaged"):
        pgl_dist.load_run("run").export("v.txt")


def test_an_export_is_never_named_as_if_it_were_compressed(run):
    with pytest.raises(UserError, match="not compressed"):
        run.export("v.txt.gz", "word2vec")


def test_relations_without_a_dataset_are_stored_in_full(write):
    path = write("pa.txt", "1 1\n2 1\n")
    keys = {"dataset": None, "relations": {"p-a": "pa.txt"}, "epoch": 1, "eval_every": 0}
    assert pgl_dist.train("deepwalk", **keys).config.relations == {"p-a": str(path)}

import errno
import fcntl
import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import pgl_dist
from pgl_dist import JobError, UserError
from pgl_dist.devices.host import placement
from pgl_dist.runs import checkpoints
from pgl_dist.runs.claim import LOCK
from pgl_dist.storage.piece_file import PieceFile
from tests.support.jobs import JOBS
from tests.support.ranks import on_ranks
from tests.support.stopping import train_until

RECIPE, KEYS = JOBS["skipgram"][0], {**JOBS["skipgram"][1], "epoch": 4, "output": "run"}


def resume(**keys):
    return pgl_dist.train(RECIPE, **{**KEYS, "resume": True, **keys})


def records(run):
    lines = (run.path / "metrics.jsonl").read_text().splitlines()
    return [(r["kind"], r["step"], r.get("loss")) for r in map(json.loads, lines)]


def snapshot(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("[!.]*") if path.is_file()}


@pytest.mark.parametrize("optimizer", ["sgd", "adagrad", "adam"])
def test_a_stopped_run_goes_on_in_mid_epoch_on_either_engine(optimizer):
    keys = {"optimizer": optimizer, "learning_rate": 0.01}
    unbroken = resume(output="unbroken", **keys)
    train_until(4, RECIPE, **{**KEYS, **keys})
    assert [path.name for path in Path("run/checkpoint").iterdir()] == ["step-000000000005"]
    with pytest.raises(UserError, match="resume=true"):
        pgl_dist.load_run("run")
    shutil.copytree("run", "copy")
    assert resume(**keys).embeddings.tobytes() == unbroken.embeddings.tobytes()
    assert records(resume(**keys)) == records(unbroken)
    other = resume(output="copy", engine="program", **keys)
    np.testing.assert_allclose(other.embeddings, unbroken.embeddings, atol=1e-4)


def test_resuming_a_finished_run_changes_nothing():
    resume()
    before = snapshot("run")
    resume(threads=1)
    assert snapshot("run") == before


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"walk_len": 9}, "walk_len was 10 and is now 9"),
        ({"dataset": "generated:nodes=300,seed=1"}, "the graph or its node data has changed"),
    ],
)
def test_another_job_is_refused_by_name(change, message):
    train_until(4, RECIPE, **KEYS)
    before = snapshot("run")
    with pytest.raises(UserError, match=message):
        resume(**change)
    assert snapshot("run") == before


@pytest.mark.parametrize("file", ["node_embedding_part3", "manifest.json"])
@pytest.mark.parametrize("damage", ["flip", "cut", "remove"])
def test_a_damaged_checkpoint_falls_back_on_the_one_before(file, damage, caplog):
    train_until(4, RECIPE, checkpoint_seconds=0, **KEYS)
    path = Path("run/checkpoint/step-000000000005", file)
    content = path.read_bytes()
    path.unlink()
    if damage == "flip":
        path.write_bytes(content.replace(b'"step": 5', b'"step": 7')[:-1] + b"\t")
    elif damage == "cut":
        path.write_bytes(content[:30])
    run, unbroken = resume(), resume(output="unbroken")
    assert "is damaged" in caplog.text
    assert run.embeddings.tobytes() == unbroken.embeddings.tobytes()
    assert records(run) == records(unbroken)


def test_without_a_sound_checkpoint_nothing_is_thrown_away():
    train_until(4, RECIPE, **KEYS)
    next(Path("run/checkpoint").glob("*/node_embedding_part0")).write_text("x")
    before = snapshot("run")
    with pytest.raises(UserError, match="overwrite=true"):
        resume()
    assert snapshot("run") == before


def test_a_full_disk_keeps_the_last_checkpoint(monkeypatch):
    train_until(4, RECIPE, **KEYS)

    def write_until_full(file, piece):
        file.path.write_text("the start of it")
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patched:
        patched.setattr(PieceFile, "write", write_until_full)
        with pytest.raises(JobError, match="Free some space"):
            resume()
    assert np.array_equal(resume().embeddings, resume(output="unbroken").embeddings)


def test_a_diverging_run_keeps_a_finite_checkpoint():
    with pytest.raises(UserError, match="learning_rate"):
        resume(optimizer="sgd", learning_rate=1e5, checkpoint_seconds=0)
    newest = max(Path("run/checkpoint").glob("step-*"))
    assert np.isfinite(checkpoints.TensorFile(newest / "node_embedding_part0").read()).all()


@pytest.mark.slow
def test_a_folder_that_is_busy_or_unwritable_is_refused(write):
    train_until(4, RECIPE, **KEYS)
    with Path("run", LOCK).open("a") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        with pytest.raises(UserError, match="Another job is using"):
            resume()
    with pytest.raises(UserError, match="cannot be written"):
        resume(output=write("file", "") / "run")


def test_a_job_that_cannot_fit_is_refused_with_the_estimate(monkeypatch):
    monkeypatch.setattr("pgl_dist.devices.memory.host_memory", lambda: 100 * 2**20)
    with pytest.raises(UserError, match=r"needs at least 164 MB.*may take 90 MB"):
        pgl_dist.train("deepwalk", dataset="generated", embed_size=2**13, epoch=0)


def across_ranks(trainer, output):
    recipe, keys = JOBS[trainer]
    more = {} if trainer == "skipgram" else {"dropout": 0}
    return recipe, {**keys, **more, "epoch": 6, "output": f"{trainer}-{output}", "resume": True}


def stop_all():
    for trainer in JOBS:
        recipe, keys = across_ranks(trainer, "3")
        train_until(3, recipe, **keys)


def resume_all(output):
    for trainer in JOBS:
        recipe, keys = across_ranks(trainer, output)
        assert pgl_dist.train(recipe, **keys).result["world_size"] == placement().size


@pytest.mark.older_stack
@pytest.mark.slow
def test_saved_on_2_ranks_and_resumed_on_1_and_3():
    on_ranks(2, stop_all)
    for trainer in JOBS:
        shutil.copytree(f"{trainer}-3", f"{trainer}-1")
    on_ranks(3, resume_all, "3")
    resume_all("1")
    resume_all("unbroken")
    for trainer in JOBS:
        unbroken = pgl_dist.load_run(f"{trainer}-unbroken")
        for ranks in (1, 3):
            run = pgl_dist.load_run(f"{trainer}-{ranks}")
            order = run.ids.rows_of(unbroken.ids)
            np.testing.assert_allclose(run.embeddings[order], unbroken.embeddings, atol=1e-4)


@pytest.mark.parametrize("engine", ["fused", "program"])
def test_profile_writes_a_call_tree_and_a_trace(cli, engine):
    words = [f"{name}={value}" for name, value in KEYS.items()]
    code, out, err = cli("train", RECIPE, *words, f"engine={engine}", "profile=true")
    assert code == 0, err
    assert Path("run/profile/calls-0.html").stat().st_size
    assert "Duration" in err
    if engine == "program":
        assert "step_tiles" in out
        assert json.loads(Path("run/profile/trace-0.json").read_text())["traceEvents"]

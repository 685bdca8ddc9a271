"""A run is replaced only by a whole one, and no file of the user's is ever lost."""

import json
import shutil
import stat
from pathlib import Path

import numpy as np
import pytest

import pgl_dist
from pgl_dist import UserError
from pgl_dist.runs import exports
from pgl_dist.runs.claim import LOCK, SUCCESSOR
from pgl_dist.storage.atomic import DRAFT_SUFFIX
from tests.support.paths import ROOT
from tests.support.stopping import train_until

JOB = {"dataset": "generated:nodes=60", "embed_size": 8, "deterministic": True, "eval_every": 0}


def train(**keys):
    return pgl_dist.train("fast", **{**JOB, "output": "run", **keys})


def files_of(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def test_a_job_that_fails_leaves_the_run_that_it_was_to_replace():
    train()
    before = files_of("run")
    with pytest.raises(UserError, match="learning_rate"):
        train(overwrite=True, learning_rate=50, optimizer="adam", epoch=3)
    assert before.items() <= files_of("run").items()
    assert train(overwrite=True, seed=1).config.seed == 1
    assert not Path("run", SUCCESSOR).exists()


def test_a_stopped_successor_resumes_and_takes_the_runs_place():
    old = np.array(train().embeddings)
    train_until(1, "fast", **JOB, output="run", overwrite=True, seed=1, log_every=1)
    assert np.array_equal(pgl_dist.load_run("run").embeddings, old)
    run = train(resume=True, seed=1)
    assert run.path == Path("run").resolve() == Path(run.config.output)
    assert np.array_equal(run.embeddings, train(seed=1, output="other").embeddings)


@pytest.mark.parametrize("moves", [0, 1, 4, 8])
def test_a_kill_while_the_runs_change_places_loses_nothing(monkeypatch, moves):
    train()
    expected = np.array(train(seed=1, output="other").embeddings)
    move, moved = Path.replace, []

    def dying(path, target):
        if path.parent.name == SUCCESSOR and Path(target).parent.name == "run":
            if len(moved) == moves:
                raise KeyboardInterrupt
            moved.append(path)
        return move(path, target)

    with monkeypatch.context() as patched, pytest.raises(KeyboardInterrupt):
        patched.setattr(Path, "replace", dying)
        train(overwrite=True, seed=1)
    assert np.array_equal(train(resume=True, seed=1).embeddings, expected)


def test_overwrite_needs_the_folder_named():
    with pytest.raises(UserError, match="needs output="):
        pgl_dist.train("fast", overwrite=True, **JOB)


@pytest.mark.parametrize("flag", ["overwrite", "resume"])
@pytest.mark.parametrize("marker", ['{"format": 1}', "[1]", "not JSON"])
def test_another_tools_run_is_left_alone(write, flag, marker):
    write("run/run.json", marker)
    write("run/model/weights", "theirs")
    write("run/checkpoint/step-1/state", "theirs")
    before = files_of("run")
    with pytest.raises(UserError, match="not a run folder"):
        train(**{flag: True})
    assert files_of("run") == before


@pytest.mark.parametrize("name", ["links/mine.csv", "model/notes.txt", "report.html"])
@pytest.mark.parametrize("format", [2, 3])
def test_a_file_that_the_run_did_not_record_is_never_replaced(write, name, format):
    if format == 2:
        shutil.copytree(ROOT / "tests/fixtures/run_format_2/finished", "run")
    else:
        train()
    own = write(f"run/{name}", "mine")
    with pytest.raises(UserError, match=f"did not write {name}"):
        train(overwrite=True)
    own.unlink()
    assert train(overwrite=True, seed=5).config.seed == 5


@pytest.mark.parametrize(
    "name", ["links/mine.csv", "nodes.txt", "schema.json", "checkpoint/notes.txt", "model/mine"]
)
def test_an_unfinished_run_takes_no_file_of_the_users(write, name):
    train_until(1, "fast", **JOB, output="run", log_every=1)
    own = write(f"run/{name}", "mine")
    for flag in ("resume", "overwrite"):
        with pytest.raises(UserError, match=f"did not write {name}"):
            train(**{flag: True})
    own.unlink()
    assert train(resume=True).ids


def test_a_file_that_appears_during_training_is_kept(write):
    with pytest.raises(UserError, match=r"did not write nodes\.txt"):
        train(callback=lambda record: write("run/nodes.txt", "mine"))
    assert Path("run/nodes.txt").read_text() == "mine"
    Path("run/nodes.txt").unlink()
    assert train(resume=True).ids


def test_files_of_other_names_outlast_a_new_run(write):
    train()
    own = [write(f"run/{name}", "mine") for name in (".x.partial", ".lock", "data/edges.csv")]
    draft = write(f"run/.model.0{DRAFT_SUFFIX}", "a killed job's")
    train(overwrite=True)
    assert [path.read_text() for path in own] == ["mine"] * 3
    assert not draft.exists()


@pytest.mark.parametrize("name", [LOCK, "metrics.jsonl", SUCCESSOR])
def test_a_link_in_a_received_run_is_not_followed(write, name):
    train_until(1, "fast", **JOB, output="run", log_every=1)
    target = write("precious", "mine")
    Path("run", name).unlink(missing_ok=True)
    Path("run", name).symlink_to(target)
    with pytest.raises(UserError, match=name):
        train(resume=True)
    assert target.read_text() == "mine"


def test_a_file_that_appears_during_an_export_is_kept(monkeypatch, write):
    def racing(source, draft):
        draft.write_text("ours")
        write("vectors.txt", "theirs")

    monkeypatch.setitem(exports.WRITERS, "word2vec", racing)
    with pytest.raises(UserError, match="exists"):
        train().export("vectors.txt")
    assert Path("vectors.txt").read_text() == "theirs"


@pytest.mark.parametrize("shared_folder", [False, True])
def test_a_run_of_private_data_is_private(write, shared_folder):
    edges = write("edges.txt", "a b\nb c\nc a\nc d\n")
    assert train(dataset=edges, output="open").path.stat().st_mode & stat.S_IROTH
    edges.chmod(0o600)
    if shared_folder:
        write("run/notes.txt", "for everyone")
    run = train(dataset=edges)
    recorded = json.loads((run.path / "run.json").read_text())["files"]
    for name in recorded:
        gates = run.path, run.path / name.partition("/")[0]
        assert any(not gate.stat().st_mode & 0o077 for gate in gates), name
    assert bool(run.path.stat().st_mode & stat.S_IROTH) == shared_folder


def test_a_stopped_run_of_data_in_a_closed_folder_is_private(write):
    edges = write("closed/edges.txt", "a b\nb c\nc a\nc d\n")
    edges.parent.chmod(0o700)
    notes = write("run/notes.txt", "for everyone")
    train_until(1, "fast", **{**JOB, "dataset": edges}, output="run", log_every=1)
    assert Path("run/checkpoint").exists()
    shown = [path.name for path in Path("run").glob("[!.]*") if path.stat().st_mode & 0o077]
    assert shown == [notes.name]
    assert write("later.txt", "").stat().st_mode == notes.stat().st_mode


def test_every_copy_of_a_private_graph_is_private(write, cli):
    edges = write("edges.txt", "a b\nb c\nc a\nc d\n")
    edges.chmod(0o600)
    graph = pgl_dist.load_graph(edges)
    graph.save("saved")
    pgl_dist.train("fast", graph, output="run", embed_size=8)
    assert cli("partition", edges, "--parts", "1", "--output", "parts")[0] == 0
    for copy in ("saved", "run", "parts"):
        assert not Path(copy).stat().st_mode & 0o077

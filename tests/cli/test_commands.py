import json
import subprocess
import sys

import pytest

import pgl_dist
from pgl_dist.cli import fleet_main

TINY = ["dataset=generated:nodes=200", "epoch=5", "embed_size=16"]


def test_train_evaluate_export(cli, write):
    code, out, err = cli("train", "deepwalk", *TINY, "output=run")
    assert code == 0
    assert "micro_f1" in out and "embeddings.npy" in out and "epoch 5/5" in err
    metrics = pgl_dist.load_run("run").metrics
    assert json.loads(cli("evaluate", "run", "--json")[1]).items() >= metrics.items()

    assert cli("export", "run", "--format", "word2vec", "--output", "v.txt")[0] == 0
    labels = pgl_dist.generate_graph(nodes=200).labels.values
    write("labels.csv", "".join(f"{node},{label}\n" for node, label in enumerate(labels)))
    scores = json.loads(cli("evaluate", "v.txt", "--labels", "labels.csv", "--json")[1])
    assert scores.items() >= metrics.items()


def test_a_printed_recipe_trains(cli, write):
    assert "deepwalk_distributed" in cli("config")[1]
    write("job.yaml", cli("config", "deepwalk")[1])
    assert cli("train", "job.yaml", *TINY, "eval_every=0")[0] == 0


def test_info(cli, write):
    path = write("edges.txt", "a b 2\nb a 2\nc c 1\n")
    facts = json.loads(cli("info", path, "--json")[1])
    assert facts.items() >= {"nodes": 3, "edges": 2, "directed": False, "weighted": True}.items()
    assert "edges: 3" in cli("info", path, "directed=true")[1]
    assert "nodes: 5" in cli("info", f"dataset={path}", "columns=1,3")[1]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["train", "deepwlk"], "Did you mean 'deepwalk'"),
        (["train", "deepwalk", "epoch", "3"], "key=value"),
        (["train", "epochs=3"], "Did you mean 'epoch'"),
        (["info", "nowhere.txt"], "nowhere.txt"),
        (["info", "generated", "source=a"], "unknown key 'source'"),
        (["train", "cora"], "dataset="),
        (["train", "."], "is a folder"),
        (["config", "blob"], "a config is a list of"),
        (["evaluate", "."], "not a run folder"),
        (["evaluate", "blob"], "it is binary"),
    ],
)
def test_a_mistake_exits_2_with_one_message(cli, write, words, message):
    write("blob", b"\x93NUMPY")
    code, out, err = cli(*words)
    assert (code, out, err.count("\n")) == (2, "", 1)
    assert message in err


def test_the_fleet_script_reads_config_yaml_and_flags_beat_it(write):
    write("config.yaml", "dataset: generated:nodes=99\nepoch: 7\nwalk_len: 5\neval_every: 0\n")
    for arguments in (["output=a"], ["--epoch", "2", "--dataset", "generated", "output=b"]):
        with pytest.raises(SystemExit, match="0"):
            fleet_main(arguments)
    a, b = pgl_dist.load_run("a"), pgl_dist.load_run("b")
    assert (a.config.epoch, len(a.ids), b.config.epoch, len(b.ids)) == (7, 99, 2, 2000)
    assert b.config.walk_len == 5


@pytest.mark.parametrize(
    ("words", "absent"),
    [(["--help"], "numpy"), (["info", "generated"], "paddle"), (["train", *TINY], "paddle")],
)
@pytest.mark.slow
def test_heavy_imports_are_left_out(words, absent):
    command = [sys.executable, "-X", "importtime", "-m", "pgl_dist", *words]
    imports = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    names = {line.rpartition("|")[2].strip() for line in imports.splitlines()}
    assert "typer" in names
    assert absent not in names


@pytest.mark.slow
def test_doctor(cli):
    code, out, _ = cli("doctor")
    assert code == 0, out
    assert "ok      2 ranks" in out


def test_train_in_python_takes_the_config_first():
    with pytest.raises(pgl_dist.UserError, match="Graph is not a config"):
        pgl_dist.train(pgl_dist.generate_graph(nodes=20))

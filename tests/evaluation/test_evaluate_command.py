import json

import numpy as np
import pytest

import pgl_dist


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    keys = {"dataset": "generated:nodes=300,mixing=0.5", "epoch": 5, "embed_size": 16}
    return pgl_dist.train("deepwalk", output=tmp_path_factory.mktemp("run"), **keys)


def test_fractions_give_means_and_spreads(cli, run):
    words = ("evaluate", run.path, "--fractions", "0.05,0.5", "--splits", 3)
    few, half = json.loads(cli(*words, "--json")[1])["fractions"]
    assert {name: half[name] for name in run.metrics} == run.metrics
    assert few["micro_f1"] < half["micro_f1"]
    assert 0 < few["macro_f1_std"] < 0.3
    assert f"fraction 0.5: micro_f1 {half['micro_f1']:.4f} +- " in cli(*words)[1]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--fractions", "50"], "between 0 and 1"),
        (["--fractions", "0.1;0.5"], "between 0 and 1"),
        (["--fractions", "0.9999"], "none to test"),
        (["--splits", "5"], "only with --fractions"),
        (["label_column=2"], "--labels FILE"),
        (["--labels", "labels.csv", "directed=true"], "'directed' has no use"),
    ],
)
def test_bad_options_are_refused(cli, run, words, message):
    code, _, errors = cli("evaluate", run.path, *words)
    assert code == 2
    assert message in errors


def test_links_need_a_run_that_held_edges_out(cli, run):
    assert "held no edges out" in cli("evaluate", run.path, "--links", run.path)[2]


def test_neighbors_lists_the_nearest_ids(cli, run):
    unit = run.embeddings / np.linalg.norm(run.embeddings, axis=1, keepdims=True)
    nearest = [run.ids[row] for row in np.argsort(-unit @ unit[7])[1:4]]
    words = ("neighbors", run.path, run.ids[7], "--top", 3)
    assert [line.split("\t")[0] for line in cli(*words)[1].splitlines()] == nearest
    assert [one["id"] for one in json.loads(cli(*words, "--json")[1])] == nearest
    assert cli("neighbors", run.path, "nobody")[0] == 2


def test_keys_say_how_to_read_the_labels(cli, write):
    write("v.txt", "20 2\n" + "".join(f"paper:{n} {n % 2} {1 - n % 2}\n" for n in range(20)))
    write("y.csv", "id,year,topic\n" + "".join(f"{n},{n % 3},{n % 2}\n" for n in range(20)))
    words = ("evaluate", "v.txt", "--labels", "y.csv", "label_column=topic", "label_type=paper")
    assert "micro_f1: 1.0000" in cli(*words)[1]

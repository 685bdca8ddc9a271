import csv
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest

import pgl_dist
from pgl_dist.config.partition import PartitionKeys
from pgl_dist.devices.paddle_import import import_paddle
from pgl_dist.partition.folder import write_partitions
from pgl_dist.partition.plan import Plan
from tests.support.sampled import SMALL, weights_of

RED, BLUE = ["=1+1", "007", "7", "New York"], ["北京", "NA", "null", "1e5"]


def write_cliques(write, name, red, blue, scale=1, columns=2):
    edges = [f"{a},{b}" for side in (red, blue) for a in side for b in side if a < b]
    rows = {**dict.fromkeys(red, (3 * scale, scale)), **dict.fromkeys(blue, (scale, 3 * scale))}
    lines = [",".join(map(str, [node, *row, 1][: 1 + columns])) for node, row in rows.items()]
    write(f"{name}.csv", "\n".join(["source,target", *edges]))
    write(
        f"{name}-features.csv",
        "\n".join([",".join(["id", *["one", "two", "three"][:columns]]), *lines]),
    )
    return f"{name}.csv", f"{name}-features.csv"


@pytest.fixture
def run(write):
    dataset, features = write_cliques(write, "graph", RED, BLUE)
    labels = ["id,label", *(f"{n},red" for n in RED), *(f"{n},blue" for n in BLUE)]
    data = {"dataset": dataset, "features": features, "labels": write("y.csv", "\n".join(labels))}
    keys = {"epoch": 30, "threads": 1, "split": [1.0, 0.0, 0.0], "normalize_features": True}
    return pgl_dist.train("sage_sampled", output="run", **keys, **data)


def read_csv(path):
    with Path(path).open(encoding="utf-8", newline="") as file:
        return {row["id"]: row for row in csv.DictReader(file)}


def test_predictions_keep_their_ids_and_class_names(run, cli):
    assert cli("predict", "run", "--output", "out.csv")[0] == 0
    expected = {**dict.fromkeys(["'=1+1", *RED[1:]], "red"), **dict.fromkeys(BLUE, "blue")}
    rows = read_csv("out.csv")
    assert {node: row["label"] for node, row in rows.items()} == expected
    assert rows["007"]["probability"] == rows["007"]["p_red"]
    assert float(rows["007"]["p_red"]) + float(rows["007"]["p_blue"]) == pytest.approx(1)
    assert cli("predict", "run", "--output", "raw.csv", "--raw-ids")[0] == 0
    assert "=1+1" in read_csv("raw.csv")


def test_a_new_graph_is_scaled_as_the_training_graph_was(run, cli, write):
    dataset, features = write_cliques(write, "new", "xyz", "abcde", scale=100)
    cli("predict", "run", "--dataset", dataset, f"features={features}", "--output=new.tsv")
    assert cli("predict", "run", "--output=old.csv")[0] == 0
    lines = [line.split("\t") for line in Path("new.tsv").read_text().splitlines()[1:]]
    assert [line[:2] for line in lines] == [[n, "red" if n > "e" else "blue"] for n in "abcdexyz"]
    assert float(lines[-1][2]) == pytest.approx(float(read_csv("old.csv")["7"]["probability"]))


def test_mistakes_are_explained(run, cli, write):
    dataset, features = write_cliques(write, "narrow", "xyz", "abc", columns=1)
    pgl_dist.train("deepwalk", dataset=dataset, epoch=1, output="walks")
    for words, message in [
        (["run", "--dataset", dataset], "features="),
        (
            ["run", "--dataset", dataset, f"features={features}"],
            "no column of numbers called 'two'",
        ),
        (["run", "epoch=3"], "unknown key"),
        (["walks"], "pgl-dist export"),
    ]:
        code, _, errors = cli("predict", *words, "--output", "out.csv")
        assert code == 2 and message in errors
    assert not Path("out.csv").exists()
    assert "exists" in cli("predict", "run", "--output", dataset)[2]


@pytest.mark.slow
def test_predictions_give_the_runs_own_score_and_vectors(cli):
    keys = {**SMALL, "dataset": "generated:nodes=200,features=6,classes=3,multi_label=true"}
    run = pgl_dist.train("gcn_sampled", **keys)
    cli("predict", run.path, "--output", "labels.parquet")
    graph = pgl_dist.load_graph(keys["dataset"])
    named = pq.read_table("labels.parquet")["labels"].to_pylist()
    chosen = np.array([[c in names.split("|") for c in "012"] for names in named])
    chosen, truth = chosen[graph.split.test], graph.labels.values[graph.split.test]
    micro_f1 = 2 * (chosen & truth).sum() / (chosen.sum() + truth.sum())
    assert micro_f1 == pytest.approx(run.metrics["test"], abs=1e-5)

    run = pgl_dist.train("sage_unsupervised", **{**keys, "batch_size": 2000})
    cli("predict", run.path, "--output", "vectors.parquet")
    vectors = np.column_stack(pq.read_table("vectors.parquet").columns[1:])
    np.testing.assert_allclose(vectors, run.embeddings, atol=1e-6)


def test_exported_persistables_open_in_paddle(run, cli):
    assert cli("export", "run", "--format", "paddle", "--output", "model")[0] == 0
    weights = weights_of("run")
    assert weights["layers.0.weight"].shape == (4, 64)
    for name, values in weights.items():
        tensor = import_paddle().load(f"model/persistables/{name}")
        np.testing.assert_array_equal(np.array(tensor), values)


def test_a_partition_folder_trains_and_predicts_as_its_graph_does(cli):
    dataset = "generated:nodes=200,features=6,classes=3"
    graph = pgl_dist.load_graph(dataset)
    Path("parts").mkdir()
    write_partitions(
        graph, Plan.of(PartitionKeys(partition_method="greedy"), 1, 2, 0), Path("parts"), {}
    )
    for name, source in (("cut", "parts"), ("whole", dataset)):
        keys = {**SMALL, "normalize_features": True}
        pgl_dist.train("gcn_cached", dataset=source, output=name, **keys)
        assert cli("predict", name, "--output", f"{name}.csv")[0] == 0
    assert read_csv("cut.csv") == read_csv("whole.csv")
    code, _, errors = cli("train", "gcn_cached", "dataset=parts", "num_layers=3")
    assert code == 2 and "2 hop(s)" in errors


def test_features_that_were_scaled_in_a_partition_folder_are_scaled_again(cli):
    dataset = "generated:nodes=60,features=6,classes=3"
    cli("partition", dataset, "--parts", 1, "--output", "parts", "normalize_features=true")
    pgl_dist.train("sage_distributed", dataset="parts", output="cut", **SMALL)
    assert cli("predict", "cut", "--output", "old.csv")[0] == 0
    assert cli("predict", "cut", "--dataset", dataset, "--output", "new.csv")[0] == 0
    assert read_csv("new.csv") == read_csv("old.csv")
    pgl_dist.train("sage_sampled", dataset=dataset, output="plain", **SMALL)
    code, _, errors = cli("predict", "plain", "--dataset", "parts", "--output", "out.csv")
    assert code == 2 and "normalised features" in errors


def test_a_graph_of_relations_needs_no_dataset(cli, write):
    relations = {"user-item": str(write("bought.csv", "1,1\n1,2\n"))}
    features = write("x.csv", "id,one,two\nuser:1,1,0\nitem:1,0,1\nitem:2,1,1\n")
    keys = {"dataset": None, "relations": relations, "features": features}
    pgl_dist.train("sage_unsupervised", output="run", **keys, **SMALL)
    assert cli("predict", "run", "--output", "out.csv")[0] == 0
    assert set(read_csv("out.csv")) == {"user:1", "item:1", "item:2"}

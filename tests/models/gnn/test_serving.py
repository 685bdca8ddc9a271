"""Predicting on new data, for chosen nodes, and through the exported program."""

import json
import pickle
import runpy
import shutil
import subprocess
import sys
import tracemalloc
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import pgl_dist
from pgl_dist import UserError
from tests.support.gin import GIN
from tests.support.paths import ROOT
from tests.support.raw_tables import edges_of, raw_graph, raw_table
from tests.support.sampled import uneven_graph

JOB = {"epoch": 3, "hidden_size": 8, "threads": 1}


@pytest.fixture
def files():
    graph = raw_graph()
    pd.DataFrame(edges_of(graph), columns=["b", "a"]).assign(row=0).to_csv("e.csv", index=False)
    raw_table().assign(outcome=graph.labels.values).to_csv("n.csv", index=False)
    return {"dataset": "e.csv", "features": "n.csv", "labels": "n.csv", "columns": ["a", "b"]}


@pytest.mark.slow
def test_new_data_is_read_as_the_training_data_was(files, cli):
    keys = {**JOB, "normalize_features": True, "directed": True, "label_column": "outcome"}
    run = pgl_dist.train("gcn_sampled", **files, **keys)
    table = pd.read_csv("n.csv", dtype={"city": str})
    table[["city", "outcome", "income", "id", "age"]].assign(more=5).to_parquet("new.parquet")
    assert cli("predict", run.path, "--output=old.csv")[0] == 0
    words = ["predict", run.path, "--dataset", "e.csv", "features=new.parquet"]
    assert cli(*words, "--output=new.csv")[0] == 0
    pd.testing.assert_frame_equal(pd.read_csv("new.csv"), pd.read_csv("old.csv"))
    assert "directed=true" in cli(*words, "directed=false", "--output=other.csv")[2]
    with pytest.raises(UserError, match="no column of categories called 'city'"):
        run.predict("e.csv", features=table.drop(columns="city"))
    Path("plain.csv").write_text("source,target\n0,1\n")
    assert cli(*words[:3], "plain.csv", words[-1], "--output=plain.tsv")[0] == 0


def test_a_small_table_needs_neither_every_category_nor_any_number(files, write):
    run = pgl_dist.train("sage_sampled", **files, **JOB, label_column="outcome")
    rows = "id,age,income,city\n1,,20,007\n2,,30,007\n"
    few = run.predict([(1, 2)], features=write("few.csv", rows))
    more = run.predict([(1, 2)], [1, 2], features=write("more.csv", f"{rows}3,40,1,Lima\n"))
    np.testing.assert_allclose(few.values, more.values, atol=1e-6)


def test_feature_lists_take_the_width_of_the_run(write):
    def lists(highest):
        return {"features": {0: [0, 1], 1: [1], 2: [2, highest, 0]}}

    edges = [(0, 1), (1, 2)]
    graph = pgl_dist.load_graph(edges, **lists(5), labels=[0, 1, 0], split=[1, 0, 0])
    run = pgl_dist.train("sage_sampled", graph, **JOB)
    narrow, wide = (run.predict(edges, **lists(highest)).values for highest in (2, 9))
    np.testing.assert_array_equal(narrow, wide)
    assert not np.allclose(narrow, run.predict(graph).values)


@pytest.mark.parametrize(
    "keys", [{"model": "gcn"}, {"model": "gat", "num_layers": 3}, {"model": GIN}]
)
def test_chosen_nodes_get_what_the_whole_graph_gives_them(keys):
    graph = uneven_graph()
    run = pgl_dist.train("sage_sampled", graph, **JOB, **keys, degree_features=True)
    chosen = [77, 20, 3, 77]
    some = run.predict(graph, chosen)
    assert list(some.ids) == list(map(str, chosen))
    np.testing.assert_allclose(some.values, run.predict(graph).values[chosen], atol=1e-5)


def test_the_command_takes_a_file_of_nodes_and_a_device(files, cli, write):
    run = pgl_dist.train("sage_sampled", **files, **JOB, label_column="outcome", task="regression")
    words = ["predict", run.path, "--output", "out.csv", "--nodes"]
    assert "no node '007'" in cli(*words, write("bad.txt", "007\n"))[2]
    assert "Give auto, cpu or gpu" in cli(*words, write("ids.txt", "id\n9\n7\n"), "--device=tpu")[2]
    assert cli(*words, "ids.txt", "--device", "cpu")[0] == 0
    found, expected = pd.read_csv("out.csv"), run.predict().to_pandas()
    assert found.id.tolist() == [9, 7]
    np.testing.assert_allclose(found.outcome, expected.outcome[["9", "7"]], atol=1e-5)


@pytest.mark.slow
def test_a_few_nodes_take_no_memory_that_grows_with_the_graph():
    def ring(count):
        ends = np.column_stack([np.arange(count), np.arange(1, count + 1) % count])
        return pgl_dist.load_graph(ends, features=np.ones((count, 6), np.float32))

    keys = {**JOB, "normalize_features": True, "degree_features": True}
    run, peaks = pgl_dist.train("sage_sampled", raw_graph(np.ones((50, 6))), **keys), []
    for graph in (ring(1000), ring(1000), ring(400_000)):
        tracemalloc.start()
        run.predict(graph, range(0, 1000, 10))
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < peaks[1] + 200_000  # under one byte a node


SERVER = """
import json, pickle, runpy, sys
sys.modules.update(dict.fromkeys(["pgl_dist", "pyarrow", "pandas", "sklearn"]))
with open("requests", "rb") as file:
    requests = pickle.load(file)
answers = {
    name: runpy.run_path(f"{name}/serve.py")["Model"](name).predict(**request).tolist()
    for name, request in requests.items()
}
with open("answers.json", "w") as file:
    json.dump(answers, file)
"""


@pytest.mark.slow
@pytest.mark.older_stack
def test_paddle_and_numpy_alone_serve_an_exported_model_on_a_new_graph(cli):
    jobs = {
        "gcn": {"model": "gcn", "norm": "batch", "scale_features": True},
        "sage": {"residual": True, "num_layers": 3, "norm": "layer", "scale_features": "quantile"},
        "pool": {"aggregator": "pool", "task": "regression", "normalize_features": True},
        "gat": {"model": "gat", "heads": 2, "degree_features": True, "scale_features": True},
        "gin": {"model": GIN, "scale_features": True},
    }
    table = raw_table(seed=5, nodes=70).replace("Oslo", "Lima")
    columns = {name: [None if pd.isna(v) else v for v in table[name]] for name in table}
    random = np.random.default_rng(0)
    ends = np.unique(np.sort(random.integers(0, 65, (200, 2)), axis=1), axis=0).T
    weights = random.uniform(0.5, 2, ends.shape[1])
    requests, expected = {}, {}
    for name, keys in jobs.items():
        trained_on = raw_graph(directed=name == "gcn")
        if name != "sage":
            trained_on = replace(trained_on, weights=np.full(len(trained_on.neighbors), 2, "f"))
        run = pgl_dist.train("sage_sampled", trained_on, **{**JOB, **keys})
        run.export(name, "inference")
        expected[name] = run.predict((*ends, weights), features=table, weighted=True).values
        requests[name] = {
            "sources": ends[0],
            "targets": ends[1],
            "weights": weights,
            "features": columns,
        }
    Path("requests").write_bytes(pickle.dumps(requests))
    subprocess.run([sys.executable, "-c", SERVER], check=True)
    for name, found in json.loads(Path("answers.json").read_text()).items():
        np.testing.assert_allclose(found, expected.pop(name), atol=1e-4, err_msg=name)
    assert not expected
    facts = json.loads(Path("gat/serving.json").read_text())
    stored = ROOT / "tests" / "fixtures" / "serving_format_3" / "serving.json"
    assert facts["names"] == ["0", "1", "2"] and set(facts) == set(json.loads(stored.read_text()))
    code, _, errors = cli("export", run.path, "--format=inference", "--output=again")
    assert code == 2 and "--model" in errors


def test_the_exported_reader_encodes_typed_tables_as_predict_does():
    users, items = raw_table(nodes=30), raw_table(seed=1, nodes=20)[["id", "income"]]
    edges = [(k, k % 20) for k in range(30)]
    graph = pgl_dist.load_graph(
        edges, node_types=["user", "item"], features={"user": users, "item": items}
    )
    run = pgl_dist.train("sage_unsupervised", graph, **JOB, scale_features=True)
    run.export("model", "inference")
    rows = {
        kind: graph.ids.rows_of(f"{kind}:{k}" for k in range(n))
        for kind, n in (("user", 30), ("item", 20))
    }
    tables = {
        "user": (rows["user"], users.to_dict("list")),
        "item": (rows["item"], items.to_dict("list")),
    }
    model = runpy.run_path("model/serve.py")["Model"]("model")
    found = model.predict(rows["user"], rows["item"][np.arange(30) % 20], tables)
    np.testing.assert_allclose(found, run.predict(graph).values, atol=1e-4)


def test_the_exported_reader_takes_a_frame_by_name_and_codes_that_became_floats():
    table = raw_table().drop(columns="city").assign(zip=[7, 8, None] * 40)
    graph = raw_graph(table, category_columns=["zip"])
    run = pgl_dist.train("sage_sampled", graph, **JOB, scale_features=True)
    run.export("model", "inference")
    model, ends = runpy.run_path("model/serve.py")["Model"]("model"), np.array(edges_of(graph)).T
    found = model.predict(*ends, table[["zip", "income", "age"]])
    np.testing.assert_allclose(found, run.predict(graph).values, atol=1e-4)
    with pytest.raises(ValueError, match="no column called age"):
        model.predict(*ends, table.drop(columns="age"))


@pytest.mark.slow
def test_categories_are_known_after_pandas_and_refused_in_another_spelling():
    table = raw_table().assign(zone=["007", "10", "NA"] * 40, member=["true", "no"] * 60)
    graph = raw_graph(table, category_columns=["zone"])
    run, edges = pgl_dist.train("sage_sampled", graph, **JOB), edges_of(graph)
    rewritten = table.assign(zone=[7.0, 10.0, None] * 40, member=[True, "No"] * 60)
    expected = run.predict().values
    np.testing.assert_allclose(run.predict(edges, features=rewritten).values, expected, atol=1e-6)
    run.export("model", "inference")
    model = runpy.run_path("model/serve.py")["Model"]("model")
    np.testing.assert_allclose(model.predict(*np.transpose(edges), rewritten), expected, atol=1e-4)
    with pytest.raises(UserError, match="'city' are new to the model"):
        run.predict(edges, features=table.assign(city=table.city + " City"))
    with pytest.raises(ValueError, match="infinite"):
        model.predict(*np.transpose(edges), table.assign(income=np.inf))
    with pytest.raises(UserError, match="no data"):
        run.predict(replace(graph, feature_matrix=np.full_like(graph.features, -3.4e38)))


def test_dates_and_units_are_read_as_in_training():
    days = pd.date_range("2024-01-01", periods=120)
    table = raw_table().assign(
        joined=days.strftime("%d/%m/%Y"), mass=[f"{k} kg" for k in range(120)]
    )
    graph = raw_graph(table)
    run = pgl_dist.train("sage_sampled", graph, **JOB)
    plain = table.assign(joined=days, mass=range(120))
    first_days = [run.predict([(1, 2)], features=one[:5]).values for one in (table, plain)]
    np.testing.assert_array_equal(*first_days)
    with pytest.raises(UserError, match="'mass' was written as kg"):
        run.predict([(1, 2)], features=table.assign(mass="5 lb"))
    run.export("model", "inference")
    model = runpy.run_path("model/serve.py")["Model"]("model")
    found = model.predict(*np.transpose(edges_of(graph)), plain)
    np.testing.assert_allclose(found, run.predict().values, atol=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("marks", [",.", ".,"])
def test_the_exported_reader_takes_the_raw_table_and_the_raw_edges(marks):
    days, random = pd.date_range("2024-01-01", periods=120, freq="31h"), np.random.default_rng(0)
    spelled = str.maketrans(",.", marks)
    table = raw_table().assign(
        spend=[f"{value:,.2f} €".translate(spelled) for value in random.normal(0, 5000, 120)],
        rate=["unknown", *(f"{k}%" for k in range(119))],
        joined=days.strftime("%m/%d/%y %I:%M %p"),
        seen=days.strftime("%Y-%m-%dT%H:%M:%S+02:00"),
        taste=[None, *map(str, random.random((119, 2)).tolist())],
    )
    table["class"] = ["first", "second"] * 60
    labelled = table.assign(fraud=random.integers(0, 2, 120))
    edges = (*random.integers(0, 30, (2, 400)), random.uniform(1, 3, 400))
    keys = {"features": labelled, "labels": labelled, "label_column": "fraud", "weighted": True}
    run = pgl_dist.train("gcn_sampled", pgl_dist.load_graph(edges, **keys), **JOB)
    assert "class" in run.document("schema.json")["tables"][0]["categories"]
    expected = run.predict(edges, features=table, weighted=True).values
    np.testing.assert_array_equal(expected, run.predict().values)
    run.export("model", "inference")
    model = runpy.run_path("model/serve.py")["Model"]("model")
    np.testing.assert_allclose(model.predict(*edges[:2], table, edges[2]), expected, atol=1e-4)
    with pytest.raises(ValueError, match="rate: 12 is not written as in training"):
        model.predict(*edges[:2], table.assign(rate=12), edges[2])


def test_direction_and_weights_are_dropped_if_unused_and_required_if_used():
    graph, table = raw_graph(), raw_table()
    ends = np.transpose(edges_of(graph))
    other = pgl_dist.load_graph((*ends, ends[0] + 1.0), features=table, directed=True)
    run = pgl_dist.train("gcn_sampled", graph, **JOB)
    np.testing.assert_array_equal(run.predict(other).values, run.predict().values)
    run = pgl_dist.train("gcn_sampled", replace(other, labels=graph.labels), **JOB)
    with pytest.raises(UserError, match="directed=true"):
        run.predict(graph)
    with pytest.raises(UserError, match="weighted=true"):
        run.predict(raw_graph(directed=True))


@pytest.mark.slow
def test_a_run_keeps_the_vectors_that_it_took_from_another(files):
    keys = {"dataset": "e.csv", "columns": ["a", "b"], "output": "vectors", "embed_size": 8}
    vectors = np.array(pgl_dist.train("deepwalk", **keys, epoch=2).embeddings)
    data = files | {"features": "vectors", "label_column": "outcome"}
    run = pgl_dist.train("gcn_sampled", **data, **JOB)
    assert not run.document("schema.json")["tables"][0]["curves"]
    np.testing.assert_array_equal(run.graph.features, vectors)
    expected = run.predict().values
    pgl_dist.train("deepwalk", **keys, epoch=2, seed=1, overwrite=True)
    np.testing.assert_array_equal(run.predict("e.csv", features="vectors").values, expected)
    grown = [*edges_of(raw_graph()), ("x", "y"), ("x", 0)]
    assert np.isfinite(run.predict(grown, ["x", "y"]).values).all()
    shutil.rmtree("vectors")
    Path("e.csv").unlink()
    np.testing.assert_array_equal(pgl_dist.load_run(run.path).predict().values, expected)


def test_a_table_without_a_header_may_keep_its_labels_in_new_data(files):
    table = pd.read_csv("n.csv")[["id", "outcome", "income"]]
    table.to_csv("n.csv", index=False, header=False)
    run = pgl_dist.train("sage_sampled", **files, **JOB, label_column=2)
    np.testing.assert_array_equal(
        run.predict("e.csv", features="n.csv").values, run.predict().values
    )


def test_an_unnamed_copy_of_the_label_is_left_out_of_new_data_too():
    graph = raw_graph()
    matrix = np.column_stack([graph.labels.values, raw_table().income])
    run = pgl_dist.train("sage_sampled", raw_graph(matrix), **JOB)
    found = run.predict(edges_of(graph), features=matrix)
    np.testing.assert_array_equal(found.values, run.predict().values)

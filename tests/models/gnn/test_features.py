"""Raw tables through the FeatureSchema, sparse rows, and graphs with no features."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.preprocessing import StandardScaler

import pgl_dist
from pgl_dist.distributed.group import Group
from pgl_dist.graph import features
from pgl_dist.job_config import build_config
from pgl_dist.models.gnn.features.job import JobFeatures
from pgl_dist.models.gnn.features.schema import FeatureSchema, NodeInputs, encode
from pgl_dist.partition.part import whole_part
from tests.support.paths import ROOT
from tests.support.ranks import on_ranks
from tests.support.raw_tables import edges_of, raw_graph, raw_table
from tests.support.stopping import train_until

JOB = {"epoch": 3, "hidden_size": 8, "threads": 1, "dropout": 0.0}
FULL = {**JOB, "num_linear": 0, "norm": "none", "preprocess": False, "sampling_rate": 1.0}


def inputs_of(graph, **keys):
    features = JobFeatures(build_config("sage_sampled", keys), Group("cpu"))
    return features.encoded_graph(graph).features


def test_blanks_are_filled_and_flagged_and_categories_are_encoded():
    table = {"id": range(5), "x": [1, None, 3, 50, None], "city": ["b", "a", None, "new", "a"]}
    split = {"train": [0, 1, 2], "test": [3, 4]}
    graph = pgl_dist.load_graph([(0, 1), (2, 3), (3, 4)], features=pd.DataFrame(table), split=split)
    assert inputs_of(graph, scale_features=False).tolist() == [  # x, its flag, a, b, no city
        [1, 0, 0, 1, 0],
        [2, 1, 1, 0, 0],
        [3, 0, 0, 0, 1],
        [50, 0, 0, 0, 0],
        [2, 1, 1, 0, 0],
    ]


def test_text_is_left_out_if_that_is_asked_for():
    numbers = inputs_of(raw_graph(raw_table().drop(columns="city")))
    np.testing.assert_array_equal(inputs_of(raw_graph(), encode_categories=False), numbers)


def test_scales_come_from_the_training_nodes_alone():
    graph = pgl_dist.generate_graph(nodes=400, features=2)
    values = np.column_stack([np.exp(3 * graph.features), graph.nodes % 2]).astype(np.float32)
    values[graph.split.test, :2] *= 1000
    graph, train = replace(graph, features=values), graph.split.train
    standard, quantile = (inputs_of(graph, scale_features=how) for how in (True, "quantile"))
    expected = StandardScaler().fit(values[train, :2]).transform(values[:, :2])
    np.testing.assert_allclose(standard[:, :2], expected, rtol=1e-4, atol=1e-5)
    np.testing.assert_allclose(
        np.quantile(quantile[train, 0], [0.16, 0.5, 0.84]), [-1, 0, 1], 0, 0.1
    )
    assert (standard[:, 2] == values[:, 2]).all() and (quantile[:, 2] == values[:, 2]).all()


def test_a_huge_column_drowns_no_other():
    graph = pgl_dist.generate_graph(nodes=300, features=4, classes=3)
    times = np.random.default_rng(0).uniform(1.6e9, 1.7e9, (300, 1))
    graph = replace(graph, features=np.hstack([graph.features, times]).astype(np.float32))
    run = pgl_dist.train("sage_sampled", graph, **JOB | {"epoch": 30, "batch_size": 300})
    assert run.metrics["test"] > 0.85


def test_only_word_counts_are_normalised_and_vectors_are_left_alone():
    random = np.random.default_rng(0)
    words = (random.random((120, 80)) < 0.1).astype(np.float32)
    ages = random.integers(18, 80, (120, 1))
    np.testing.assert_allclose(inputs_of(raw_graph(words)).sum(axis=1), 1, rtol=1e-5)
    for matrix in (ages, np.hstack([ages, words])):
        assert 0.8 < inputs_of(raw_graph(matrix))[:, 0].std() < 1.2
    vectors = random.normal(0, 0.3, (120, 8)).astype(np.float32)
    np.testing.assert_array_equal(inputs_of(raw_graph(vectors)), vectors)
    with pytest.raises(pgl_dist.UserError, match="one column"):
        inputs_of(raw_graph(ages), normalize_features=True)


def test_nodes_without_a_row_enter_no_scale_and_share_one_flag():
    table = pd.DataFrame({"id": [0, 1], "x": [10, 30], "z": [5, 7]})
    graph = pgl_dist.load_graph([(0, 1), (1, 2)], features=table)
    assert inputs_of(graph, scale_features=True).tolist() == [[-1, -1, 0], [1, 1, 0], [0, 0, 1]]


def test_inductive_degrees_count_only_the_training_subgraph():
    edges = [(0, 1), (1, 2), (0, 3), (0, 4)]
    split = {"train": [0, 1, 2], "test": [3, 4]}
    graph = pgl_dist.load_graph(edges, features=np.ones((5, 1)), split=split)
    features = JobFeatures(build_config("sage_full", {"degree_features": True}), Group("cpu"))
    inner, whole = (features.part_inputs(whole_part(graph), graph, r)[:, -1] for r in (0, None))
    assert inner[0] == inner[2] < inner[1] == whole[1] < whole[0]


@pytest.mark.slow
def test_inductive_vectors_know_nothing_of_the_other_nodes():
    graph = raw_graph(bare=True)
    others = [*graph.split.valid, *graph.split.test]
    more = [*edges_of(graph), *((node, graph.split.train[0]) for node in others)]
    rewired = pgl_dist.load_graph(more, labels=graph.labels.values, split=[0.6, 0.2, 0.2])
    runs = [pgl_dist.train("sage_full", one, inductive=True, **JOB) for one in (graph, rewired)]
    vectors = [np.load(run.file("input_vectors.npy"))[graph.split.train] for run in runs]
    np.testing.assert_array_equal(*vectors)


def test_a_column_of_names_is_left_out(caplog):
    table = raw_table().assign(name=[f"person {k}" for k in range(120)])
    np.testing.assert_array_equal(inputs_of(raw_graph(table)), inputs_of(raw_graph()))
    assert "'name' is no feature" in caplog.text


def test_each_type_is_scaled_by_its_own_nodes():
    tables = {
        "user": pd.DataFrame({"id": [1, 2, 3], "age": [10, 30, 90]}),
        "item": pd.DataFrame({"id": [1, 2], "price": [5, 7], "kind": ["a", "b"]}),
    }
    graph = pgl_dist.load_graph(
        [(1, 1), (2, 2), (3, 1)],
        node_types=["user", "item"],
        features=tables,
        split={"train": ["user:1", "user:2"], "test": ["user:3"]},
    )
    assert inputs_of(graph, scale_features=True).tolist() == [  # price, a, b, item; age, user
        [-1, 1, 0, 1, 0, 0],
        [1, 0, 1, 1, 0, 0],
        [0, 0, 0, 0, -1, 1],
        [0, 0, 0, 0, 1, 1],
        [0, 0, 0, 0, 7, 1],
    ]


def wide_graph(dense=False):
    graph = pgl_dist.generate_graph(nodes=120, classes=3)
    matrix = sparse.random(120, 300, 0.008, "csr", np.float32, random_state=0)
    return replace(graph, feature_matrix=matrix.toarray() if dense else matrix)


JOBS = [
    ("sage_full", FULL),
    ("sage_sampled", JOB),
    ("sage_distributed", JOB),
    ("gcn_sampled", {**JOB, "layout": "closure"}),
]


def train_all(folder, dense=False):
    features.MOST_VALUES_MADE_DENSE, before = 0, features.MOST_VALUES_MADE_DENSE
    try:
        for recipe, keys in JOBS:
            for name, graph in (("raw", raw_graph(directed=True)), ("wide", wide_graph(dense))):
                keys = {**keys, "scale_features": "quantile", "degree_features": name == "raw"}
                pgl_dist.train(recipe, graph, output=f"{folder}/{recipe}-{name}", **keys)
        pgl_dist.train("sage_full", raw_graph(bare=True), output=f"{folder}/bare", **FULL)
    finally:
        features.MOST_VALUES_MADE_DENSE = before


@pytest.mark.slow
def test_three_ranks_fit_and_train_as_one_does_and_sparse_rows_as_dense_ones():
    on_ranks(3, train_all, "three")
    train_all("one", dense=True)
    folders = sorted(Path("one").iterdir())
    assert len(folders) == 9
    for one in folders:
        three = Path("three", one.name)
        if not one.name.endswith("wide"):
            assert (one / "schema.json").read_text() == (three / "schema.json").read_text()
        vectors = (pgl_dist.load_run(path).embeddings for path in (one, three))
        np.testing.assert_allclose(*vectors, atol=2e-3, err_msg=one.name)


@pytest.mark.slow
def test_a_graph_with_no_features_trains_resumes_and_scores_new_nodes():
    graph = replace(pgl_dist.generate_graph(nodes=200, classes=3), features=None)
    keys = {**JOB, "epoch": 20, "batch_size": 200, "log_every": 1}
    train_until(3, "sage_sampled", graph=graph, output="run", **keys)
    vectors = Path("run/input_vectors.npy").read_bytes()
    run = pgl_dist.train("sage_sampled", graph, output="run", resume=True, **keys)
    assert run.metrics["test"] > 0.8 and Path("run/input_vectors.npy").read_bytes() == vectors
    friends = np.flatnonzero(graph.labels.values == 1)[:8]
    grown = pgl_dist.load_graph([*edges_of(graph), *(("new", k) for k in friends)])
    assert run.predict(grown, ["new"]).labels == ["1"]


@pytest.mark.slow
@pytest.mark.parametrize("recipe", ["sage_sampled", "sage_full"])
def test_labels_that_a_source_run_learned_are_not_scored(recipe):
    graph = raw_graph()
    first = pgl_dist.train(recipe, graph, **JOB)
    keys = {**JOB, "init_from": first.path}
    assert {"valid", "test"} <= set(pgl_dist.train(recipe, graph, **keys).metrics)
    swapped = replace(graph.split, train=graph.split.test, test=graph.split.train)
    with pytest.raises(pgl_dist.UserError, match="every test node"):
        pgl_dist.train(recipe, replace(graph, split=swapped), **keys)


def test_a_warm_start_encodes_as_its_source_did():
    first = pgl_dist.train("sage_sampled", raw_graph(), scale_features=True, **JOB)
    other = raw_graph(raw_table(seed=1)[["id", "city", "income", "age"]])
    second = pgl_dist.train("sage_sampled", other, init_from=first.path, **{**JOB, "epoch": 0})
    np.testing.assert_array_equal(second.predict(other).values, first.predict(other).values)
    with pytest.raises(pgl_dist.UserError, match="Leave scale_features"):
        pgl_dist.train("sage_sampled", other, init_from=first.path, scale_features=False, **JOB)


@pytest.mark.older_stack
def test_a_run_with_a_schema_of_format_1_predicts_as_it_did():
    stored = ROOT / "tests" / "fixtures" / "schema_format_1"
    found = pgl_dist.load_run(stored / "run").predict(
        stored / "edges.csv", features=stored / "nodes.csv"
    )
    np.testing.assert_allclose(
        found.values, json.loads((stored / "predicted.json").read_text()), atol=1e-5
    )


def test_a_schema_of_format_2_encodes_as_it_did():
    stored = ROOT / "tests" / "fixtures" / "schema_format_2"
    schema = FeatureSchema.parse(json.loads((stored / "schema.json").read_text()), stored)
    graph = pgl_dist.load_graph([(0, 1)], features=stored / "nodes.csv")
    found = encode(schema, NodeInputs(graph.num_nodes, graph.features, graph.feature_columns))
    np.testing.assert_allclose(found, json.loads((stored / "encoded.json").read_text()), atol=1e-5)

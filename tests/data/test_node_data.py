import json
import logging

import numpy as np
import pytest
from scipy import sparse

from pgl_dist import UserError, generate_graph, load_graph, train
from pgl_dist.config.data import DataKeys
from pgl_dist.data.load import load_dataset


@pytest.fixture
def load(write):
    """The path a-b-c-d, with the given text as the file of each key."""

    def load_with(suffix="", **keys):
        for name in {"features", "labels", "split", "nodes"} & set(keys):
            if isinstance(keys[name], str | bytes):
                keys[name] = write(name + suffix, keys[name])
        return load_graph(write("edges.txt", "c d\na b\nb c\n"), **keys)

    return load_with


def classes_of(graph):
    marks = graph.labels.indicators(graph.nodes)
    return [",".join(np.array(graph.labels.classes)[row]) for row in marks]


@pytest.mark.parametrize(
    "content",
    [
        "d 4 0.5\nb 2 0\na 1 0\nc 3 -1\n",
        "id;f;g\r\nd;4;0,5\r\nb;2;0\r\na;1;0\r\nc;3;\u22121\r\n".encode("utf-16"),
        "id,a,b\nd,4,0.5\nb,2,0\na,1,0\nc,3,-1\n",
        ",0,1\nd,4,0.5\nb,2,0\na,1,0\nc,3,-1\n",
        ",paper,f,g\n0,d,4,0.5\n1,b,2,0\n2,a,1,0\n3,c,3,-1\n",
        "f,node,g,label,remark\n4,d,0.5,1,x\n2,b,0,0,x\n1,a,False,1,y\n3,c,-1,0,z\n",
        "4 2\nd 4 0.5\nb 2 0\na 1 0\nc 3 -1\n",
    ],
)
def test_feature_tables_are_joined_by_id(load, content):
    assert load(features=content).features.tolist() == [[1, 0], [2, 0], [3, -1], [4, 0.5]]


def test_json_features_are_vectors_or_column_numbers(load, caplog):
    vectors = load(".json", features='{"b": [1.5, 2], "a": [0, 1]}').features
    assert vectors[:2].tolist() == [[0, 1], [1.5, 2]] and np.isnan(vectors[2:]).all()
    assert "no row for 2 nodes, such as 'c'" in caplog.text
    marks = load(".json", features='{"b": [2, 0], "a": [1], "c": [], "d": [2, 2]}').features
    assert marks.tolist() == [[0, 1, 0], [1, 0, 1], [0, 0, 0], [0, 0, 1]]


@pytest.mark.parametrize(
    ("content", "keys"),
    [
        ("b y\na x\nd x\n", {}),
        ("Teams\nperson,team\nb,y\na,x\nc,\nd,x\n", {}),
        ("label\tnode\ny\tb\nx\ta\nNULL\tc\nx\td\n", {}),
        ('id,name,kind\nb,"B, b",y\na,A,x\nd,D,x\n', {"label_column": "kind"}),
        ("7,y,b\n8,x,a\n9,x,d\n", {"label_column": 2, "id_column": 3}),
        ("id,x,y\nb,0,1\na,1,0\nc,0,0\nd,1,0\n", {}),
    ],
)
def test_label_tables_are_joined_by_id(load, content, keys):
    graph = load(labels=content, **keys)
    assert classes_of(graph) == ["x", "y", "", "x"]
    assert not graph.labels.multi_label


@pytest.mark.parametrize(
    ("suffix", "content"),
    [
        ("", "a 0\nb 1\na 1\n"),
        ("", "a 0 1\nb 1\nc\n"),
        ("", "a 1 1\nb 0 1\n"),
        (".json", '{"a": [0, 1], "b": 1}'),
        (".json", '{"a": [1, 1], "b": [0, 1], "c": [0, 0]}'),
    ],
)
def test_forms_of_several_labels(load, suffix, content):
    assert classes_of(load(suffix, labels=content)) == ["0,1", "1", "", ""]


@pytest.mark.parametrize(
    ("suffix", "content"),
    [
        ("", "node,split\nd,train\nb,Test\na,train\nc,\n"),
        (".json", json.dumps({"train": ["d", "a"], "val": [], "test": ["b"]})),
    ],
)
def test_split_files(load, suffix, content):
    split = load(suffix, split=content).split
    assert [part.tolist() for part in vars(split).values()] == [[0, 3], [], [1]]


def parts_by_id(graph):
    return {node: name for name, rows in vars(graph.split).items() for node in graph.ids.take(rows)}


def test_shares_are_of_the_labelled_nodes():
    graph = generate_graph(nodes=4000)
    labels = np.where(graph.nodes < 2000, graph.nodes % 2, -1)
    parts = list(vars(load_graph(graph, labels=labels, split=(0.7, 0.1, 0.2)).split).values())
    np.testing.assert_allclose(list(map(len, parts)), [1400, 200, 400], atol=70)
    assert sorted(np.concatenate(parts)) == list(range(2000))
    assert list(map(len, vars(load_graph(graph, split="1,0,0").split).values())) == [4000, 0, 0]


def test_a_node_keeps_its_part_as_the_graph_grows_until_the_split_seed_changes():
    def parts(nodes, **keys):
        return parts_by_id(load_graph([("hub", k) for k in nodes], split=[0.6, 0.2, 0.2], **keys))

    before = parts(range(0, 600, 2))
    assert before.items() <= parts(range(600)).items()
    assert len(before.items() & parts(range(600), split_seed=1).items()) < 200


@pytest.mark.parametrize("seed", range(8))
def test_three_nodes_fill_three_parts(seed):
    graph = load_graph([(0, 1), (1, 2)], split=[0.8, 0.1, 0.1], split_seed=seed)
    assert sorted(parts_by_id(graph).values()) == ["test", "train", "valid"]


@pytest.mark.parametrize(
    "content", ["New York\nz\n", "id\nNew York\nz\n", "Id,Label\nNew York,1\nz,2\n"]
)
def test_listed_nodes_get_rows(load, content):
    assert list(load(nodes=content).ids) == ["New York", "a", "b", "c", "d", "z"]


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"features": "a 1 2\nb 1 inf\n"}, "features, line 2.*not finite"),
        ({"features": "a 1 2\nb 1 2\nc 1\n"}, "features, line 3"),
        ({"features": "a 1\na 2\n"}, "'a' has two rows"),
        ({"features": '{"a": [1.5], "b": [1, 2]}', "suffix": ".json"}, "one length"),
        ({"features": '{"a": [1', "suffix": ".json"}, "not valid JSON"),
        ({"features": np.eye(4)}, "row i belongs to node id i"),
        ({"labels": "1 x\n2 y\n"}, "none of its ids"),
        ({"labels": "a,x\nb,y\nc\n"}, "labels, line 3"),
        ({"labels": "id,name,kind\na,A,x\nb,B,y\n"}, "label_column="),
        ({"labels": "id,kind\na,x\n", "label_column": "knd"}, "Did you mean 'kind'"),
        ({"labels": "a red\nB blue\n"}, "'B' where the edges have 'b'"),
        ({"features": "id,x\na,1\nb,-3.4e38\n"}, "'b'.*no data"),
        ({"split": "a train\nb test\n", "split_seed": 1}, "split_seed has no effect"),
        ({"label_column": "kind"}, "does not apply"),
        ({"split": "a train\nb exam\n"}, "'exam' is not a part"),
        ({"split": "a train\na test\n"}, "'a' is in two parts"),
        ({"split": [0.8, 0.2, 0.2]}, "at most 1"),
        ({"normalize_features": True}, "no features"),
    ],
)
def test_refusals_name_the_cause(load, keys, message):
    with pytest.raises(UserError, match=message):
        load(**keys)


@pytest.mark.parametrize(
    ("cells", "classes"),
    [
        (["red", "Red", "A", "a"], ["Red", "Red", "A", "a"]),
        (["1", "1.0", "0.00", "NA"], ["1", "1", "0", ""]),
        (["unknown", "2", "?", "1"], ["", "2", "", "1"]),
        (["-1", "0", "1", "-1.0"], ["", "0", "1", ""]),
        (["-1", "1", "1", "-1"], ["-1", "1", "1", "-1"]),
        (["-2", "-1", "0", "1"], ["-2", "-1", "0", "1"]),
        (["none", "mild", "Unknown", "bad"], ["none", "mild", "", "bad"]),
        (["x|y", "y|z", "", "z"], ["x,y", "y,z", "", "z"]),
        (["x; y", "y", "x", "x"], ["x,y", "y", "x", "x"]),
        (["x, y", "y", "x", "x"], ["x,y", "y", "x", "x"]),
        (["['x', 'y z']", "['x']", "[]", "['x']"], ["x,y z", "x", "", "x"]),
        (["New York", "New Delhi", "York", "Rome"], ["New York", "New Delhi", "York", "Rome"]),
    ],
)
def test_what_a_cell_of_labels_means(load, cells, classes):
    rows = "".join(f'{node},"{cell}"\n' for node, cell in zip("abcd", cells, strict=True))
    assert classes_of(load(labels=f"id,label\n{rows}")) == classes


def test_exact_classes_are_taken_as_written(load):
    graph = load(labels="id,label\na,-1\nb,x|y\nc,x\nd,unknown\n", exact_classes=True)
    assert classes_of(graph) == ["-1", "x|y", "x", "unknown"]


@pytest.mark.parametrize(
    ("content", "keys", "message"),
    [
        ("driverId,date,label\na,2020-01-01,0\na,2020-02-01,1\nb,2020-01-01,1\n", {}, "of 'date'"),
        ("id,seen,y\na,2020-01-01,3\na,2020-02-01,4\n", {"task": "regression"}, "of 'seen'"),
        ("user,item,label\na,c,0\na,d,1\nb,c,1\n", {}, "of 'item'"),
        ("source,target,label\na,b,0\nb,c,1\n", {}, "pairs of nodes.*task=link"),
    ],
)
def test_labels_of_occasions_or_of_edges_are_refused(load, content, keys, message):
    with pytest.raises(UserError, match=message):
        load(labels=content, **keys)


def test_one_date_a_node_is_no_obstacle(load):
    graph = load(labels="id,date,churned\na,2020-01-01,0\nb,2020-02-01,1\n")
    assert graph.labels.classes == ("0", "1") and classes_of(graph) == ["0", "1", "", ""]


@pytest.mark.parametrize(
    ("edges", "ids"),
    [([(7, 12), (12, 130)], ["007", "012", "130"]), ([("José", "Ann")], ["JosÃ©", "Ann"])],
)
def test_ids_in_another_spelling_do_not_become_lone_nodes(write, edges, ids):
    path = write("x.csv", "id,x\n" + "".join(f"{node},1\n" for node in ids))
    with pytest.raises(UserError, match=f"'{ids[0]}' where the edges have"):
        load_graph(edges, features=path)


def test_numbered_labels_may_have_a_stranger_and_leave_nodes_out(write):
    graph = load_graph([(1, 2), (2, 3), (3, 4)], labels=write("y.csv", "1,a\n2,b\n9,a\n3,b\n"))
    assert list(graph.ids) == ["1", "2", "3", "4", "9"]
    assert graph.labels.values.tolist() == [0, 1, 1, -1, 0]


def test_whole_ids_with_a_decimal_point_match(write):
    graph = load_graph([(765, 8)], features=write("x.csv", "id,x\n765.0,1\n8.0,2\n"))
    assert list(graph.ids) == ["8", "765"] and graph.features.tolist() == [[2], [1]]


def test_a_node_without_a_row_is_blank_unless_zeros_are_asked_for(load):
    assert np.isnan(load(features="id,x\na,1\n").features[1:]).all()
    assert load(features="id,x\na,1\n", missing_features="zero").features.sum() == 1


def test_row_i_of_an_array_is_node_id_i(write):
    values = np.arange(12.0)[:, None]
    np.save("x.npy", values)
    sparse.save_npz("x.npz", sparse.csr_matrix(values))
    np.save("y.npy", np.array([*range(11), -1]))
    for features in ("x.npy", "x.npz"):
        graph = load_graph(write("edges", "10 2\n2 1\n"), features=features, labels="y.npy")
        assert graph.features[:, 0].tolist() == list(map(float, graph.ids))
        assert classes_of(graph) == [*list(graph.ids)[:11], ""]
    np.save("y.npy", np.array([{}] * 12))
    with pytest.raises(UserError, match=r"y\.npy.*Python objects"):
        load_graph("edges", labels="y.npy")


def test_features_from_an_embedding_run(write, caplog):
    run = train("deepwalk", dataset=write("all", "A b\nb c\nc d\n"), epoch=1, embed_size=8)
    with caplog.at_level(logging.INFO):
        graph = load_graph(write("some", "d b\nb c\n"), features=run.path)
    np.testing.assert_array_equal(graph.features, run.embeddings[1:])
    assert "dropped 1 row" in caplog.text
    assert load_graph("some", features=run.path / "embeddings.npy").source_runs == graph.source_runs


def test_load_graph_normalizes_and_a_job_leaves_that_to_its_schema(load):
    given = generate_graph(nodes=50, features=3)
    expected = given.features / np.abs(given.features).sum(axis=1, keepdims=True)
    named = load_graph("generated:nodes=50,features=3", normalize_features=True)
    np.testing.assert_allclose(named.features, expected, rtol=1e-6)
    of_a_job = load_dataset(DataKeys(normalize_features=True), given)
    np.testing.assert_array_equal(of_a_job.features, given.features)
    graph = load(features="a 1 3\nb 0 0\n", normalize_features=True)
    assert graph.features[:2].tolist() == [[0.25, 0.75], [0, 0]]


@pytest.mark.parametrize("keys", [{}, {"label_column": 3}, {"label_column": 2020}])
def test_the_labels_of_a_shared_table_are_no_feature(write, keys):
    write("people.csv", "id,age,2020\na,30,1\nb,40,0\nc,50,1\nd,60,0\n")
    edges = write("edges.txt", "a b\nc d\n")
    graph = load_graph(edges, features="people.csv", labels=edges.with_name("people.csv"), **keys)
    assert graph.features.tolist() == [[30], [40], [50], [60]]
    assert classes_of(graph) == ["1", "0", "1", "0"]


def test_a_first_row_whose_class_recurs_is_no_header(load):
    for name in ("target", "unknown"):
        graph = load(labels=f"a,{name}\n" + "b,1\n" * 20 + f"c,{name}\n")
        assert classes_of(graph) == [name, "1", name, ""]
    assert load(labels="id,target\na,target\nb,other\n").num_nodes == 4


@pytest.mark.parametrize("missing", [None, np.nan])
def test_a_missing_name_in_an_array_is_no_label(missing):
    graph = load_graph([(0, 1), (1, 2)], labels=["x", missing, "y"])
    assert classes_of(graph) == ["x", "", "y"]

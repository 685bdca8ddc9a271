import sys
from dataclasses import replace

import networkx as nx
import numpy as np
import pyarrow as pa
import pytest
from scipy import sparse

from pgl_dist import UserError, generate_graph, load_graph
from pgl_dist.graph.store import fingerprint
from tests.support.graphs import arcs_of

EDGES = np.array([[5, 1], [1, 2], [2, 3], [3, 3]])
ARCS = {(str(a), str(b)): None for a, b in EDGES}


@pytest.mark.parametrize(
    "source",
    [
        EDGES,
        EDGES.T,
        EDGES.astype(float),
        EDGES.astype(str),
        EDGES.astype(np.uint8),
        EDGES.tolist(),
        tuple(EDGES.T),
        sparse.coo_array((np.ones(4), tuple(EDGES.T)), shape=(6, 6)),
        pa.table({"to": EDGES[:, 1], "from": EDGES[:, 0]}),
        nx.MultiDiGraph(list(map(tuple, EDGES))),
    ],
    ids=lambda source: type(source).__name__,
)
def test_objects_of_one_graph(source):
    assert arcs_of(load_graph(source, directed=True)) == ARCS


def test_pandas_frames():
    pd = pytest.importorskip("pandas")
    frame = pd.DataFrame(
        {"n": [2, 0.5], "who": ["a", 7], "whom": pd.Categorical(["7", "b"], ["7", "b", "z"])}
    )
    labels = pd.Series({"b": "x", "a": "y"})
    features = pd.DataFrame({"f": [3, 1, 2], "g": 0}, index=["b", "7", "a"])
    graph = load_graph(
        frame, columns=["who", "whom", "n"], directed=True, labels=labels, features=features
    )
    assert arcs_of(graph) == {("a", "7"): 2, ("7", "b"): 0.5}
    assert (graph.labels.values.tolist(), graph.features[:, 0].tolist()) == ([-1, 1, 0], [1, 2, 3])
    assert arcs_of(load_graph(pd.DataFrame([[0, 1, 0.5]]), directed=True)) == {("0", "1"): 0.5}


def test_networkx_gives_weights_labels_and_lone_nodes():
    club = nx.karate_club_graph()
    club.add_node("guest")
    graph = load_graph(club, label_column="club")
    assert (graph.num_nodes, graph.num_edges, graph.directed) == (35, 78, False)
    assert arcs_of(graph)["1", "0"] == club[0][1]["weight"]
    assert graph.labels.classes[graph.labels.values[graph.ids.rows_of([33])[0]]] == "Officer"
    assert arcs_of(load_graph(club, directed=True)) == arcs_of(graph)


def test_a_graph_does_not_change_with_the_array_that_it_came_from():
    features = np.ones((6, 2), np.float32)
    graph = load_graph(EDGES, features=features)
    features[:] = 0
    assert graph.features.all()


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (np.array([[0, 1, 2], [1, 2, 0]]), "weighted=false"),
        (np.eye(5), "csr_matrix"),
        (np.array([[0, 1.5]]), "row 1.*no exact id"),
        ([("a", "b\nc")], "one line"),
        ([("a", "b", -1)], "weighted=false"),
        ([], "no edges"),
        (sparse.csr_matrix([[0, -1], [0, 0]]), "from '0' to '1'.*weighted=false"),
        (nx.Graph([(1, "1")]), "same as text"),
        ({"a": "b"}, "A dict cannot be loaded"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_refusals_name_the_cause(source, message):
    with pytest.raises(UserError, match=message):
        load_graph(source)


def test_to_pgl_says_what_it_needs(monkeypatch):
    monkeypatch.setitem(sys.modules, "pgl", None)
    with pytest.raises(UserError, match="pip install pgl"):
        load_graph(EDGES).to_pgl()


@pytest.mark.older_stack
@pytest.mark.parametrize("directed", [False, True])
def test_pgl_graphs_round_trip(directed):
    pytest.importorskip("pgl")
    plain = generate_graph(nodes=30, features=2)
    edges = np.random.default_rng(0).integers(1, 30, size=(80, 3))
    graph = load_graph(
        edges, directed=directed, features=plain.features, labels=plain.labels.values
    )
    theirs = graph.to_pgl()
    np.testing.assert_array_equal(theirs.outdegree(), graph.outdegree())
    for form in (theirs, theirs.tensor(inplace=False)):
        back = load_graph(form)
        assert fingerprint(back) == fingerprint(replace(graph, split=None))


@pytest.mark.parametrize("column", ["team", 2])
def test_label_column_applies_only_to_the_given_labels(column):
    features = pa.table({"id": [0, 1], "f": [1.0, 2.0], "g": [3.0, 4.0]})
    labels = pa.table({"id": [0, 1], "team": ["x", "y"]})
    graph = load_graph(nx.path_graph(2), features=features, labels=labels, label_column=column)
    assert graph.features.tolist() == [[1, 3], [2, 4]]
    assert graph.labels.classes == ("x", "y")


def test_node_types_never_split_a_networkx_node_or_drop_labels_in_silence(caplog):
    edges, keys = [("u1", "i1"), ("u2", "i1")], {"node_types": ["user", "item"]}
    with pytest.raises(UserError, match="'i1' stands at both ends"):
        load_graph(nx.Graph(edges), **keys)
    ordered = nx.DiGraph(edges)
    ordered.nodes["u1"]["team"] = "x"
    graph = load_graph(ordered, label_column="team", **keys)
    assert list(graph.ids) == ["item:i1", "user:u1", "user:u2"]
    assert "are left out" in caplog.text

import gzip
from pathlib import Path

import networkx as nx
import numpy as np
import pyarrow as pa
import pytest
from pyarrow import parquet
from scipy import io, sparse

from pgl_dist import UserError, load_graph
from tests.support.graphs import arcs_of

MATRIX = np.array([[0, 2, 0, 0], [0, 0, 0.5, 0], [0, 0, 0, 0], [0, 0, 0, 0]])
ARCS = {("0", "1"): 2, ("1", "2"): 0.5}
BANNER = "%%MatrixMarket matrix coordinate"


@pytest.mark.parametrize(
    ("name", "save"),
    [
        ("g.npz", lambda name: sparse.save_npz(name, sparse.coo_matrix(MATRIX))),
        ("g.mat", lambda name: io.savemat(name, {"A": sparse.csc_matrix(MATRIX)})),
        ("g.graphml", lambda name: nx.write_graphml(nx.DiGraph(MATRIX), name)),
        ("g.xml.gz", lambda name: nx.write_graphml(nx.DiGraph(MATRIX), name)),
        ("g.gml", lambda name: nx.write_gml(nx.DiGraph(MATRIX), name)),
    ],
)
def test_formats_keep_weights_and_lone_nodes(write, name, save):
    save(name)
    graph = load_graph(name, directed=True)
    assert (arcs_of(graph), graph.num_nodes) == (ARCS, 4)
    assert not load_graph(name, weighted=False).weighted
    with pytest.raises(UserError, match="'separator' does not apply"):
        load_graph(name, separator=",")
    with pytest.raises(UserError, match=f"cut-{name}"):
        load_graph(write(f"cut-{name}", Path(name).read_bytes()[:-40]))


@pytest.mark.parametrize("matrix", [MATRIX, sparse.coo_matrix(MATRIX)])
def test_matrix_market_counts_from_1(matrix):
    io.mmwrite("g.mtx", matrix)
    graph = load_graph("g.mtx")
    assert (arcs_of(graph), graph.num_nodes) == ({("1", "2"): 2, ("2", "3"): 0.5}, 4)


def test_gnn_benchmark_archive():
    adjacency = sparse.csr_matrix(MATRIX > 0)
    parts = {f"adj_{k}": getattr(adjacency, k) for k in ("data", "indices", "indptr", "shape")}
    np.savez("g.npz", **parts, attr_matrix=np.eye(4), labels=[1, 0, 0, 1], class_names=["p", "q"])
    graph = load_graph("g.npz")
    assert (graph.num_edges, graph.directed, graph.weighted) == (2, False, False)
    assert (graph.labels.classes, graph.labels.values.tolist()) == (("p", "q"), [1, 0, 0, 1])
    np.testing.assert_array_equal(graph.features, np.eye(4))


def test_parquet_edges_and_node_data():
    edges = {"at": [5, 6], "dst": [1, 2], "src": [0, 1], "weight": [2, 0.5]}
    parquet.write_table(pa.table(edges), "edges.parquet")
    nodes = {"id": [2, 1, 0], "vector": [[2.0, 0], [1, 0], [0, 0]], "label": ["x", None, "y"]}
    parquet.write_table(pa.table(nodes), "nodes")
    graph = load_graph("edges.parquet", directed=True, features="nodes", labels="nodes")
    assert arcs_of(graph) == ARCS
    assert (graph.features[:, 0].tolist(), graph.labels.values.tolist()) == ([0, 1, 2], [1, -1, 0])


def test_adjacency_lists_and_gml_with_repeats(write):
    graph = load_graph(write("g.adjlist", "#script.py --all\n# made today\na b c # two\nb c\nz\n"))
    assert (list(graph.ids), graph.num_edges) == (["a", "b", "c", "z"], 3)
    edge = "edge [ source 1 target 2 value 2 ]"
    text = f'Creator "x"\ngraph\n[ node [ id 1 label "é" ] node [ id 2 label "b" ] {edge} {edge} ]'
    assert arcs_of(load_graph(write("g", text))) == {("é", "b"): 4, ("b", "é"): 4}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (f"{BANNER} pattern general\n3 3 2\n1 2\n", "cut short"),
        (f"{BANNER} pattern general\n3 3 1\n1 4\n", "between 1 and 3"),
        (f"{BANNER} real general\n3 3 1\n1 2 -1\n", "line 3.*weighted=false"),
        (f"{BANNER} pattern general\n3 2 1\n1 2\n", "node_types"),
        (f"{BANNER} pattern general\n{2**31} {2**31} 1\n1 2\n", "limit is 2,147,483,647"),
        ("% bip unweighted\n1 1\n", "node_types"),
        ('<!DOCTYPE a [<!ENTITY b "c">]><graphml>&b;</graphml>', "entities"),
    ],
)
def test_refusals_name_the_cause(write, content, message):
    with pytest.raises(UserError, match=message):
        load_graph(write("graph", content))


def test_part_files_by_folder_and_by_pattern(write):
    write("out/part-00000.csv", "dst,weight,src\n1,2,0\n")
    write("out/part-00001.csv.gz", gzip.compress(b"2,0.5,1\n"))
    write("out/part-00002.csv", "")
    write("out/_SUCCESS", "")
    for dataset in ("out", "out/part-*"):
        assert arcs_of(load_graph(dataset, directed=True)) == ARCS
    write("out/part-00003.csv", "node,label\n1,2\n")
    with pytest.raises(UserError, match="not parts of one table"):
        load_graph("out")


def test_edge_and_label_files_are_never_merged(write):
    write("set/edges.txt", "1 2\n")
    write("set/labels.txt", "1 7\n2 8\n")
    graph = load_graph("set")
    assert (graph.num_nodes, graph.num_edges, graph.labels.classes) == (2, 1, ("7", "8"))
    with pytest.raises(UserError, match=r"labels\.txt.*not edges"):
        load_graph("set/*.txt")
    write("set/departments.txt", "1 7\n")
    with pytest.raises(UserError, match="no known layout"):
        load_graph("set")


def test_files_that_only_share_a_stem_are_not_parts(write):
    write("set/0.cites", "1 2\n")
    write("set/0.circles", "1 7\n")
    with pytest.raises(UserError, match="no known layout"):
        load_graph("set")


@pytest.mark.parametrize(
    ("marker", "message"), [("partition", "cut into parts"), ("run", "is a run")]
)
def test_outputs_are_not_taken_for_graphs(write, marker, message):
    with pytest.raises(UserError, match=message):
        load_graph(write(f"out/{marker}.json", "{}").parent)


def test_typed_graphs_keep_overlapping_ids_apart(write):
    write("set/pa.txt", "1 1\n1 2\n")
    write("set/pp.txt", "1 2 0.5\n")
    keys = {"relations": {"paper-author": "pa.txt", "paper-paper": "pp.txt"}, "directed": True}
    labels = write("labels.txt", "2 x\n")
    graph = load_graph("set", **keys, labels=labels, label_type="paper")
    assert list(graph.ids) == ["author:1", "author:2", "paper:1", "paper:2"]
    assert (graph.types.names, graph.types.values.tolist()) == (("author", "paper"), [0, 0, 1, 1])
    assert arcs_of(graph) == {
        ("paper:1", "author:1"): 1,
        ("paper:1", "author:2"): 1,
        ("paper:1", "paper:2"): 0.5,
    }
    assert graph.labels.values.tolist() == [-1, -1, -1, 0]
    with pytest.raises(UserError, match="label_type="):
        load_graph("set", **keys, labels=labels)
    bipartite = load_graph("set/pa.txt", node_types=["user", "item"])
    assert list(bipartite.ids) == ["item:1", "item:2", "user:1"]


def test_a_relation_in_matrix_market_can_be_walked_both_ways(write):
    write("pa.mtx", f"{BANNER} pattern general\n2 3 2\n1 3\n2 3\n")
    assert not load_graph(relations={"paper-author": "pa.mtx"}).directed


def test_a_mat_file_with_two_kinds_of_labels_gives_group():
    io.savemat("g.mat", {"network": MATRIX, "label": [5, 5, 5, 5], "group": [0, 1, 0, 1]})
    assert load_graph("g.mat").labels.classes == ("0", "1")


@pytest.mark.parametrize("name", ["citation-edges.csv", "citation.csv", "license.tsv"])
def test_data_named_like_a_notice_is_not_passed_over(write, name):
    for notice in ("CITATION.cff", "LICENSE-MIT.txt", "README"):
        write(f"data/{notice}", "words")
    write(f"data/{name}", "a,b\nb,c\n")
    write("data/labels.csv", "a,x\nb,y\n")
    assert list(load_graph("data").ids) == ["a", "b", "c"]


def test_a_folder_called_generated_comes_before_the_generator(write):
    write("generated/edges.csv", "a,b\n")
    assert load_graph("generated").num_nodes == 2

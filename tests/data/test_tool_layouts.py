"""What other graph tools write."""

from pathlib import Path

import networkx as nx
import numpy as np
import pyarrow as pa
import pytest
from pyarrow import parquet
from scipy import sparse

from pgl_dist import UserError, load_graph
from tests.support.edge_tables import edges_in, some_edges, table_of
from tests.support.graphs import arcs_of

EDGES = some_edges()
PATH = np.array([[0, 2, 0, 0], [0, 0, 1, 0], [0, 0, 0, 0], [0, 0, 0, 0]])


@pytest.mark.parametrize(
    "split",
    [
        {"train": [1, 1, 0, 0], "val": [0, 0, 0, 1], "test": [0, 0, 1, 0]},
        {"train_mask": [True, True, False, False], "valid_idx": [3], "idx_test": [2]},
    ],
)
def test_pagraph_folder(split):
    Path("set").mkdir()
    sparse.save_npz("set/adj.npz", sparse.coo_matrix(PATH))
    for name, values in {"feat": np.eye(4), "labels": [0, 1, 1, 0], **split}.items():
        np.save(f"set/{name}.npy", values)
    graph = load_graph("set")
    assert [part.tolist() for part in vars(graph.split).values()] == [[0, 1], [3], [2]]
    assert (graph.num_edges, graph.labels.values.tolist()) == (2, [0, 1, 1, 0])
    np.testing.assert_array_equal(graph.features, np.eye(4))
    assert len(load_graph("set", split=[0.25, 0.25, 0.5]).split.train) == 1
    np.save(f"set/{next(iter(split))}.npy", [0])
    assert load_graph("set").split.train.tolist() == [0]


DGL_NODES = (
    "node_id,label,train_mask,val_mask,test_mask,feat\n"
    '0,1,True,False,False,"0.5, 1.0"\n1,0,False,True,False,"2.0, 3.0"\n'
    '2,1,False,False,True,"4.0, 5.0"\n'
)


def test_dgl_csv_folder(write):
    write("set/meta.yaml", "edge_data:\n- file_name: e.csv\nnode_data:\n- file_name: n.csv\n")
    write("set/e.csv", 'src_id,dst_id,label,feat\n0,1,1,"1, 2"\n')
    write("set/n.csv", DGL_NODES)
    graph = load_graph("set")
    assert (graph.num_edges, graph.features.tolist()) == (1, [[0.5, 1], [2, 3], [4, 5]])
    assert (graph.labels.values.tolist(), graph.split.test.tolist()) == ([1, 0, 1], [2])
    write("set/e.csv", "graph_id,src_id,dst_id\n0,0,1\n1,0,1\n")
    with pytest.raises(UserError, match="2 graphs"):
        load_graph("set")


def test_dgl_csv_folder_with_types(write):
    files = "".join(f"- file_name: {r}.csv\n  etype: [user, {r}, item]\n" for r in ("buy", "see"))
    write("set/meta.yaml", f"edge_data:\n{files}node_data:\n- file_name: u.csv\n  ntype: user\n")
    write("set/buy.csv", "src_id,dst_id\n0,0\n")
    write("set/see.csv", "src_id,dst_id\n1,0\n2,1\n")
    write("set/u.csv", DGL_NODES)
    graph = load_graph("set")
    assert list(graph.ids) == ["item:0", "item:1", "user:0", "user:1", "user:2"]
    assert graph.records.relation_names == ("buy", "see")
    assert graph.labels.values.tolist() == [-1, -1, 1, 0, 1]


@pytest.mark.parametrize("dense", [False, True])
def test_pecanpy_archive(dense):
    matrix = sparse.csr_matrix(PATH)
    arrays = {name: getattr(matrix, name) for name in ("data", "indices", "indptr")}
    np.savez(
        "g.npz", IDs=list("zyxw"), **({"data": PATH, "nonzero": PATH > 0} if dense else arrays)
    )
    graph = load_graph("g.npz", directed=True)
    assert (arcs_of(graph), graph.num_nodes) == ({("z", "y"): 2, ("y", "x"): 1}, 4)


def test_gexf(write):
    nx.write_gexf(nx.DiGraph(PATH), "g.gexf")
    text = Path("g.gexf").read_text().replace("www.gexf.net/1.2draft", "gexf.net/1.3")
    graph = load_graph(write("gephi.xml", text))
    assert (arcs_of(graph), graph.num_nodes) == ({("0", "1"): 2, ("1", "2"): 1}, 4)


@pytest.mark.parametrize("nodes", [31, 600])
def test_neo4j_export_of_nodes_and_edges(write, nodes):
    text = '"_id","_labels","name","_start","_end","_type","weight"\n'
    text += "".join(f'"{k}",":Stop","stop {k}",,,,\n' for k in range(nodes))
    text += table_of(EDGES, ',,,"{a}","{b}","LINE","2.5"')
    graph = load_graph(write("all.csv", text), directed=True)
    assert (arcs_of(graph), graph.num_nodes) == (dict.fromkeys(EDGES, 2.5), nodes)
    assert graph.records.relation_names == ("LINE",)


def test_neo4j_header_in_a_file_of_its_own(write):
    write("rels-header.csv", ":END_ID,:TYPE,:START_ID\n")
    write("rels-part1.csv", table_of(EDGES, "{b},KNOWS,{a}"))
    assert edges_in("rels-*.csv") == set(EDGES)


@pytest.mark.parametrize("folder", ["out", "out/edges"])
def test_spark_partitions_give_their_columns(write, folder):
    sources, targets = zip(*EDGES, strict=True)
    days, kinds = ["2024-03-01", "2024-03-02"] * 40, ["a b"] * 30 + ["c"] * 50
    table = pa.table({"src": sources, "dst": targets, "day": days, "relation": kinds})
    parquet.write_to_dataset(table, folder, partition_cols=["day", "relation"])
    write(f"{folder}/_SUCCESS", "")
    write(f"{folder}/_temporary/x=1/part-0.csv", "7,8\n")
    graph = load_graph("out", directed=True, time_column="day")
    assert edges_in(graph) == set(EDGES)
    assert graph.records.relation_names == ("a b", "c")
    assert np.bincount(graph.records.relations).tolist() == [30, 50]
    assert np.ptp(graph.records.times) == 86400


@pytest.mark.parametrize(
    ("edges", "labels"),
    [("edges.csv", "labels-{}.csv"), ("edges/part-0.csv", "labels/part-{}.csv")],
)
def test_a_folder_whose_node_table_is_in_parts(write, edges, labels):
    write(f"set/{edges}", "src,dst\na,b\n")
    for part, row in enumerate(("a,x", "b,y")):
        write(f"set/{labels.format(part)}", f"id,label\n{row}\n")
    assert load_graph("set").labels.values.tolist() == [0, 1]


def graphml(ids, keys="", data=""):
    nodes = "".join(
        f'<node id="{node}"><data key="n">{name}</data>{data}</node>'
        for node, name in zip(ids, ("ann", "bo"), strict=True)
    )
    return (
        f'<graphml><key id="n" for="node" attr.name="name" attr.type="string"/>{keys}'
        f'<graph edgedefault="directed">{nodes}<edge source="{ids[0]}" target="{ids[1]}"/>'
        "</graph></graphml>"
    )


@pytest.mark.parametrize(
    ("text", "ids"),
    [
        (graphml(("n0", "n1")), ("n0", "n1")),
        (graphml(("62", "64"), '<key id="SUID" for="node" attr.name="SUID"/>'), ("62", "64")),
        (
            'Creator "igraph version 0.10"\nVersion 1\ngraph\n[\ndirected 1\n'
            'node [ id 0 name "ann" size NaN ] node [ id 1 name "bo" size -Inf ]\n'
            "edge [ source 0 target 1 ] ]",
            ("0", "1"),
        ),
    ],
    ids=["igraph", "cytoscape", "igraph-gml"],
)
def test_nodes_go_by_the_names_that_the_node_files_use(write, caplog, text, ids):
    path = write("graph", text)
    assert edges_in(path) == {ids}
    assert "id_attribute=name" in caplog.text
    assert edges_in(path, id_attribute="name") == {("ann", "bo")}
    for names in (ids, ("ann", "bo")):
        assert edges_in(path, labels=dict(zip(names, "xy", strict=True))) == {names}
    with pytest.raises(UserError, match="attributes are: id, name"):
        load_graph(path, id_attribute="title")


@pytest.mark.parametrize(("kind", "value"), [("boolean", " yes "), ("int", "NA"), ("list", "[1]")])
def test_an_unused_attribute_does_not_stop_graphml(write, kind, value):
    key = f"<key id='k' for='node' attr.type='{kind}' attr.name='x'/>"
    assert edges_in(write("g", graphml("ab", key, f'<data key="k">{value}</data>'))) == {("a", "b")}


def test_gml_weights_with_an_exponent_and_no_point(write):
    nodes = 'node [ id 1 label "1e5" ] node [ id 2 label "NaN" ]'
    path = write("g.gml", f"graph [ directed 1 {nodes} edge [ source 1 target 2 weight 5e-1 ] ]")
    assert arcs_of(load_graph(path)) == {("1e5", "NaN"): 0.5}


def test_sif_with_several_targets_and_a_lone_node(write):
    graph = load_graph(write("net.sif", "a pp b c\nb pd c\nz\n"), directed=True)
    assert (edges_in(graph), graph.num_nodes) == ({*zip("aab", "bcc", strict=True)}, 4)
    assert graph.records.relations.tolist() == [1, 1, 0]


def test_dgl_csv_folder_gives_every_types_features(write):
    nodes = "".join(f"- file_name: {kind}.csv\n  ntype: {kind}\n" for kind in ("user", "item"))
    edges = "- file_name: e.csv\n  etype: [user, buy, item]\n"
    write("set/meta.yaml", f"edge_data:\n{edges}node_data:\n{nodes}")
    write("set/e.csv", "src_id,dst_id\n0,0\n1,0\n2,0\n")
    write("set/user.csv", DGL_NODES)
    write("set/item.csv", "node_id,price\n0,77\n")
    assert 77 in load_graph("set").features[0]
    write("set/item.csv", "node_id,label\n0,1\n")
    with pytest.raises(UserError, match="label_type=user"):
        load_graph("set")


@pytest.mark.parametrize("form", ["({!r}, {!r})\n", "({},{})\r\n", "[{!r}, {!r}],\n"])
def test_printed_tuples_lose_their_brackets(write, form):
    pairs = [("ann", "bo b"), ("bo b", 7), (7, "ann")]
    graph = load_graph(write("out/part-00000", "".join(form.format(*p) for p in pairs)).parent)
    assert (sorted(graph.ids), graph.num_edges) == (["7", "ann", "bo b"], 3)


def test_ids_that_are_tuples_keep_their_brackets(write):
    graph = load_graph(write("grid.tsv", "(0, 0)\t(0, 1)\n(0, 1)\t(1, 1)\n"))
    assert list(graph.ids) == ["(0, 0)", "(0, 1)", "(1, 1)"]


@pytest.mark.parametrize("name", ["graph.adjlist", "graph.txt"])
def test_multiline_adjacency_list(name):
    source = nx.Graph([("a", "b", {"weight": 2}), ("a", "c", {"weight": 3})])
    source.add_node("lone")
    nx.write_multiline_adjlist(source, name)
    graph = load_graph(name)
    assert (list(graph.ids), graph.directed) == (["a", "b", "c", "lone"], False)
    assert graph.weights.tolist() == [2, 3, 2, 3]


@pytest.mark.parametrize("separator", ["\t", ","])
def test_stray_quotes_swallow_no_rows(write, separator):
    titles = ["one", '"loud', "two", "three", 'on 12"', '"two\nlines"', "four"]
    rows = [("source", "target", "title"), *((f"a{k}", "b", t) for k, t in enumerate(titles))]
    path = write("plays", "".join(f"{separator.join(row)}\n" for row in rows))
    assert load_graph(path).num_edges == len(titles)


@pytest.mark.parametrize(
    "text",
    [
        "% sym unweighted\n1 2\n",
        "p edge 2 1\ne 1 2\n",
        "%%MatrixMarket matrix coordinate pattern symmetric\n2 2 1\n2 1\n",
    ],
)
def test_a_file_that_says_undirected_is_never_read_as_arcs(write, text):
    assert not load_graph(write("graph", text)).directed
    with pytest.raises(UserError, match="Leave out directed=true"):
        load_graph("graph", directed=True)


def test_weights_may_be_amounts(write):
    amounts = ["$1,200.50", "$3.00"]
    text = f'source,target,weight\na,b,"{amounts[0]}"\nb,c,{amounts[1]}\n'
    table = pa.table({"source": ["a", "b"], "target": ["b", "c"], "weight": amounts})
    for source in (write("edges.csv", text), table):
        assert load_graph(source, directed=True).weights.tolist() == [1200.5, 3]


def test_a_matrix_whose_rows_and_columns_differ_needs_types(write):
    path = write("m.csv", ",x,y,z\na,0,1,1\nb,0,0,1\nc,1,0,0\n")
    with pytest.raises(UserError, match="node_types="):
        load_graph(path, format="matrix")
    assert load_graph(path, format="matrix", node_types=["user", "item"]).num_nodes == 6


def test_a_matrix_with_a_row_of_totals_is_not_read_as_edges(write):
    rows = ",a,b,c,d\na,0,2,3,0\nb,2,0,1,4\nc,3,1,0,5\nd,0,4,5,0\n"
    assert load_graph(write("m.csv", rows)).num_edges == 5
    with pytest.raises(UserError, match="totals"):
        load_graph(write("m.csv", rows + "Total,5,7,9,9\n"))

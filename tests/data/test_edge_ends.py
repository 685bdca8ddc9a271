"""Which columns are the ends."""

import numpy as np
import pyarrow as pa
import pytest

from pgl_dist import UserError, load_graph
from pgl_dist.config.data import DataKeys
from pgl_dist.data.load import load_dataset
from tests.support.edge_tables import advice, edges_in, some_edges, table_of
from tests.support.graphs import arcs_of

VERBS = ["likes", "knows", "owes"]
NUMBERED, NAMED = some_edges(), some_edges("n{}".format)
PAIRS = [(f"u{k % 19}", f"i{k * 7 % 23}") for k in range(80)]


@pytest.mark.parametrize("edges", [NUMBERED, NAMED], ids=["numbers", "names"])
@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("", "{k},{a},{b}"),
        ("", lambda a, b, k: f"{70000 + 3 * k}\t{a}\t{b}\t0.5"),
        ("", "rec-{k} {a} {b}"),
        ("id,who,whom", "{k},{a},{b}"),
        ("ticket,caller,callee,minutes", lambda a, b, k: f"T{k},{a},{b},{k % 7}"),
        ("#Record\tPartner A\tPartner B\tName A\tName B", "9{k:04}\t{a}\t{b}\tG{a}\tG{b}"),
        ("", lambda a, b, k: f"{a} {VERBS[k % 3]} {b}"),
        ("", lambda a, b, k: f"{VERBS[k % 3]} {a} {b}"),
        ("", lambda a, b, k: f"{a},{1980 + k % 40},{b}"),
        ("season,home,away", lambda a, b, k: f"{2000 + k % 5},{a},{b}"),
        ("when,x,y", lambda a, b, k: f"2024-01-{k % 28 + 1:02},{a},{b}"),
        ("", lambda a, b, k: f"{a}\t{k / 7:.3f}\t{b}"),
        ("gene1,symbol1,gene2,symbol2", "{a},S{a},{b},S{b}"),
        ("who:START_ID(P),since:int,:END_ID(P),:TYPE", "{a},{k},{b},KNOWS"),
    ],
)
def test_the_values_show_the_ends(write, edges, header, row):
    graph = load_graph(write("edges", table_of(edges, row, header)), directed=True)
    assert edges_in(graph) == set(edges)
    assert not graph.weighted


def test_the_values_of_an_arrow_table_show_them_too():
    sources, targets = zip(*NAMED, strict=True)
    assert edges_in(pa.table({"key": range(500, 580), "p": sources, "q": targets})) == set(NAMED)


@pytest.mark.parametrize(
    ("edges", "header", "row"),
    [
        (NUMBERED, "", lambda a, b, k: f"{a} {b} {k % 30}"),  # counts in the range of the ids
        (NUMBERED, "", lambda a, b, k: f"{a} {b} {k % 5 + 1} {1500000000 + k}"),
        (sorted(NUMBERED), "", "{a} {b} {k}"),
        ([(str(k), str(k // 3)) for k in range(1, 60)], "", lambda a, b, k: f"{a} {b} {k % 4}"),
        ([("0", str(k)) for k in range(1, 60)], "", lambda a, b, k: f"{a} {b} {k % 9}"),
        (
            [(f"p{k}", f"v{k % 4}") for k in range(60)],
            "",
            lambda a, b, k: f"{a} {b} {2000 + k % 20}",
        ),
        (PAIRS, "", lambda a, b, k: f"{a},{b},{k % 40}"),
        (PAIRS, "", lambda a, b, k: f"{a},{b},{VERBS[k % 3]}"),
        (PAIRS, "user,item,referrer", lambda a, b, k: f"{a},{b},u{k % 17}"),
        (PAIRS, "rating_id,user_id,movie_id,rating", "{k},{a},{b},3"),
        (PAIRS, "dst_ip,dst_port,src_ip,src_port", "{b},80,{a},{k}"),
        (PAIRS, "reviewer,stars,shop", "{a},4,{b}"),
        (PAIRS, "user_id,user_name,session_id,item_id", "{a},N{a},s{k},{b}"),
        (PAIRS, "hash,block,from_address,to_address", "x{k},7{k},{a},{b}"),
        (PAIRS, "edge_id,node1,node2", "{k},{a},{b}"),
        (NUMBERED, "id1,id2,city1,city2", lambda a, b, k: f"{a},{b},c{k % 5},c{k % 4}"),
        (PAIRS, "user,action,item", lambda a, b, k: f"{a},{VERBS[k % 3]},{b}"),
        (some_edges("0704.{:04}".format), "", "{a} {b} {k}"),
    ],
)
def test_trees_stars_and_two_kinds_of_nodes_are_not_doubted(write, edges, header, row):
    assert edges_in(write("edges", table_of(edges, row, header))) == set(edges)


@pytest.mark.parametrize(
    ("header", "row", "columns"),
    [
        ("", "r{k},{a},{b}", [2, 3]),
        ("", lambda a, b, k: f"{a} {VERBS[k % 3]} {b}", [1, 3]),
        ("", "{a} 0.5 {b}", [1, 3]),
        ("", "{a},order-{k},{b}", [1, 3]),
        ("i,j,start,end", "{a},{b},1{k},2{k}", [1, 2]),
        ("drug,target,source", lambda a, b, k: f"{a},{b},bank{k % 2}", [1, 2]),
    ],
)
def test_without_shared_ids_a_doubt_is_refused(write, header, row, columns):
    path = write("edges", table_of(PAIRS, row, header))
    with pytest.raises(UserError, match=r"columns=\[SOURCE,TARGET\]"):
        load_graph(path)
    assert edges_in(path, columns=columns) == set(PAIRS)


def test_numbered_relations_are_refused_with_the_likely_columns(write):
    path = write("edges", table_of(NUMBERED, lambda a, b, k: f"{a} {k % 4} {b}"))
    assert edges_in(path, **advice(path, r"columns=\[\d,\d\]")) == set(NUMBERED)


def test_triples_of_numbers_in_a_sparse_graph(write):
    def row(a, b, k):
        return f"{a} {VERBS[k % 3]} {b}"

    long = some_edges("{:08}".format, nodes=300)
    assert edges_in(write("long", table_of(long, row))) == set(long)
    log = [(f"u{k % 9}", str(k)) for k in range(40)]
    path = write("log", table_of(log, row))
    assert edges_in(path, **advice(path, r"columns=\[1,3\]")) == set(log)
    short = some_edges(nodes=300)
    path = write("short", table_of(short, row))
    assert edges_in(path, **advice(path, r"columns=\[1,3\]")) == set(short)


def test_a_long_sorted_file_is_judged_by_more_than_its_top(write):
    ends = np.unique(np.random.default_rng(1).integers(3000, size=(9000, 2)), axis=0)
    edges = [(str(a), str(b)) for a, b in ends]
    assert edges_in(write("a", table_of(edges, "80{k:05} {a} {b}"))) == set(edges)
    assert edges_in(write("b", table_of(edges, lambda a, b, k: f"{a} {b} {k % 99}"))) == set(edges)


def test_all_parts_are_read_as_the_largest_is(write):
    rows = table_of(NUMBERED, "7{k:03},{a},{b}").splitlines(keepends=True)
    write("out/part-0.csv", "".join(rows[:2]))
    write("out/part-1.csv", "".join(rows[2:]))
    assert edges_in("out") == set(NUMBERED)


@pytest.mark.parametrize(
    ("header", "row", "types"),
    [
        ("userId,movieId", "{a},{b}", ["user", "movie"]),
        ("uid,iid", "{a},{b}", ["uid", "iid"]),
        ("from_user,to_item", "{a},{b}", ["user", "item"]),
        ("ISBN,customer_no,qty", "{b},{a},1", ["customer", "isbn"]),
        (":START_ID(User),:END_ID(Film)", "{a},{b}", ["User", "Film"]),
    ],
)
def test_users_and_items_with_the_same_ids_get_types(write, header, row, types):
    graph = load_graph(write("log.csv", table_of(NUMBERED, row, header)))
    expected = {(f"{types[0]}:{a}", f"{types[1]}:{b}") for a, b in NUMBERED}
    assert set(arcs_of(graph)) == expected | {(b, a) for a, b in expected}
    assert graph.spec["edges"]["node_types"] == types
    assert load_graph("log.csv", node_types=[]).num_nodes == 30
    apart = write("apart.csv", table_of([(a, f"10{b}") for a, b in NUMBERED], row, header))
    assert load_graph(apart).types is None


@pytest.mark.parametrize("header", ["doctor,patient", "employer,employee", "id,movie_id"])
def test_other_kinds_with_the_same_numbers_are_refused(write, header):
    path = write("edges.csv", table_of(NUMBERED, "{a},{b}", header))
    assert len(load_graph(path, **advice(path, r"node_types=\[\w+,\w+\]")).types.names) == 2
    assert edges_in(path, **advice(path, r"node_types=\[\]")) == set(NUMBERED)
    assert edges_in(write("named.csv", table_of(NAMED, "{a},{b}", header))) == set(NAMED)


@pytest.mark.parametrize(
    "header",
    [
        "source,target",
        "from,to",
        "user1,user2",
        "follower,followee",
        "user_id,friend_id",
        "id_1,id_2",
        "protein_a,protein_b",
        "product_id,related_product_id",
        "author,coauthor",
        "a.name,b.name",
        "mentor_id,mentee_id",
        "PULocationID,DOLocationID",
        "borrower,lender",
        "team,opponent",
    ],
)
def test_headers_of_one_kind(write, header):
    assert edges_in(write("edges.csv", table_of(NUMBERED, "{a},{b}", header))) == set(NUMBERED)


@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("movieId,customerId", "{b},{a}"),
        ("film,who", "{b},{a}"),
        ("user_id,session_id,item_id,source", "{a},s{k},{b},web"),
        ("InvoiceNo,StockCode,Description,Quantity,CustomerID", "{k},{b},a thing,2,{a}"),
    ],
)
def test_types_choose_their_columns(write, header, row):
    expected = {(f"user:{a}", f"item:{b}") for a, b in NUMBERED}
    path = write("log.csv", table_of(NUMBERED, row, header))
    assert edges_in(path, node_types=["user", "item"]) == expected
    assert edges_in(None, relations={"user-item": "log.csv"}) == expected


def test_columns_that_contradict_the_types_are_refused(write):
    path = write("log.csv", "item,user\n1,2\n")
    keys = advice(path, r"columns=\[2,1\]", columns=["item", "user"], node_types=["user", "item"])
    assert edges_in(path, node_types=["user", "item"], **keys) == {("user:2", "item:1")}


class KeysOfARecommender(DataKeys):
    needs_kinds = True


def test_a_recommender_gets_types_or_a_refusal(write):
    def types_of(text):
        graph = load_dataset(KeysOfARecommender(dataset=str(write("log", text))))
        return graph.types and graph.spec["edges"]["node_types"]

    assert types_of(table_of(PAIRS, "{a},{b}")) == ["user", "item"]
    assert load_graph("log").types is None
    assert types_of(table_of(NUMBERED, "{a},{b}", "playlist,track")) == ["playlist", "track"]
    assert types_of(table_of(NUMBERED, "{a},{b}", "source,target")) is None
    with pytest.raises(UserError, match=r"node_types=\[user,item\]"):
        types_of(table_of(NUMBERED, "{a}::{b}"))


SPARSE = np.random.default_rng(2).choice(10**6, (200, 2), replace=False).astype(str).tolist()


@pytest.mark.parametrize("weight", [lambda k: k % 5 + 1, lambda k: 200 // (k + 1), "0.{}".format])
def test_grades_counts_and_fractions_are_weights_in_a_sparse_graph(write, caplog, weight):
    graph = load_graph(write("edges", table_of(SPARSE, lambda a, b, k: f"{a} {b} {weight(k)}")))
    assert (graph.num_edges, graph.weighted, caplog.text) == (200, True, "")


def test_unix_times_are_no_weights(write):
    assert not load_graph(write("edges", table_of(NUMBERED, "{a} {b} 15000000{k:02}"))).weighted


@pytest.mark.parametrize("edges", [NAMED, some_edges(lambda k: str(100 + k))])
@pytest.mark.parametrize("header", ["0,1", "ego,alter", "a.name,b.name"])
def test_headers_that_tools_make_are_no_edges(write, edges, header):
    path = write("edges.csv", table_of(edges, "{a},{b}", header))
    assert edges_in(path, node_types=[]) == set(edges)


def test_a_first_row_that_may_be_a_header(write):
    words = some_edges(lambda k: "abcdef"[k % 6] + "uvwxyz"[k // 6])
    path = write("words.csv", table_of(words, "{a},{b}", "ego,alter"))
    assert edges_in(path, **advice(path, "header=true")) == set(words)
    counted = some_edges(lambda k: str(2 + k))
    assert ("0", "1") in edges_in(write("counted.csv", table_of(counted, "{a},{b}", "0,1")))


@pytest.mark.parametrize(
    ("text", "directed", "arcs"),
    [
        ("Source,Target,Type\na,b,Directed\nb,c,Directed\n", True, "ab bc"),
        ("Source,Target,Type\na,b,Directed\nb,c,Undirected\n", True, "ab bc cb"),
        ("from,to,directed\na,b,False\n", False, "ab ba"),
        ("# Directed graph\na b\nb c\n", True, "ab bc"),
        ("# Directed graph\na b\nb a\n", False, "ab ba"),
    ],
)
def test_a_stated_direction_is_obeyed(write, text, directed, arcs):
    graph = load_graph(write("edges", text))
    assert (graph.directed, set(arcs_of(graph))) == (directed, set(map(tuple, arcs.split())))
    assert not load_graph("edges", directed=False).directed

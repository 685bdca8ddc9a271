"""Which columns are the ends."""

import numpy as np
import pyarrow as pa
import pytest

from pgl_dist import UserError, load_graph
from tests.support.edge_tables import advice, edges_in, some_edges, table_of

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
        ("reviewer,stars,shop", lambda a, b, k: f"{a},{k % 5},{b}", [1, 3]),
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
    ("header", "types"),
    [
        ("userId,movieId", "user,movie"),
        ("student,course", "student,course"),
        (":START_ID(User),:END_ID(Film)", "User,Film"),
        ("source,target", None),
        ("user_id,friend_id", None),
        ("id_1,id_2", None),
        ("protein_a,protein_b", None),
    ],
)
def test_two_kinds_with_the_same_ids_get_a_warning(write, caplog, header, types):
    path = write("edges.csv", table_of(NUMBERED, "{a},{b}", header))
    load_graph(path)
    assert (f"node_types=[{types}]" in caplog.text) if types else not caplog.text
    caplog.clear()
    load_graph(path, node_types=["a", "b"])
    load_graph(write("apart.csv", table_of(NUMBERED, "{a},10{b}", header)))
    assert "node_types" not in caplog.text


SPARSE = np.random.default_rng(2).choice(10**6, (200, 2), replace=False).astype(str).tolist()


@pytest.mark.parametrize(
    "row",
    [
        lambda a, b, k: f"{k // 8} {a} {b}",
        lambda a, b, k: f"{a} /r/p{k * 7 % 90} {b}",
        lambda a, b, k: f"{a} {k % 30} {b}",
    ],
)
def test_weights_that_may_be_ids_get_a_warning(write, caplog, row):
    path = write("edges", table_of(SPARSE, row))
    load_graph(path)
    assert "columns=[SOURCE,TARGET]" in caplog.text
    caplog.clear()
    load_graph(path, weighted=True)
    assert "columns=" not in caplog.text


@pytest.mark.parametrize("weight", [lambda k: k % 5 + 1, lambda k: 200 // (k + 1), "0.{}".format])
def test_grades_counts_and_fractions_are_weights_in_a_sparse_graph(write, caplog, weight):
    graph = load_graph(write("edges", table_of(SPARSE, lambda a, b, k: f"{a} {b} {weight(k)}")))
    assert (graph.num_edges, graph.weighted, caplog.text) == (200, True, "")


def test_the_column_numbers_of_pandas_are_no_edge_between_names(write):
    assert edges_in(write("edges.csv", table_of(NAMED, "{a},{b}", "0,1"))) == set(NAMED)


def test_printed_tuples_get_a_warning(write, caplog):
    load_graph(write("edges", table_of(NUMBERED, "({a}, {b})")))
    assert "opens a bracket" in caplog.text

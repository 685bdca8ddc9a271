"""Tables that are not edge lists, and separators that are easy to misjudge."""

import json

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from pgl_dist import UserError, load_graph
from tests.support.edge_tables import advice, edges_in, some_edges, table_of
from tests.support.graphs import arcs_of

NUMBERED, NAMED = some_edges(), some_edges("n{}".format)


def matrix_of(size, weights=(1,)):
    random = np.random.default_rng(size)
    return random.choice(weights, (size, size)) * (random.random((size, size)) < 0.3)


def arcs_in(matrix, rows, columns):
    return {(str(rows[a]), str(columns[b])) for a, b in np.argwhere(matrix)}


@pytest.mark.parametrize("size", [6, 450])
@pytest.mark.parametrize(
    ("named", "options"),
    [
        (True, {}),
        (True, {"index_label": "node", "sep": "\t"}),
        (True, {"index_label": False, "sep": " "}),  # as R writes it
        (True, {"index": False}),
        (True, {"header": False}),
        (False, {}),
        (False, {"index": False}),
        (False, {"index": False, "header": False, "sep": " "}),
    ],
)
def test_adjacency_matrices(size, named, options):
    matrix = matrix_of(size)
    names = [f"v{k}" for k in range(size)] if named else range(size)
    pd.DataFrame(matrix, names, names).to_csv("m.csv", **options)
    graph = load_graph("m.csv", directed=True)
    assert (edges_in(graph), graph.num_nodes) == (arcs_in(matrix, names, names), size)


def test_a_matrix_keeps_weights_blanks_and_the_order_of_its_columns(write):
    graph = load_graph(write("m.csv", ";c;a;b\na;;;0,5\nb;2;;\nc;;;\n"), directed=True)
    assert arcs_of(graph) == {("a", "b"): 0.5, ("b", "c"): 2}
    assert edges_in(write("r.csv", '"","V1","V2"\n"a",0,1\n"b",0,0\n'), format="matrix") == {
        ("a", "b")
    }
    rows = "".join(f"{name},0,1,0,1,0,a note\n" for name in "abcde")
    with pytest.raises(UserError, match=r"adjacency matrix.*Remove the rest"):
        load_graph(write("m.csv", f",a,b,c,d,e,notes\n{rows}"))
    with pytest.raises(UserError, match="line 3"):
        load_graph(write("m.csv", ",a,b,c\na,0,1,0\nb,1,0\nc,0,0,0\n"), format="matrix")


def test_a_matrix_of_two_kinds_of_nodes_needs_their_types():
    matrix = matrix_of(20, (1, 2, 5))[:, :8]
    users, items = [f"u{k}" for k in range(20)], [f"i{k}" for k in range(8)]
    pd.DataFrame(matrix, users, items).to_csv("m.csv", index_label="user")
    keys = advice("m.csv", "format=matrix") | advice("m.csv", r"node_types=\S+")
    expected = arcs_in(matrix, [f"ROWS:{u}" for u in users], [f"COLUMNS:{i}" for i in items])
    assert edges_in("m.csv", **keys) == expected


def test_three_rows_of_three_may_be_either(write):
    path = write("m", "0 1 1\n1 0 0\n1 0 0\n")
    assert edges_in(path, **advice(path, "format=matrix")) == {*zip("0012", "1200", strict=True)}
    assert edges_in(path, **advice(path, "format=edgelist")) == {("0", "1"), ("1", "0")}
    assert edges_in(write("e", "0 1 1\n1 2 1\n2 0 1\n")) == {*zip("012", "120", strict=True)}


def lists_of(edges):
    lists = {}
    for source, target in edges:
        lists.setdefault(source, []).append(target)
    return lists.items()


@pytest.mark.parametrize(
    "edges", [NUMBERED, NAMED, [(f"u{a}", f"sku{b}") for a, b in NUMBERED]], ids=lambda e: e[0][0]
)
@pytest.mark.parametrize(
    "row",
    [
        lambda a, b, k: f"{a}\t{' '.join(b)}",
        lambda a, b, k: f"{a}\t{','.join(b)}",
        lambda a, b, k: f'{a},"{", ".join(b)}"',
        lambda a, b, k: f"{a},{'|'.join(b)}",
        lambda a, b, k: f"{a},{';'.join(b)}",
        lambda a, b, k: f"{a} {','.join(b)}",
        lambda a, b, k: f"{a}: {' '.join(b)}",
        lambda a, b, k: f"{a}:{', '.join(b)}",
        lambda a, b, k: f'{a},"{b}"',
        lambda a, b, k: f"{a}\t{json.dumps(b)}",
    ],
)
def test_lists_in_a_cell(write, edges, row):
    assert edges_in(write("lists", table_of(lists_of(edges), row))) == set(edges)


@pytest.mark.slow
def test_lists_may_be_long_and_typed_and_carry_their_rows_values(write):
    many = [f"item{k}" for k in range(150_000)]
    text = f"user\titems\tweight\nu\t{' '.join(many)}\t2\nv\titem1 item2\t3\nw\t\t1\n"
    graph = load_graph(write("long.tsv", text), directed=True, list_separator="space")
    assert (graph.num_nodes, graph.weights.sum()) == (150_003, 300_006)
    assert edges_in(pa.table({"a": [1, 2], "b": [[2, 3], [3]]})) == {
        *zip("112", "233", strict=True)
    }


def test_words_may_be_a_list_or_a_name(write):
    words = ["tea", "milk", "jam", "bread", "eggs"]
    baskets = [(f"c{k}", words[k % 3 : k % 3 + 2 + k % 2]) for k in range(6)]
    path = write("baskets", table_of(baskets, lambda a, b, k: f"{a}\t{' '.join(b)}"))
    lists, names = (advice(path, f"list_separator={word}") for word in ("space", "none"))
    assert edges_in(path, **lists) == {(a, item) for a, b in baskets for item in b}
    assert edges_in(path, **names) == {(a, " ".join(b)) for a, b in baskets}


@pytest.mark.parametrize(
    "edges",
    [
        some_edges(lambda k: f"{['Ann', 'Bo', 'Cy Lee'][k % 3]} {'Mac' * (k % 2)}Name{k}"),
        [(f"u{a}", f"Film {b}") for a, b in NUMBERED],
        [(f"u{a}", f"{{AB-{b}}}") for a, b in NUMBERED],
        [(f"u{a}", f"The {'Long ' * (int(b) % 2)}Road, part {b}") for a, b in NUMBERED],
        [(f"person{k}", ["New York", "Rome", "San Jose"][k % 3]) for k in range(30)],
    ],
)
def test_names_of_several_words_are_no_lists(write, edges):
    assert edges_in(write("edges", table_of(edges, "{a}\t{b}", "source\ttarget"))) == set(edges)


@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("", lambda a, b, k: " ".join([a, *b])),
        ("", lambda a, b, k: "\t".join([f"{a}:", *b])),
        ("node,neighbors", lambda a, b, k: ",".join([a, *b])),
    ],
)
@pytest.mark.parametrize("regular", [False, True])
def test_the_advice_for_an_adjacency_list_reads_it(write, header, row, regular):
    edges = [(str(k), str((k + d) % 30)) for k in range(30) for d in (1, 2, 5)]
    edges = edges if regular else NUMBERED
    path = write("graph.txt", table_of(lists_of(edges), row, header))
    assert edges_in(path, **advice(path, "format=adjlist( header=true)?")) == set(edges)


@pytest.mark.parametrize("size", [8, 900])
@pytest.mark.parametrize(("flags", "own", "weight"), [("", "", ""), (" 011 2", "4 4 ", " 7")])
def test_metis(write, size, flags, own, weight):
    ring = [((k - 2) % size + 1, k % size + 1) for k in range(1, size + 1)]
    lines = "".join(f"{own}{a}{weight} {b}{weight}\n" for a, b in ring)
    text = f"% a ring and a lone node\n{size + 1} {size}{flags}\n{lines}{own}\n"
    graph = load_graph(write("ring.txt", text))
    assert graph.num_nodes == size + 1
    expected = {(str(k), str(b)) for k, both in enumerate(ring, 1) for b in both}
    assert arcs_of(graph) == dict.fromkeys(expected, 7 if weight else None)
    with pytest.raises(UserError, match=r"METIS.*promises"):
        load_graph(write("cut.metis", text[: text.rindex("\n", 0, -30)]))


def test_an_adjacency_list_that_python_printed(write):
    graph = load_graph(write("g.adjlist", "a: ['b', 'c']\nb: ['c']\nz: []\n"), directed=True)
    assert (edges_in(graph), graph.num_nodes) == ({*zip("aab", "bcc", strict=True)}, 4)


def test_dimacs(write):
    graph = load_graph(write("roads", "c a comment\nc\np sp 4 2\nc arcs\na 1 2 7\na 2 3 5\n"))
    assert (arcs_of(graph), graph.num_nodes) == ({("1", "2"): 7, ("2", "3"): 5}, 4)


def test_a_line_of_sizes_above_the_edges_is_refused(write):
    path = write("edges", table_of(NUMBERED, "{a} {b}", "30 80"))
    assert edges_in(path, **advice(path, "skip_lines=1")) == set(NUMBERED)


@pytest.mark.parametrize("edges", [NUMBERED, NAMED], ids=["numbers", "names"])
@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("", "{a} {b} {{'kind':'x', 'k':{k}}}"),
        ("", '{a} {b} {{"kind":"x","k":{k}}}'),
        ("", "{a} {b} red,green"),
        ("", '{a} {b} "one, two"'),
        ("", lambda a, b, k: f"{a} {b} " + ("x,y" if k % 4 else "x")),
        ("", "{a}|{b}|x;y"),
        ("", lambda a, b, k: f"{a}\t\t{b}\t{'x' * (k % 3 == 0)}"),
        ("", "{a};{b};x,y,z"),
        ("key\tnote\tfrom\tto", lambda a, b, k: f"e{k}\t{'x' * (k == 3)}\t{a}\t{b}"),
        ("from\tnote\tto", "{a}\t\t{b}"),
        ("p\tnote\tq", "{a}\t\t{b}"),
    ],
)
def test_separators_inside_cells_and_empty_columns(write, edges, header, row):
    assert edges_in(
        write("edges", table_of(edges, row, header)), header=bool(header) or None
    ) == set(edges)


@pytest.mark.parametrize(("field", "weight"), [("pattern", ""), ("integer", " 3")])
def test_matrix_market_with_its_sizes_in_a_comment(write, field, weight):
    banner = f"%%MatrixMarket matrix coordinate {field} general\n% 30 30 80"
    path = write("g.mtx", table_of(NUMBERED, "{a} {b}" + weight, banner))
    assert edges_in(path, **advice(path, "format=edgelist")) == set(NUMBERED)


def test_matrix_market_beyond_64_bits(write):
    text = f"%%MatrixMarket matrix array integer general\n1 1\n{10**20}\n"
    with pytest.raises(UserError, match=r"g\.mtx"):
        load_graph(write("g.mtx", text))

"""Ids that other programs respell, and rows without an end."""

import logging

import pandas as pd
import pytest

from pgl_dist import UserError, load_graph
from tests.support.edge_tables import advice, edges_in, some_edges, table_of

NUMBERED, CODED = some_edges(), some_edges("n{}".format)
WORDS = some_edges(lambda k: "abcdef"[k % 6] + "uvwxyz"[k // 6])


@pytest.mark.parametrize(
    "row", ["{a},{b}.0", "{a}.00,{b}.0", lambda a, b, k: f"{float(a):.18e},{float(b):.18e}"]
)
def test_whole_numbers_are_one_id_however_they_are_written(write, row):
    assert edges_in(write("edges.csv", table_of(NUMBERED, row))) == set(NUMBERED)


def test_real_decimals_and_exact_ids_stay(write):
    assert edges_in(write("a", "1.0,1.5\n1,2.0\n")) == {("1.0", "1.5"), ("1", "2.0")}
    assert edges_in(write("b", "1.0,NA\n1,2\n"), exact_ids=True) == {("1.0", "NA"), ("1", "2")}


def test_rounded_ids_are_refused(write):
    assert edges_in(write("r.csv", "1e+05,7\n")) == {("100000", "7")}
    with pytest.raises(UserError, match=r"5.00123E\+15 has been rounded"):
        load_graph(write("edges.csv", "from,to\n5.00123E+15,7\n"))


@pytest.mark.parametrize("edges", [NUMBERED, CODED], ids=["numbers", "codes"])
@pytest.mark.parametrize("mark", ["", "NULL", "NA", r"\N", "guest"])
def test_rows_without_an_end_are_dropped_and_counted(write, caplog, edges, mark):
    rows = [(mark, edges[0][0]), *edges, (edges[1][0], mark), (mark, "77")]
    path = write("edges.csv", table_of(rows, "{a},{b},2,{k}", "from,to,weight,at"))
    with caplog.at_level(logging.INFO):
        graph = load_graph(path, directed=True, time_column="at")
    assert (edges_in(graph), graph.num_nodes) == (set(edges), 30)
    assert graph.records.times.tolist() == list(range(1, 81))
    assert "3 rows without a source or a target" in caplog.text


def test_a_frame_with_blanks():
    frame = pd.DataFrame({"customer": [7, None, 8], "product": ["a", "b", None]})
    assert edges_in(frame) == {("7", "a")}


def test_among_words_a_frequent_null_is_in_doubt(write):
    rows = [*WORDS, ("au", "NULL"), ("bu", "NULL")]
    path = write("edges.csv", table_of(rows, "{a},{b}"))
    assert edges_in(path, **advice(path, 'missing_ids="NULL"')) == set(WORDS)
    assert edges_in(path, **advice(path, "exact_ids=true")) == set(rows)


def test_a_key_names_other_marks(write):
    assert edges_in(write("tree", "1 -1\n2 1\n3 0\n"), missing_ids="-1,0") == {("2", "1")}


def test_a_frequent_minus_one_is_in_doubt(write):
    rows = "".join(f"{k if k % 3 else -1},{100 + k}\n" for k in range(30))
    path = write("orders.csv", f"customer,product\n{rows}")
    assert load_graph(path, **advice(path, 'missing_ids="-1"')).num_edges == 20
    assert load_graph(path, exact_ids=True).num_edges == 30

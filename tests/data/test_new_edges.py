"""A graph that has grown by new rows is the graph of all the rows."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import pgl_dist
from pgl_dist import UserError
from pgl_dist.data.growing import grow
from pgl_dist.data.new_edges import read_new_edges
from pgl_dist.graph.store import fingerprint

TYPED = {"node_types": ["user", "item"]}
RATED = "user,item,rating,day\nann,tea,5,1\nann,jam,1,2\nbob,tea,4,3\nbob,jam,4,4\n"


def grown(graph, rows, **keys):
    types = graph.spec["edges"]["node_types"]
    return grow(graph, read_new_edges(rows, "rows", graph, types, keys), "rows")


def pairs_of(graph, rows):
    return {(graph.ids[a], graph.ids[b]) for a, b in rows}


@pytest.mark.parametrize(
    ("old", "new", "keys"),
    [
        ("2 4\n4 8\n", "4 3\n9 1\n8 4\n5 5\n", {}),
        ("2 4\n4 8\n", "8 4\n1 2\n", {"directed": True}),
        ("2 10\n10 9\n", "9 x\n", {}),
        ("7 8\n8 9\n", "007 7\n", {}),
        ("007 010\n010 011\n", "011 012\n", {}),
        ("a1,b1\nb1,ann\n", "ann,cy\n" + "".join(f"a{k},b{k}\n" for k in range(2, 9)), {}),
        ("a b 2\nb c 1\n", "a b 0.5\nd a 3\nd a 1\n", {}),
        ("b,a,w,x\n1,2,3,4\n2,3,5,6\n", "3,1,7,8\n", {"columns": ["a", "b", "w"]}),
        ("user,item\n1,1\n2,1\n", "1,2\n3,1\n", {}),
        ("item,user\n1,5\n2,5\n", "1,6\n", TYPED),
        ("u;i;at\n1;1;13/01/2024\n2;1;14/01/2024\n", "1;1;01/02/2024\n", {"time_column": "at"}),
        ("user,item,action\na,x,view\nb,x,view\n", "a,x,buy\nc,y,view\n", TYPED),
        (RATED, "cy,tea,2,5\ncy,jam,5,6\n", {"time_column": "day", **TYPED}),
        (RATED, "cy,tea,2,5\n", {"time_column": "day", **TYPED}),
    ],
)
def test_it_equals_the_graph_of_both_files(write, old, new, keys):
    graph = pgl_dist.load_graph(write("old.txt", old), **keys)
    both = pgl_dist.load_graph(write("both.txt", old + new), **keys)
    found = grown(graph, write("new.txt", new))
    assert fingerprint(found.graph) == fingerprint(both)
    assert found.graph.num_edges == both.num_edges
    assert list(found.graph.ids.take(found.rows)) == list(graph.ids)


def test_a_later_row_dislikes_an_edge_or_takes_a_dislike_back(write):
    graph = pgl_dist.load_graph(write("old.csv", RATED), **TYPED)
    rows = pd.DataFrame({"rating": [1, 5], "item": ["tea", "jam"], "user": ["ann", "ann"]})
    found = grown(graph, rows).graph
    assert pairs_of(found, found.dislikes) == {("user:ann", "item:tea")}
    [ann] = found.ids.rows_of(["user:ann"])
    assert found.ids[found.neighbors[found.offsets[ann]]] == "item:jam"
    assert found.num_edges == 3


def test_events_that_the_graph_has_count_once(write):
    text = "user,item,weight,day\nann,tea,2,1\nbob,tea,1,2\n"
    graph = pgl_dist.load_graph(write("old.csv", text), time_column="day", **TYPED)
    assert grown(graph, Path("old.csv")).is_same
    found = grown(graph, write("overlap.csv", text + "ann,tea,2,3\n")).graph
    assert (len(found.records), sorted(set(found.weights))) == (3, [1, 4])


def test_each_relation_has_its_own_file_or_table(write):
    files = {"user-buy-item": write("buy.csv", "1,1\n"), "item-shop": write("in.csv", "1,1\n")}
    graph = pgl_dist.load_graph(relations=files)
    with pytest.raises(UserError, match="as in relation=user-buy-item"):
        grown(graph, [(2, 1)])
    one = grown(graph, [(2, 1)], relation="item-shop").graph
    assert (list(one.ids)[:2], one.records.relation_names) == (
        ["item:1", "item:2"],
        ("buy", "item-shop"),
    )
    both = grown(graph, {"user-buy-item": [(2, 1)], "item-shop": np.array([[1, 2]])}).graph
    assert list(both.ids) == ["item:1", "shop:1", "shop:2", "user:1", "user:2"]
    quiet = grown(graph, {"user-buy-item": write("none.csv", ""), "item-shop": [(1, 2)]})
    assert quiet.added.num_edges == 1
    with pytest.raises(UserError, match="has no type 'brand'"):
        grown(graph, {"item-brand": [(1, 1)]})


@pytest.mark.parametrize(
    ("old", "keys", "new", "message"),
    [
        ("a b 2\nb c 1\n", {}, [("a", "c")], "have weights"),
        ("a,b,t\nx,y,1\ny,z,2\n", {"time_column": "t"}, [("x", "z")], "have times"),
        ("a,b,t\nx,y,2024-01-02\n", {"time_column": "t"}, [("x", "z", 45384)], "the same unit"),
        (RATED, TYPED, [("cy", "tea")], "have ratings"),
        ("user,item,action\na,x,view\nb,x,buy\n", TYPED, [("c", "x")], "have relations"),
        ("007 010\n010 011\n", {}, [(7, 11)], "Keep the leading zeros"),
    ],
)
def test_rows_that_lack_what_the_graph_has_are_refused(write, old, keys, new, message):
    with pytest.raises(UserError, match=message):
        grown(pgl_dist.load_graph(write("old.txt", old), **keys), new)

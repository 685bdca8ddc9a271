"""What was rated low is a dislike, and no edge."""

import json
import logging

import pytest

from pgl_dist import UserError, load_graph
from pgl_dist.cli.commands.graphs import info
from tests.support.edge_tables import advice, edges_in, table_of
from tests.support.graphs import arcs_of

TYPES = {"node_types": ["user", "item"]}


def dislikes_of(graph):
    pairs = () if graph.dislikes is None else graph.dislikes.tolist()
    return {(graph.ids[source], graph.ids[target]) for source, target in pairs}


def log_of(ratings, header=""):
    return table_of(
        [(f"u{k % 7}", rating) for k, rating in enumerate(ratings)], "{a},i{k},{b}", header
    )


@pytest.mark.parametrize(
    ("column", "low", "high"),
    [
        ("rating", "1 2", "3 4 5"),
        ("Book-Rating", "1 5", "6 10"),
        ("stars", "0.5 2.5", "3.0 5.0"),
        ("rating", "0 40", "50 100"),
        ("rating", "-10 -0.5", "0 7"),
        ("rating", "2/5", "4/5 NA"),
        ("rating", "1 3", "-1 8 10"),
        ("rating", "", "4 5"),
        ("thumbs", "down", "up"),
        ("liked", "False", "True"),
        ("disliked", "1", "0"),
        ("Score", "1", "3 4 5"),
        ("score", "", "1 2 3"),
        ("score", "", "1 1 1 2 5"),
        ("age_rating", "", "0 3 7"),
        ("label", "0", "1"),
        ("quantity", "", "1 2 5"),
        ("likes", "", "0 1 5"),
        ("score", "", "0.01 0.93"),
        ("weight", "", "1 5"),
    ],
)
def test_scales(write, column, low, high):
    low, high = low.split(), high.split()
    graph = load_graph(write("log.csv", log_of(low + high, f"user,item,{column}")), directed=True)
    pairs = [(f"u{k}", f"i{k}") for k in range(len(low + high))]
    assert (dislikes_of(graph), edges_in(graph)) == (set(pairs[: len(low)]), set(pairs[len(low) :]))


def test_keys_and_what_is_reported(write, caplog, capsys):
    path = write("log.csv", log_of([1, 3, 4, 5], "user,item,rating"))
    with caplog.at_level(logging.INFO):
        graph = load_graph(path, columns=["user", "item", "rating"], directed=True)
    assert list(arcs_of(graph).values()) == [3, 4, 5]
    assert "rated below 3 are dislikes, and not edges: 1 row of 4" in caplog.text
    assert load_graph(path, min_rating=4).num_edges == 2
    assert load_graph(path, rating_column="none").dislikes is None
    info(str(path), as_json=True)
    facts = json.loads(capsys.readouterr().out)
    assert [facts[name] for name in ("edges", "liked_edges", "disliked_edges")] == [4, 3, 1]
    with pytest.raises(UserError, match="no edge is left"):
        load_graph(path, min_rating=6)
    with pytest.raises(UserError, match="rating_column="):
        load_graph(write("plain", "a b\n"), min_rating=3)


@pytest.mark.parametrize(
    ("ratings", "key"),
    [
        (["PG", "R"], "rating_column=none"),
        ([1500, 2100], "rating_column=none"),
        ([0] * 30 + [2, 5, 7, 8, 10], "min_rating=0"),
        ([1] * 20 + [2, 3, 60], "rating_column=none"),
        ([0] * 30 + [1], "rating_column=none"),
    ],
)
def test_ratings_in_doubt_are_refused(write, ratings, key):
    path = write("log.csv", log_of(ratings, "user,item,rating"))
    assert load_graph(path, **advice(path, key)).num_edges == len(ratings)


def test_the_third_column_of_a_log_without_a_header(write):
    stars, counts = [1, 3, 4, 4, 5] * 5, [1, 1, 1, 2, 5] * 5
    assert load_graph(write("stars", log_of(stars)), **TYPES).num_edges == 20
    assert load_graph("stars").num_edges == 25
    assert load_graph(write("counts", log_of(counts)), **TYPES).num_edges == 25
    path = write("either", log_of([1, 5] * 12))
    assert load_graph(path, **TYPES, **advice(path, "rating_column=3", **TYPES)).num_edges == 12


def test_stars_and_a_time_make_a_log_without_types(write):
    rows = [(k % 7, k, [1, 3, 4, 4, 5][k % 5], 900_000_000 + k) for k in range(25)]
    path = write("u.data", "".join("{}\t{}\t{}\t{}\n".format(*row) for row in rows))
    assert load_graph(path, **advice(path, r"node_types=\[user,item\]")).num_edges == 20
    assert load_graph(path, node_types=[]).dislikes is None
    named = write("named.csv", "".join("u{},i{},{},{}\n".format(*row) for row in rows))
    assert load_graph(named).num_edges == 20


def test_a_rating_that_belongs_to_the_item_is_no_opinion(write):
    rows = "".join(f"u{k},h{k % 5},{k % 5 + 1}\n" for k in range(40))
    assert load_graph(write("stays.csv", f"user,hotel,hotel_stars\n{rows}")).num_edges == 40


def test_the_scale_is_that_of_all_parts(write):
    write("out/part-0.csv", "user,item,rating\na,x,2\na,y,4\n")
    write("out/part-1.csv", "user,item,rating\nb,x,10\n")
    assert edges_in("out") == {("b", "x")}


def test_a_dislike_outweighs_clicks_until_it_is_taken_back(write):
    rows = "a,x,click,1\na,x,dislike,2\na,y,block,3\na,y,buy,4\nb,x,click,5\n"
    path = write("log.csv", f"user,item,event,at\n{rows}")
    graph = load_graph(path, directed=True)
    assert (edges_in(graph), dislikes_of(graph)) == ({("b", "x")}, {("a", "x"), ("a", "y")})
    timed = load_graph(path, time_column="at")
    assert (dislikes_of(timed), timed.records.times.tolist()) == ({("a", "x")}, [4, 5])
    assert load_graph(path, dislike_relations=[]).num_edges == 3
    assert len(load_graph(path, dislike_relations=["buy"]).dislikes) == 1
    with pytest.raises(UserError, match="Did you mean 'dislike'"):
        load_graph(path, dislike_relations=["dislikes"])


def test_a_file_of_dislikes_and_a_table_of_facts(write):
    files = {"user-buy-item": write("a", "1,1\n"), "user-dislike-item": write("b", "1,2\n")}
    assert dislikes_of(load_graph(relations=files)) == {("user:1", "item:2")}
    assert load_graph(write("facts", "ann\tdislikes\tbob\nbob\tknows\tcy\n")).num_edges == 2

import networkx as nx
import pandas as pd
import pytest

from pgl_dist import UserError, load_graph, train
from pgl_dist.graph.relations import relation_graph
from tests.support.edge_tables import edges_in, some_edges, table_of
from tests.support.graphs import arcs_of


def records_of(graph):
    records, ids = graph.records, list(graph.ids)
    return [
        (ids[source], records.relation_names[relation], ids[target])
        for source, relation, target in zip(
            records.sources, records.relations, records.targets, strict=True
        )
    ]


def test_two_relations_between_the_same_types(write):
    write("click.csv", "user,item,weight,at\n1,1,2,10\n1,2,1,11\n")
    write("buy.csv", "user,item,at\n1,1,12\n")
    write("knows.csv", "a,b,at\n1,2,13\n")
    files = {"user-click-item": "click.csv", "user-buy-item": "buy.csv", "user-user": "knows.csv"}
    load_graph(relations=files, time_column="at", directed=True).save("stored")
    graph = load_graph("stored")
    assert records_of(graph) == [
        ("user:1", "click", "item:1"),
        ("user:1", "click", "item:2"),
        ("user:1", "buy", "item:1"),
        ("user:1", "user-user", "user:2"),
    ]
    assert graph.records.times.tolist() == [10, 11, 12, 13]
    assert (graph.num_edges, arcs_of(graph)["user:1", "item:1"]) == (3, 3)
    assert arcs_of(relation_graph(graph, ["buy"])) == {("user:1", "item:1"): 1}
    with pytest.raises(UserError, match="Did you mean 'click'"):
        relation_graph(graph, ["clicks"])
    assert load_graph(relations={"user-item": "buy.csv"}).records is None
    with pytest.raises(UserError, match="both a type and a relation"):
        load_graph(relations={"user-item-item": "buy.csv"})


@pytest.mark.parametrize(
    ("header", "row", "keys"),
    [
        ("", "{a}\t{r}\t{b}", {}),
        ("head,relation,tail", "{a},{r},{b}", {}),
        ("source,target,type", "{a},{b},{r}", {}),
        ("", "{a} {b} {r}", {"relation_column": 3}),
        ("how,p,q", "{r},{a},{b}", {"relation_column": "how"}),
    ],
)
def test_triples_keep_their_relations(write, header, row, keys):
    edges = some_edges("n{}".format)
    triples = [(a, ["part-of", "near"][k % 2], b) for k, (a, b) in enumerate(edges)]
    text = table_of(edges, lambda a, b, k: row.format(a=a, b=b, r=triples[k][1]), header)
    graph = load_graph(write("triples", text), **keys)
    assert records_of(graph) == triples
    assert arcs_of(graph) == arcs_of(load_graph(edges))
    assert keys or load_graph("triples", relation_column="none").records is None


def test_numbers_that_are_relations_or_times_are_no_weights(write):
    path = write("edges", "1 2 7\n2 3 10\n")
    assert load_graph(path, relation_column=3).records.relation_names == ("7", "10")
    graph = load_graph(path, time_column=3)
    assert (graph.weighted, graph.records.times.tolist()) == (False, [7, 10])
    with pytest.raises(UserError, match="twice"):
        load_graph(path, columns=[1, 2, 3], time_column=3)


@pytest.mark.parametrize(
    "times",
    [
        ("1709251200", "1709294400"),
        ("1709251200.0", "1.7092944e9"),
        ("2024-03-01", "2024-03-01 12:00:00"),
        ("2024-03-01T00:00:00Z", "2024-03-01T14:00:00+02:00"),
        ("2024/3/1", "2024-03-01 12:00:00 UTC"),
    ],
)
def test_times_are_numbers_or_dates(write, times):
    path = write("log.csv", "at,user,item,type\n{},a,x,see\n{},a,x,buy\n".format(*times))
    graph = load_graph(path, time_column="at", node_types=["user", "item"])
    assert graph.records.times.tolist() == [1709251200, 1709294400]
    assert records_of(graph) == [("user:a", "see", "item:x"), ("user:a", "buy", "item:x")]


@pytest.mark.parametrize("time", ["", "nan", "2024-13-01"])
def test_a_time_that_is_unclear_is_refused_with_its_row(write, time):
    with pytest.raises(UserError, match=r"column 'at', row 2.*is not a time"):
        load_graph(write("log.csv", f"src,dst,at\na,b,2024-01-02\nb,c,{time}\n"), time_column="at")


def test_times_and_relations_from_python():
    at = pd.to_datetime(["2024-03-01 01:00", "2024-03-01 13:00"]).tz_localize("Etc/GMT-1")
    frame = pd.DataFrame({"source": [1, 2], "target": [2, 3], "at": at, "how": ["x", "y"]})
    for source in (frame, nx.from_pandas_edgelist(frame, edge_attr=True)):
        graph = load_graph(source, time_column="at", relation_column="how")
        assert graph.records.times.tolist() == [1709251200, 1709294400]
        assert edges_in(relation_graph(graph, ["y"]), directed=None) == {("2", "3"), ("3", "2")}


@pytest.mark.slow
def test_a_resumed_metapath_job_notices_swapped_relations(write):
    clicks, buys = "1,1\n1,2\n2,2\n", "1,2\n2,1\n"
    write("click.csv", clicks)
    write("buy.csv", buys)
    files = {"user-click-item": "click.csv", "user-buy-item": "buy.csv"}
    keys = {"relations": files, "metapaths": ["user-buy-item"], "epoch": 1, "output": "run"}
    train("metapath2vec", **keys)
    train("metapath2vec", resume=True, **keys)
    write("click.csv", buys)
    write("buy.csv", clicks)
    with pytest.raises(UserError, match="graph"):
        train("metapath2vec", resume=True, **keys)

import gzip
import logging

import pytest

from pgl_dist import UserError, load_graph
from tests.support.graphs import arcs_of


@pytest.mark.parametrize(
    "content",
    [
        "a b\nb c\n",
        "a\tb\r\nb\tc",
        "\ufeffsource,target\na,b\n\nb,c\n",
        '# a comment\n"a";"b"\n"b";"c"\n',
        "a  b\n  b c \n".encode("utf-16"),
        gzip.compress(b"a,b\nb,c\n"),
    ],
)
def test_forms_of_one_graph(write, content):
    graph = load_graph(write("edges", content), directed=True)
    assert arcs_of(graph) == {("a", "b"): None, ("b", "c"): None}


def test_a_short_row_is_named(write):
    with pytest.raises(UserError, match=r"edges.txt, line 1000 \('7'\)"):
        load_graph(write("edges.txt", "1 2\n" * 999 + "7\n1 3\n"))


@pytest.mark.parametrize("weight", ["-1", "nan", "inf"])
def test_bad_weights_are_refused_with_a_way_out(write, weight):
    path = write("edges.txt", f"a b 1\nb c {weight}\n")
    with pytest.raises(UserError, match=r"line 2.*weighted=false"):
        load_graph(path)
    assert not load_graph(path, weighted=False).weighted


def test_merges_and_lone_nodes_are_logged(write, caplog):
    with caplog.at_level(logging.INFO):
        graph = load_graph(
            write("edges.txt", "a b\nb a\nb c\nc a\n"), labels=write("labels.txt", "z x\na y\n")
        )
    assert (graph.num_nodes, graph.num_edges) == (4, 3)
    assert "merged 1 " in caplog.text
    assert "1 node has no edges, such as 'z'" in caplog.text


def test_an_unknown_folder_is_not_merged(write, tmp_path):
    write("edges.txt", "a b\n")
    write("labels.txt", "a 1\n")
    with pytest.raises(UserError, match="no known layout"):
        load_graph(tmp_path)

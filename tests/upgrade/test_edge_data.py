"""Earlier runs read their edges as their releases did."""

import pytest

from pgl_dist import load_graph
from pgl_dist.upgrade.keys import pin_edge_keys
from tests.support.graphs import arcs_of


@pytest.mark.parametrize(
    ("text", "keys", "arcs"),
    [
        ("userId,movieId,rating\n1,1,1\n1,2.0,5\n", {"directed": True}, ["1 1", "1 2.0"]),
        ("item,user\n1,2\n", {"node_types": ["user", "item"], "directed": True}, ["user:1 item:2"]),
        ("Source,Target,Type\na,b,Directed\n", {}, ["a b", "b a"]),
        ("user,item,event\na,b,dislike\n", {"directed": True}, ["a b"]),
    ],
)
def test_the_keys_give_the_earlier_graph(write, text, keys, arcs):
    keys = {"dataset": str(write("edges.csv", text)), **keys}
    pin_edge_keys(keys)
    assert set(arcs_of(load_graph(**keys))) == {tuple(arc.split()) for arc in arcs}

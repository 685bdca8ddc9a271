from collections import Counter
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

import pgl_dist
from pgl_dist._native.graph import count_loops
from pgl_dist.graph.adjacency import build_csr
from pgl_dist.graph.arrow import from_texts, matches
from pgl_dist.graph.graph import out_weight
from pgl_dist.graph.ids import NodeIds, in_text_order, number_nodes
from pgl_dist.graph.store import fingerprint
from tests.support.graphs import arcs_of, graph_of

EDGES = st.lists(st.tuples(st.integers(0, 9), st.integers(0, 9), st.integers(0, 5)), min_size=1)


@given(EDGES, st.booleans())
def test_repeats_add_and_the_heavier_direction_wins(edges, directed):
    sums = Counter()
    for source, target, weight in edges:
        sums[str(source), str(target)] += weight
    expected = dict(sums)
    if not directed:
        for a, b in list(sums):
            expected[a, b] = expected[b, a] = max(sums[a, b], sums[b, a])
    graph = graph_of(edges, directed=directed)
    assert arcs_of(graph) == expected
    assert graph.num_edges == len({arc if directed else frozenset(arc) for arc in expected})
    assert arcs_of(graph_of([e[:2] for e in edges], directed=directed)).keys() == expected.keys()
    for row, total in enumerate(out_weight(graph)):
        assert total == sum(w for (source, _), w in expected.items() if source == str(row))


@pytest.mark.parametrize(
    "ids", [["007", "7"], ["3000000000", "9007199254740993"], ["-0", "0"], ["北京", "NA", "1e5"]]
)
def test_ids_stay_as_typed(ids, write):
    numbered, [rows] = number_nodes([pa.array(ids)])
    assert [numbered[row] for row in rows] == ids
    assert numbered.rows_of([*ids, "missing"]).tolist() == [*rows, -1]
    assert list(NodeIds.read(write("nodes.txt", b"".join(numbered.lines())))) == list(numbered)


def test_fingerprint_follows_content():
    assert fingerprint(graph_of([(1, 2), (1, 0)])) == fingerprint(graph_of([(0, 1), (1, 2)]))
    assert fingerprint(graph_of([(0, 2), (1, 2)])) != fingerprint(graph_of([(0, 1), (1, 2)]))


def test_kernels_refuse_malformed_arrays():
    rows = np.array([0, 3], np.int32)
    with pytest.raises(IndexError):
        build_csr(rows, rows, None, 3, False)
    with pytest.raises(ValueError, match="shape"):
        build_csr(rows, rows[:1], None, 4, False)
    with pytest.raises(ValueError, match="offsets"):
        count_loops(np.array([0, 5, 2]), rows)
    with pytest.raises(ValueError, match="offsets"):
        count_loops(np.array([], np.int64), rows)
    with pytest.raises(IndexError):
        count_loops(np.array([0, 1, 2]), rows)


def test_ids_can_be_sliced_and_shown():
    ids = NodeIds.counting(7)
    assert (ids[:2], ids[::-3], ids[9:]) == (["0", "1"], ["6", "3", "0"], [])
    assert repr(ids) == "NodeIds('0', '1', '2', '3', '4', ... 7 in all)"


@pytest.mark.parametrize("ids", [["-3", "0", "12", "7", "100"], ["a", "é", "b c", "007", "z"]])
def test_many_ids_are_written_as_few_are(ids, monkeypatch):
    node_ids = pgl_dist.load_graph(list(pairwise(ids))).ids
    expected = "".join(f"{one}\n" for one in node_ids).encode()
    assert b"".join(node_ids.lines()) == expected
    monkeypatch.setattr("pgl_dist.graph.ids._CHUNK", 2)
    assert b"".join(node_ids.lines()) == expected


@pytest.mark.parametrize("few", [0, 100])
def test_python_and_arrow_match_and_order_ids_alike(monkeypatch, few):
    monkeypatch.setattr("pgl_dist.graph.arrow.FEW", few)
    monkeypatch.setattr("pgl_dist.graph.ids.FEW", few)
    texts = from_texts(["12", "a", "\u0663", "1a", "NULL", "\U0001f600", "\uffe5"])
    assert np.flatnonzero(matches(texts, r"\d+|(?i:null)")).tolist() == [0, 4]
    assert in_text_order(NodeIds(texts), np.arange(7)).tolist() == [0, 3, 4, 1, 2, 6, 5]
    assert in_text_order(NodeIds.counting(12), np.array([2, 9, 10])).tolist() == [10, 2, 9]

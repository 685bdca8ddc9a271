import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from pgl_dist import UserError, generate_graph, load_graph
from pgl_dist.graph.store import fingerprint
from tests.support.graphs import arcs_of
from tests.support.paths import ROOT

FORMAT_1 = ROOT / "tests" / "fixtures" / "graph_format_1"


@pytest.mark.older_stack
def test_a_graph_of_format_1_opens():
    graph = load_graph(FORMAT_1)
    assert arcs_of(graph) == {("user:007", "item:北京"): 0.5, ("user:7", "item:北京"): 2}
    assert (graph.directed, graph.num_edges) == (True, 2)
    assert graph.features.tolist() == [[1, 2], [3, 4], [5, 6]]
    assert (graph.labels.classes, graph.labels.values.tolist()) == (("new", "old"), [-1, 1, 0])
    assert [part.tolist() for part in vars(graph.split).values()] == [[1], [], [2]]
    assert (graph.types.names, graph.types.values.tolist()) == (("item", "user"), [0, 1, 1])


@pytest.mark.older_stack
def test_a_graph_of_format_2_opens():
    graph = load_graph(FORMAT_1.with_name("graph_format_2"))
    assert list(graph.ids) == ["a", "b", "c", "d"]
    assert graph.feature_matrix.nnz == 3
    np.testing.assert_array_equal(graph.features, [[1, 0], [0, np.nan], [0, 0], [0, 4]])
    (table,) = graph.feature_columns.tables
    assert (table.names, table.texts) == (["x", "z"], {"city": ["Oslo", "北京"]})
    assert graph.feature_columns.codes[:, 0].tolist() == [0, 1, -1, 0]
    assert graph.labels.classes == ("price",)
    np.testing.assert_array_equal(graph.labels.values[:, 0], [0.5, np.nan, 2, 3])
    assert graph.records.relation_names == ("buy", "view")
    assert graph.records.relations.tolist() == [0, 1, 1]
    assert graph.records.times.tolist() == [10, 20, 30]


def test_the_current_folder_is_refused_as_a_store():
    with pytest.raises(UserError, match="current folder"):
        generate_graph(nodes=10).save(".")


def test_a_saved_graph_comes_back_and_is_never_overwritten():
    graph = generate_graph(nodes=50, features=3, multi_label=True)
    graph.save("saved")
    prints = {fingerprint(one) for one in (graph, load_graph("saved"))}
    assert len(prints) == 1
    with pytest.raises(UserError, match="already exists"):
        graph.save("saved")


def test_damaged_and_newer_stores_are_refused():
    folder = Path(shutil.copytree(FORMAT_1, "copy"))
    shutil.copy(folder / "train.npy", folder / "neighbors.npy")
    with pytest.raises(UserError, match=r"neighbors.npy is damaged"):
        load_graph(folder)
    (folder / "graph.json").write_text(json.dumps({"format": 99}))
    with pytest.raises(UserError, match="Upgrade"):
        load_graph(folder)

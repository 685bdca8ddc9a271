"""A notebook needs no file: every key takes a table, and ids come back as they went in."""

import json
from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import pgl_dist
from pgl_dist import UserError
from pgl_dist.graph.store import fingerprint
from tests.support.logs import taste_log
from tests.support.paths import ROOT

LOG = pd.DataFrame(taste_log(users=40, items=30, each=6), columns=["user", "item"])
SMALL = {"embed_size": 8, "threads": 1}


class ForeignFrame:
    """Shows its rows only by Arrow's protocol, as Polars and DuckDB do."""

    def __init__(self, frame):
        self._table = pa.table(frame)
        self.schema = self._table.schema

    def __arrow_c_stream__(self, requested_schema=None):
        return self._table.__arrow_c_stream__(requested_schema)


FORMS = pytest.mark.parametrize("form", [pd.DataFrame, pa.table, ForeignFrame])


def as_file(frame, name):
    frame.to_csv(name, index=False)
    return Path(name)


@FORMS
def test_tables_give_the_run_that_their_files_give(form):
    tables = {
        "dataset": LOG[LOG.index % 6 > 0],
        "test_edges": LOG[::6].iloc[:, ::-1],
        "features": pd.DataFrame({"item": range(32), "shelf": list("abcd") * 8}),
    }
    tables = {key: frame.reset_index(drop=True) for key, frame in tables.items()}
    files = {key: as_file(frame, f"{key}.csv") for key, frame in tables.items()}
    given = {key: form(frame) for key, frame in tables.items()}
    ours, theirs = (
        pgl_dist.train("recommend", epoch=0, **SMALL, **data) for data in (given, files)
    )
    assert fingerprint(ours.graph) == fingerprint(theirs.graph)
    assert ours.metrics == theirs.metrics == ours.evaluate(given["test_edges"])
    users, stock = (
        form(pd.DataFrame({"user": [3]})),
        form(pd.DataFrame({"n": [9, 9], "item": [30, 31]})),
    )
    assert {row[2] for row in ours.recommend(users, candidates=stock)} == {"item:30", "item:31"}
    assert "user:99" in ours.update(form(pd.DataFrame({"item": [1], "user": [99]})))
    with pytest.raises(UserError, match="test_edges was a table in Python"):
        pgl_dist.train(ours.path / "config.yaml", ours.graph, output="again")


@FORMS
def test_three_kinds_of_node_and_their_labels_need_no_file(form):
    shelves = pd.DataFrame({"item": range(30), "shelf": [f"s{k % 4}" for k in range(30)]})
    labels = pd.DataFrame({"user": range(40), "label": [k % 4 for k in range(40)]})
    relations = {"user-item": form(LOG), "item-shelf": as_file(shelves, "shelves.csv")}
    run = pgl_dist.train(
        "fast", relations=relations, labels=form(labels), label_type="user", **SMALL
    )
    assert run.graph.types.names == ("item", "shelf", "user") and run.metrics["micro_f1"] > 0.5
    vectors = run.to_pandas()
    joined = LOG.join(vectors[vectors.kind == "item"], on="item")
    assert np.array_equal(joined.iloc[0, 3:], run.vector(f"item:{LOG.item[0]}"))
    assert "s1" in vectors.index
    lists = run.recommend([3], top=2).to_pandas()
    assert len(lists.merge(shelves, left_on="target", right_on="item")) == 2
    assert lists.loc[0, ["id", "kind", "target_kind"]].tolist() == [3, "user", "item"]
    assert pgl_dist.load_graph(run.graph, features=vectors).features.shape == (74, 8)


@pytest.mark.parametrize(
    ("edges", "auto", "native"),
    [
        (pd.DataFrame({"source": [7, 8], "target": [8, 9]}), 7, 7),
        (pd.DataFrame({"source": ["7", "8"], "target": ["8", "9"]}), "7", "7"),
        (nx.path_graph([7, 8, 9]), 7, 7),
        ("7 8\n8 9\n", "7", 7),
        ("07 08\n08 09\n", "07", "07"),
    ],
)
def test_ids_come_back_in_the_type_that_came_in(write, edges, auto, native):
    run = pgl_dist.train(
        "fast", write("e.txt", edges) if isinstance(edges, str) else edges, **SMALL
    )
    run = run.update([(auto, "010" if auto == "07" else 10)])
    assert auto in run.to_pandas().index and native in run.to_pandas("native").index
    assert list(run.to_pandas("text").index) == list(run.ids)
    assert auto in set(run.all_neighbors(1).to_pandas().id)


def test_vectors_in_a_table_start_a_run_and_say_what_they_have_seen():
    old = pgl_dist.train("fast", LOG, **SMALL)
    start = {"init_from": old.to_pandas(), **SMALL}
    frozen = pgl_dist.train("deepwalk", LOG, freeze=True, epoch=1, **start)
    assert np.array_equal(frozen.embeddings, old.embeddings)
    with pytest.raises(UserError, match="has trained on all of its test edges"):
        pgl_dist.train("fast", LOG, holdout=0.2, **start)
    with pytest.raises(UserError, match="features has no effect"):
        pgl_dist.train("fast", LOG, features=old.to_pandas())


def test_keys_that_do_nothing_are_refused_with_a_table_as_with_a_file():
    with pytest.raises(UserError, match="uses time_column only to hold edges out"):
        pgl_dist.train("fast", LOG.assign(time=LOG.index), time_column="time")
    with pytest.raises(UserError, match="Remove the key time_column"):
        pgl_dist.train("gcn_link", LOG.assign(time=LOG.index), time_column="time")
    with pytest.raises(UserError, match="feature_columns has no effect"):
        pgl_dist.train("fast", nx.karate_club_graph(), feature_columns=["club"])
    recipe = {"trainer": "recommender", "features": "items.csv", "epoch": 0}
    assert pgl_dist.train(recipe, LOG, features=None, **SMALL).graph.feature_matrix is None


def test_the_attributes_of_networkx_nodes_are_features_but_for_the_label_and_names():
    graph = nx.karate_club_graph()
    assert pgl_dist.load_graph(graph, labels=dict(graph.nodes(data="club"))).features is None
    for node, data in graph.nodes(data=True):
        data |= {"age": 20 + node, "name": f"n{node}", "belt": "abc"[node % 3], "at": (0.5, node)}
    loaded = pgl_dist.load_graph(graph, label_column="club")
    [table] = loaded.feature_columns.tables
    assert (table.names, list(table.texts)) == (["age", "at[0]", "at[1]"], ["belt"])
    assert loaded.features[3].tolist() == [23, 0.5, 3] and len(loaded.labels.classes) == 2
    assert pgl_dist.load_graph(graph, feature_columns=["age"]).features.shape == (34, 1)


@pytest.mark.parametrize("step", [1, 3])
def test_an_attribute_is_no_feature_if_few_or_later_labels_come_from_it(step):
    graph = nx.karate_club_graph()
    labels = {node: int(graph.nodes[node]["club"] == "Officer") for node in range(0, 34, step)}
    for source in (graph, pgl_dist.load_graph(graph)):
        assert pgl_dist.load_graph(source, labels=labels).feature_matrix is None
    nx.set_node_attributes(graph, {node: node % 5 for node in graph}, "floor")
    [table] = pgl_dist.load_graph(graph, labels=labels).feature_columns.tables
    assert (table.names, table.texts) == (["floor"], {})


def test_an_attribute_that_is_no_cell_of_a_table_is_left_out():
    graph = nx.path_graph(5)
    for node, data in graph.nodes(data=True):
        data |= {"image": np.ones((2, 2)), "age": node}
    assert pgl_dist.load_graph(graph).feature_columns.tables[0].names == ["age"]


@pytest.mark.slow
def test_the_notebook_runs_and_a_run_shows_its_scores():
    notebook, names = json.loads((ROOT / "examples" / "shop.ipynb").read_bytes()), {}
    for cell in notebook["cells"]:
        if cell["cell_type"] == "code":
            exec("".join(cell["source"]), names)
    assert f"{names['run'].metrics['recall@20']:.4f}" in names["run"]._repr_html_()
    assert "full_run_due" in names["today"]._repr_html_()
    assert names["scores"]["recall@20"] > names["scores"]["recent_popularity_recall@20"]
    assert names["named"].title.notna().all()

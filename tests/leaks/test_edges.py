"""Random edges cannot be predicted. So a score above chance means that training saw the test."""

import json
import shutil

import numpy as np
import pytest

import pgl_dist
from pgl_dist import UserError
from pgl_dist.evaluation.seen import Seen
from tests.support.logs import csv_text
from tests.support.ranks import on_ranks

pytestmark = pytest.mark.slow

EDGES = np.unique(np.sort(np.random.default_rng(0).integers(200, size=(900, 2))), axis=0)
EDGES = EDGES[EDGES[:, 0] != EDGES[:, 1]]
PURCHASES = np.unique(np.random.default_rng(0).integers([100, 300], size=(1000, 2)), axis=0)
TIMES = 10 * np.random.default_rng(1).permutation(len(PURCHASES))
CHANCE = 0.6  # an AUC on 170 edges has a standard deviation of 0.03
GNN = {"hidden_size": 64, "num_layers": 2, "dropout": 0.0}
RECIPES = {
    "fast": {},
    "deepwalk": {"embed_size": 32, "epoch": 10, "win_size": 1},
    "line": {"embed_size": 32, "epoch": 50},
    "recommend": {"embed_size": 64, "epoch": 0},
    "gcn_link": {**GNN, "epoch": 60},
    "sage_sampled": {**GNN, "task": "link", "epoch": 5},
}


@pytest.fixture(autouse=True)
def _edge_file(write):
    write("edges.csv", csv_text(EDGES, "source,target"))


def train(recipe, graph=None, **keys):
    data = {} if graph or "relations" in keys else {"dataset": "edges.csv"}
    return pgl_dist.train(recipe, graph, threads=1, **data | RECIPES[recipe] | keys)


def refused():
    return pytest.raises(UserError, match=r"has trained on all of its test edges.* holdout=0.2")


@pytest.mark.parametrize("recipe", RECIPES)
def test_a_plain_holdout(recipe):
    run = train(recipe, holdout=0.2)
    assert run.metrics["auc"] < CHANCE and "hash of their ids" in run.result["protocol"]["links"]


@pytest.mark.parametrize("recipe", ["fast", "deepwalk", "line"])
def test_items_that_only_the_test_has(write, recipe):
    log = np.random.default_rng(0).integers([400, 3000], size=(2500, 2))
    write("log.csv", csv_text(log, "user,item"))
    run = train(recipe, dataset="log.csv", holdout=0.2)
    assert run.metrics["auc"] == pytest.approx(0.5, abs=0.06)


@pytest.mark.parametrize("route", ["features", "init_from"])
def test_the_test_can_fail(monkeypatch, route):
    monkeypatch.setattr(Seen, "edges", lambda _, ids, pairs: np.zeros(len(pairs), bool))
    if route == "features":
        run = train("gcn_link", holdout=0.2, features=train("fast").path)
    else:
        run = train("deepwalk", holdout=0.2, init_from=train("deepwalk").path)
    assert run.metrics["auc"] > CHANCE


@pytest.mark.parametrize("recipe", ["gcn_link", "sage_sampled"])
@pytest.mark.parametrize("file", ["", "embeddings.npy"])
def test_features_that_saw_every_edge(recipe, file):
    with refused():
        train(recipe, features=train("fast").path / file, holdout=0.2)


@pytest.mark.parametrize("name", ["v.txt", "v.tsv", "v.parquet"])
def test_features_from_a_copy_of_an_export(name):
    source = train("fast")
    copy = shutil.copy(source.export(name), f"copy-{name}")
    shutil.rmtree(source)
    with refused():
        train("gcn_link", pgl_dist.load_graph("edges.csv", features=copy), holdout=0.2)


@pytest.mark.parametrize("form", ["frame", "array"])
def test_features_that_a_run_gave_in_python(form):
    graph = pgl_dist.generate_graph(nodes=200)
    source = pgl_dist.train("fast", graph)
    vectors = source.to_pandas().iloc[:, :16] if form == "frame" else source.embeddings[:, :16]
    with refused():
        train("gcn_link", pgl_dist.load_graph(graph, features=vectors), holdout=0.2)


def test_a_start_from_an_export_and_its_scores(cli):
    train("fast").export("all.txt")
    with refused():
        train("fast", init_from="all.txt", holdout=0.2)
    source = train("fast", holdout=0.2)
    source.export("some.txt")
    shutil.rmtree(source)
    run = train("fast", init_from="some.txt", holdout=0.2)
    assert run.metrics["auc"] < CHANCE
    assert cli("evaluate", "all.txt", "--links", run.path)[0] == 2
    assert json.loads(cli("evaluate", "some.txt", "--links", run.path, "--json")[1])["auc"] < CHANCE


@pytest.mark.parametrize("first", [{"holdout": 0.2}, {"holdout": 0.6, "seed": 1}], ids=str)
def test_features_that_held_edges_out(first):
    source = train("fast", **first)
    run = train("gcn_link", features=source.path, holdout=0.2)
    assert run.metrics["auc"] < CHANCE and run.metrics["valid_auc"] < CHANCE + 0.1
    assert set(map(tuple, run.link_test.wanted)) < set(map(tuple, source.link_test.wanted))


def test_a_start_from_a_run_that_saw_the_edges():
    with refused():
        train("deepwalk", init_from=train("deepwalk").path, holdout=0.2)
    run = train("deepwalk", init_from=train("deepwalk", holdout=0.2).path, holdout=0.5)
    assert run.metrics["auc"] < CHANCE and "not scored" in run.result["protocol"]["links"]


def test_a_chain_of_runs_whose_first_is_gone():
    first = train("deepwalk", epoch=1)
    second = train("deepwalk", pgl_dist.load_graph(EDGES[:9], nodes=range(200)), init_from=first)
    shutil.rmtree(first)
    with refused():
        train("gcn_link", features=second.path, holdout=0.2)


@pytest.mark.parametrize("removed", [False, True])
def test_a_saved_graph_that_holds_a_runs_vectors(removed):
    source = train("fast")
    pgl_dist.load_graph("edges.csv", features=source.path).save("saved")
    if removed:
        shutil.rmtree(source)
    with refused():
        train("gcn_link", dataset="saved", holdout=0.2)


def test_features_from_the_run_that_is_replaced():
    train("fast", output="run")
    with refused():
        train("gcn_link", features="run", output="run", overwrite=True, holdout=0.2)


def test_evaluate_on_another_runs_test(cli):
    scored = train("fast", holdout=0.4)
    code, _, errors = cli("evaluate", train("fast").path, "--links", scored.path)
    assert code == 2 and "links/train.csv" in errors
    other = train("fast", holdout=0.5, seed=1)
    scores = json.loads(cli("evaluate", other.path, "--links", scored.path, "--json")[1])
    assert scores["auc"] < CHANCE


@pytest.mark.parametrize("recipe", ["fast", "recommend"])
@pytest.mark.parametrize("how", ["file", "time", "latest"])
def test_a_symmetric_graph_that_is_read_as_directed(write, recipe, how):
    rows = np.column_stack([EDGES, np.random.default_rng(0).permutation(len(EDGES))])
    write("edges.csv", csv_text([*rows, *rows[:, [1, 0, 2]]], "source,target,when"))
    keys = {"holdout": 0.2, "holdout_by": how}
    if how == "file":
        keys = {"test_edges": write("test.csv", csv_text(EDGES[::5], "source,target"))}
    run = train(recipe, directed=True, time_column="when", **keys)
    assert run.metrics["auc"] < CHANCE and run.metrics["recall@20"] < 0.2


@pytest.mark.parametrize("recipe", ["fast", "recommend"])
@pytest.mark.parametrize("how", ["random", "time", "latest"])
def test_a_review_after_each_purchase(write, recipe, how):
    rows = [
        (user, item, deed, time + delay)
        for (user, item), time in zip(PURCHASES, TIMES, strict=True)
        for deed, delay in (("buy", 0), ("review", 1))
    ]
    write("edges.csv", csv_text(rows, "user,item,deed,when"))
    keys = {"relation_column": "deed", "target_relation": "buy", "time_column": "when"}
    run = train(recipe, node_types=["user", "item"], holdout=0.2, holdout_by=how, **keys)
    assert run.metrics["recall@20"] < 0.15  # chance is 0.07


@pytest.mark.parametrize("recipe", ["fast", "recommend", "gcn_link"])
@pytest.mark.parametrize("directed", [False, True])
def test_a_mirrored_relation(write, recipe, directed):
    write("buy.csv", csv_text(PURCHASES))
    write("sold.csv", csv_text(PURCHASES[:, ::-1], "item,user"))
    relations = {"user-buy-item": "buy.csv", "item-sold-user": "sold.csv"}
    keys = {"target_relation": "user-buy-item", "holdout": 0.2, "directed": directed}
    assert train(recipe, relations=relations, **keys).metrics["recall@20"] < 0.15


def train_on_a_rank(recipe):
    keys = {"features": "first"} if recipe == "gcn_link" else {}
    train(recipe, holdout=0.2, output="run", **keys)


@pytest.mark.parametrize("recipe", ["deepwalk", "gcn_link"])
def test_two_ranks(recipe):
    train("fast", holdout=0.2, output="first")
    on_ranks(2, train_on_a_rank, recipe)
    assert pgl_dist.load_run("run").metrics["auc"] < CHANCE

"""Coin flips cannot be predicted. So a score above chance means that training saw the test."""

import json
import shutil

import numpy as np
import pytest

import pgl_dist
from pgl_dist import UserError
from pgl_dist.evaluation.seen import Seen
from tests.support.logs import csv_text

pytestmark = pytest.mark.slow

NODES = 400
EDGES = np.column_stack([np.arange(NODES), np.random.default_rng(0).permutation(NODES)])
NOISE = np.random.default_rng(1).normal(size=(NODES, 48)).round(2)
FLIPS = np.random.default_rng(2).choice(["yes", "no"], NODES)
CHANCE = 0.68  # an AUC on 100 nodes has a standard deviation of 0.06
# Enough to learn the training nodes by heart, which it keeps since nothing validates.
KEYS = {"hidden_size": 64, "epoch": 40, "dropout": 0.0, "learning_rate": 0.02, "threads": 1}
SPLIT = [0.5, 0.0, 0.5]


@pytest.fixture(autouse=True)
def _files(write):
    columns = ",".join(f"x{number}" for number in range(NOISE.shape[1]))
    write("edges.csv", csv_text(EDGES, "source,target"))
    write("noise.csv", csv_text(([n, *row] for n, row in enumerate(NOISE)), f"id,{columns}"))
    write("labels.csv", csv_text(enumerate(FLIPS), "id,fraud"))


def train(**keys):
    data = {"dataset": "edges.csv", "features": "noise.csv", "labels": "labels.csv"}
    return pgl_dist.train("sage_full", **KEYS | data | {"split": SPLIT} | keys)


@pytest.mark.parametrize("keys", [{}, {"label_column": 2}, {"labels": "people.csv"}], ids=str)
def test_a_label_among_the_features(write, keys):
    write("people.csv", csv_text(zip(range(NODES), FLIPS, NOISE[:, 0], strict=True), "id,fraud,x"))
    assert train(features="people.csv", **{"label_column": "fraud"} | keys).metrics["test"] < CHANCE


@pytest.mark.parametrize("route", ["features", "init_from"])
def test_a_gnn_that_learned_other_nodes_labels(monkeypatch, route):
    first = train(output="first")
    assert first.metrics["test"] < CHANCE
    assert train(split_seed=1, epoch=10, **{route: "first"}).metrics["test"] < CHANCE
    # Without the guard, half of the test nodes are known by heart.
    monkeypatch.setattr(Seen, "labels", lambda _, ids, **keys: np.zeros(len(ids), bool))
    assert train(split_seed=1, epoch=10, **{route: "first"}).metrics["test"] > CHANCE


def test_a_saved_graph_that_holds_the_vectors_of_a_gnn_that_is_gone():
    train(output="first")
    pgl_dist.load_graph("edges.csv", features="first", labels="labels.csv").save("saved")
    shutil.rmtree("first")
    with pytest.raises(UserError, match="first"):
        train(dataset="saved", features=None, labels=None, split_seed=1)


@pytest.mark.parametrize("words", [[], ["--labels", "labels.csv"]], ids=str)
def test_evaluate_on_a_gnn_scores_its_test_nodes_only(cli, words):
    run = train(split=[0.7, 0.0, 0.3])
    code, printed, errors = cli("evaluate", run.path, *words, "--json")
    assert code == 0 and json.loads(printed)["micro_f1"] < CHANCE and "too high" not in errors

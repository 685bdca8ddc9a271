"""Relations count in a GNN: each edge set has weights of its own, in every trainer and layout."""

import json
import runpy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import pgl_dist
from pgl_dist import UserError
from pgl_dist.graph.relations import graph_edge_sets
from pgl_dist.models.gnn.arc_sets import ArcSets
from pgl_dist.sampling.blocks import whole_graph_block
from pgl_dist.storage.versions import read_run_marker, write_sealed
from tests.support.paths import ROOT
from tests.support.ranks import on_ranks
from tests.support.stopping import train_until

pytestmark = pytest.mark.slow

NODES = 400
JOB = {"hidden_size": 8, "threads": 1, "dropout": 0.0, "learning_rate": 0.03, "weight_decay": 0.0}


def tables():
    """A node's class is the sign of its friends' values less its rivals'."""
    random = np.random.default_rng(0)
    ends = random.integers(NODES, size=(2, 3 * NODES))
    signs, x = random.choice([1, -1], 3 * NODES), random.normal(size=(NODES, 2)).astype(np.float32)
    sums = sum(np.bincount(ends[k], signs * x[ends[1 - k], 0], NODES) for k in (0, 1))
    kinds = np.where(signs > 0, "friend", "rival")
    return pd.DataFrame({"source": ends[0], "target": ends[1], "relation": kinds}), x, sums > 0


def signed_graph():
    edges, x, labels = tables()
    return pgl_dist.load_graph(edges, features=x, labels=labels.astype(int))


def typed_graph(write):
    files = {"paper-author": "1,1\n2,1\n3,2\n4,2\n", "paper-subject": "1,1\n3,1\n2,2\n4,2\n"}
    relations = {name: write(f"{name}.csv", text) for name, text in files.items()}
    papers = pd.DataFrame({"id": [1, 2, 3, 4], "year": [0.5, 1.5, 2.5, 0.0]})
    labels = {f"paper:{k}": k % 2 for k in range(1, 5)}
    keys = {"features": {"paper": papers}, "labels": labels, "split": [1.0, 0.0, 0.0]}
    return pgl_dist.load_graph(relations=relations, **keys), papers


@pytest.mark.parametrize("recipe", ["sage_full", "gcn_sampled"])
def test_a_model_tells_relations_apart_by_default(recipe):
    keys = JOB | {"epoch": 40, "num_layers": 2}
    run = pgl_dist.train(recipe, signed_graph(), **keys)
    shared = pgl_dist.train(recipe, signed_graph(), **keys, edge_sets=[])
    assert run.config.edge_sets == ["friend", "rival"]
    assert run.metrics["test"] > 0.78 and shared.metrics["test"] < 0.7


def test_an_arc_is_in_the_set_of_each_of_its_relations():
    rows = [("a", "b", "buy"), ("a", "b", "click"), ("a", "b", "click"), ("c", "b", "click")]
    graph = pgl_dist.load_graph(pd.DataFrame(rows, columns=["source", "target", "relation"]))
    buy, click = ArcSets(["buy", "click"], graph_edge_sets(graph)).split(whole_graph_block(graph))
    assert (buy.offsets.tolist(), buy.sources.tolist()) == ([0, 1, 2, 2], [1, 0])
    assert (click.offsets.tolist(), click.sources.tolist()) == ([0, 1, 3, 4], [1, 0, 2, 1])
    assert click.weights.tolist() == [1, 0.5, 0.5, 1]


@pytest.mark.older_stack
def test_predictions_after_training_on_a_graph_are_those_of_the_export():
    edges, x, _ = tables()
    run = pgl_dist.train("sage_full", signed_graph(), **JOB, epoch=3)
    whole = run.predict().values
    np.testing.assert_allclose(run.predict(nodes=[7, 3]).values, whole[[7, 3]], atol=1e-5)
    model = runpy.run_path(str(run.export("served", "inference") / "serve.py"))["Model"]("served")
    served = model.predict(edges.source, edges.target, x, relations=edges.relation)
    np.testing.assert_allclose(served, whole, atol=1e-5)
    stored = ROOT / "tests" / "fixtures" / "serving_format_4" / "serving.json"
    facts, expected = (json.loads(p.read_text()) for p in (Path("served/serving.json"), stored))
    assert facts | {"blanks": expected["blanks"]} == expected
    with pytest.raises(ValueError, match="give relations"):
        model.predict(edges.source, edges.target, x)
    with pytest.raises(UserError, match="none of them"):
        run.predict(pgl_dist.load_graph(edges[["source", "target"]], features=x))


def test_the_types_of_a_typed_graph_name_its_sets(write):
    graph, papers = typed_graph(write)
    run = pgl_dist.train("sage_full", graph, **JOB, epoch=3)
    assert run.config.edge_sets == [
        "author-paper",
        "paper-author",
        "paper-subject",
        "subject-paper",
    ]
    model = runpy.run_path(str(run.export("served", "inference") / "serve.py"))["Model"]("served")
    features = {
        "author": ([0, 1], None),
        "paper": ([2, 3, 4, 5], papers),
        "subject": ([6, 7], None),
    }
    served = model.predict(np.repeat(graph.nodes, graph.outdegree()), graph.neighbors, features)
    np.testing.assert_allclose(served, run.predict().values, atol=1e-5)
    with pytest.raises(UserError, match="Did you mean 'paper-author'"):
        pgl_dist.train("sage_full", graph, edge_sets=["paper-autor"])


def train_both(folder):
    for recipe in ("sage_full", "sage_distributed"):
        pgl_dist.train(recipe, signed_graph(), **JOB, epoch=3, output=f"{folder}/{recipe}")


def test_two_ranks_learn_what_one_does():
    train_both("one")
    on_ranks(2, train_both, "two")
    for recipe in ("sage_full", "sage_distributed"):
        one, two = (pgl_dist.load_run(f"{folder}/{recipe}") for folder in ("one", "two"))
        assert two.config.edge_sets == ["friend", "rival"]
        np.testing.assert_allclose(two.embeddings, one.embeddings, atol=1e-3)


def test_a_run_from_before_the_key_resumes_and_predicts_with_shared_weights():
    keys = JOB | {"graph": signed_graph(), "epoch": 4, "log_every": 1}
    expected = pgl_dist.train("sage_full", **keys, edge_sets=[])

    def forget_the_key():
        marker = read_run_marker(Path("old"))
        del marker["keys"]["edge_sets"]
        write_sealed(Path("old/run.json"), marker)

    train_until(2, "sage_full", **keys, edge_sets=[], output="old")
    forget_the_key()
    pgl_dist.train("sage_full", **keys, output="old", resume=True)
    forget_the_key()
    np.testing.assert_array_equal(
        pgl_dist.load_run("old").predict().values, expected.predict().values
    )
    warm = pgl_dist.train("sage_full", **keys, init_from="old")
    assert warm.config.edge_sets == []

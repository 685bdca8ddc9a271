"""task=link: what training may see, its negatives, and its scores."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

import pgl_dist
from pgl_dist.distributed.group import Group
from pgl_dist.errors import UserError
from pgl_dist.evaluation.links import arc_sources
from pgl_dist.job_config import build_config
from pgl_dist.models.gnn.job_data import load_whole
from pgl_dist.runs.folder import RunFolder
from pgl_dist.sampling.edge_batches import TypedSampler
from pgl_dist.training.trainer import Inputs, make_trainer
from tests.support.ranks import on_ranks
from tests.support.sampled import uneven_graph

KEYS = {"task": "link", "holdout": 0.2, "hidden_size": 8, "epoch": 3, "threads": 1, "eval_every": 3}
JOBS = {
    "full": ("gcn_link", {}),
    "parts": ("sage_distributed", {"batch_size": 400, "epoch": 1, "neg_num": 2}),
    "featureless": ("gcn_link", {"epoch": 1}),
}


def plain_graph():
    return pgl_dist.generate_graph(nodes=150, features=6, classes=3)


def graph_of(name):
    if name == "featureless":
        return replace(plain_graph(), feature_matrix=None, labels=None, split=None)
    return uneven_graph() if name == "parts" else plain_graph()


def train_jobs(folder):
    for name, (recipe, keys) in JOBS.items():
        pgl_dist.train(recipe, graph_of(name), output=f"{folder}/{name}", **KEYS | keys)


def pairs_of(sources, destinations):
    return {frozenset(pair) for pair in zip(sources.tolist(), destinations.tolist(), strict=True)}


def arcs_of(block):
    destinations = np.repeat(block.destination_rows, np.diff(block.offsets))
    return pairs_of(block.rows[block.sources], destinations)


@pytest.mark.parametrize("recipe", ["sage_sampled", "gat_full"])
def test_no_held_out_or_target_edge_is_in_a_neighbourhood(recipe, monkeypatch):
    keys = {"model": "gat", "dataset": None, **KEYS, "epoch": 1}
    config, graph, group = build_config(recipe, keys), plain_graph(), Group("cpu")
    inputs = Inputs(RunFolder(Path("unused")), graph)
    held = load_whole(config, inputs, group).held
    hidden = pairs_of(*held.test.wanted.T) | pairs_of(*held.valid.wanted.T)
    assert len(hidden) == graph.num_edges - held.trained_on.num_edges > 0.2 * graph.num_edges
    trainer, seen, targets = make_trainer(config, inputs, group), set(), set()
    in_training, loss = trainer.learner.model.in_training, trainer.task.loss

    def watch_blocks(blocks, *rest):
        seen.update(*map(arcs_of, blocks))
        return in_training(blocks, *rest)

    def watch_pairs(model, vectors, pairs, total):
        targets.update(pairs_of(pairs.rows[pairs.sources], pairs.rows[pairs.others[:, 0]]))
        return loss(model, vectors, pairs, total)

    monkeypatch.setattr(trainer.learner.model, "in_training", watch_blocks)
    monkeypatch.setattr(trainer.task, "loss", watch_pairs)
    steps = trainer.train(0)
    next(steps)
    steps.close()
    assert min(len(seen), len(targets)) > 20
    assert not seen & targets
    assert not (seen | targets) & hidden


def test_negatives_are_even_over_the_destinations_type():
    edges = [(user, item) for user in range(40) for item in range(5) if (user + item) % 2]
    graph = pgl_dist.load_graph(edges, node_types=["user", "item"])
    arcs = np.stack([arc_sources(graph), graph.neighbors])
    pairs = TypedSampler(graph, 50).pairs(arcs, slice(None), 7)
    types, others = graph.types.values, pairs.rows[pairs.others]
    assert (types[others] == types[arcs[1], None]).all()
    counts = np.bincount(others[:, 1:].ravel())
    np.testing.assert_allclose(counts, 100 * 50 / np.bincount(types)[types], rtol=0.35)


@pytest.mark.slow
def test_three_ranks_score_as_one_does_and_as_a_plain_reference(cli):
    train_jobs("one")
    on_ranks(3, train_jobs, "three")
    for name in JOBS:
        one, three = (pgl_dist.load_run(f"{folder}/{name}") for folder in ("one", "three"))
        assert three.result["loss"] == pytest.approx(one.result["loss"], rel=1e-3), name
        assert three.metrics["test"] == pytest.approx(one.metrics["test"], abs=2e-3), name

        graph, test = graph_of(name), three.link_test
        known = three.training_graph
        linked = np.zeros((graph.num_nodes, graph.num_nodes))
        linked[arc_sources(known), known.neighbors] = linked[
            known.neighbors, arc_sources(known)
        ] = 1
        pairs = tuple(np.vstack([test.edges, test.non_edges]).T)
        truth = np.arange(len(pairs[0])) < len(test.edges)
        for metric, vectors in (("test_auc", three.embeddings), ("common_neighbors_auc", linked)):
            expected = roc_auc_score(truth, (vectors @ vectors.T)[pairs])
            assert three.metrics[metric] == pytest.approx(expected, abs=2e-4), (name, metric)
    _, printed, warned = cli("evaluate", three.path)
    assert f"{three.metrics['mrr']:.4f}" in printed and "too high" not in warned
    assert "counting common neighbours" in three.report().read_text()


@pytest.mark.parametrize(
    ("recipe", "keys", "message"),
    [
        ("sage_full", {"task": "classification"}, "holdout belongs to task=link"),
        ("sage_full", {"preprocess": True}, "preprocess=true"),
        ("sage_full", {"pipeline": True}, "pipeline=true"),
        ("gcn_cached", {}, "layout=closure"),
        ("sage_sampled", {"metric": "accuracy"}, "choices are: auc, mrr"),
        ("sage_sampled", {"split": [0.6, 0.2, 0.2]}, "Remove the key split"),
        ("gcn_link", {"labels": "labels.csv"}, "Remove the key labels"),
        ("gcn_link", {"time_column": "time"}, "Remove the key time_column"),
        ("gcn_link", {"relation_column": "kind", "edge_sets": []}, "key relation_column"),
        ("gcn_link", {"dropout": 0.0, "input_dropout": 0.5}, "Remove the key input_dropout"),
        ("sage_unsupervised", {"neg_share": True}, "neg_share=false"),
    ],
)
def test_keys_that_do_not_fit_links_are_refused(recipe, keys, message):
    with pytest.raises(UserError, match=message):
        pgl_dist.train(recipe, plain_graph(), **KEYS | keys)

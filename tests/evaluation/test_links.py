import json

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

import pgl_dist
from pgl_dist import UserError, generate_graph
from pgl_dist.evaluation.holdout import LinkTest, hold_out
from pgl_dist.evaluation.link_folder import read_links
from pgl_dist.evaluation.links import predict_links
from pgl_dist.models.skipgram.fused_step import FusedStep
from tests.support.graphs import arcs_of, assert_drawn_from, graph_of

SMALL = {"epoch": 4, "embed_size": 16, "threads": 1, "holdout": 0.5}


def pairs_of(rows):
    return {frozenset(pair) for pair in np.asarray(rows).tolist() if min(pair) >= 0}


def edges_of(graph):
    return pairs_of(np.column_stack([np.repeat(graph.nodes, graph.outdegree()), graph.neighbors]))


@pytest.mark.parametrize("directed", [False, True])
@pytest.mark.parametrize("keys", [{}, {"model": "node2vec", "q": 4}, {"model": "line"}], ids=str)
def test_no_held_out_edge_is_walked_either_way(monkeypatch, keys, directed):
    edges = np.random.default_rng(0).integers(40, size=(400, 2))  # loops, repeats, reversals
    graph, walks, train = graph_of(edges, directed=directed), [], FusedStep.train

    def watch(engine, tiles, *rest):
        walks.append(tiles.nodes[:, :40])
        return train(engine, tiles, *rest)

    monkeypatch.setattr(FusedStep, "train", watch)
    monkeypatch.setattr("pgl_dist.models.skipgram.engines.check_vector_path", lambda *_: None)
    run = pgl_dist.train("deepwalk", graph, **{**SMALL, "epoch": 10}, **keys)
    steps = np.lib.stride_tricks.sliding_window_view(np.concatenate(walks), 2, axis=1)
    walked = pairs_of(steps[:, :: 2 if keys.get("model") == "line" else 1].reshape(-1, 2))
    held = pairs_of(read_links(run.path, 40).edges)
    assert len(held) == round(sum(len(pair) == 2 for pair in edges_of(graph)) / 2)
    assert walked == edges_of(graph) - held


def test_kept_edges_keep_their_weights_and_the_split_follows_the_seed():
    random = np.random.default_rng(0)
    graph = graph_of(np.column_stack([random.integers(60, size=(300, 2)), np.arange(300)]))
    kept, test = hold_out(graph, 0.3, seed=0)
    assert arcs_of(kept).items() < arcs_of(graph).items()
    assert np.array_equal(test.rankings, hold_out(graph, 0.3, seed=0)[1].rankings)
    assert pairs_of(test.edges) != pairs_of(hold_out(graph, 0.3, seed=1)[1].edges)


def test_negatives_are_uniform_over_true_non_edges():
    graph = generate_graph(nodes=120, edges=4000, directed=True)
    test = hold_out(graph, 0.9, seed=0)[1]
    free = 1 - np.eye(120)
    for pair in edges_of(graph):
        free[min(pair), max(pair)] = free[max(pair), min(pair)] = 0
    assert free[tuple(test.non_edges.T)].all()
    assert_drawn_from(test.non_edges[:, 0], free.sum(axis=1))
    for source in np.unique(test.rankings[:, 0])[:10]:
        assert_drawn_from(test.rankings[test.rankings[:, 0] == source, 2:], free[source])


def test_scores_match_their_definitions():
    random = np.random.default_rng(0)
    test = LinkTest(
        *(random.permuted(np.tile(np.arange(90), (500, 1)), axis=1)[:, :n] for n in (2, 2, 61))
    )
    vectors = random.normal(size=(90, 5))
    unit = vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
    cosine, scores = unit @ unit.T, predict_links(vectors.__getitem__, test)
    both = np.concatenate([test.edges, test.non_edges])
    auc = roc_auc_score(np.arange(1000) < 500, cosine[tuple(both.T)])
    ranks = np.array([np.argsort(-cosine[row[0], row[1:]]).argmin() + 1 for row in test.rankings])
    hits = {f"hits@{k}": (ranks <= k).mean() for k in (1, 10, 50)}
    assert scores == pytest.approx({"auc": auc, "mrr": (1 / ranks).mean(), **hits}, abs=1e-4)
    tied = predict_links(np.zeros((90, 5)).__getitem__, test)
    assert (tied["auc"], tied["hits@10"]) == (0.5, 0)


def test_another_tools_vectors_meet_the_same_test(cli, write):
    graph = generate_graph(nodes=300, mixing=0)
    run = pgl_dist.train("deepwalk", graph, **{**SMALL, "epoch": 10})
    assert run.metrics["auc"] > 0.85
    assert json.loads(cli("evaluate", run.path, "--json")[1]) == run.metrics

    trained_on = pgl_dist.load_graph(run.path / "links" / "train.csv")
    assert arcs_of(trained_on) == arcs_of(hold_out(graph, 0.5, seed=0)[0])
    lines = run.export("ours.txt").read_text().splitlines()
    other = write("other.txt", "\n".join([lines[0], *lines[:0:-1]]))
    scores = json.loads(cli("evaluate", other, "--links", run.path, "--json")[1])
    # Only the run itself has the context table that its lists are made with.
    assert 0.5 < scores.pop("recall@20") / run.metrics["recall@20"] < 2 and scores.pop("ndcg@20")
    assert scores.items() <= run.metrics.items() and len(scores) == 7

    assert "has a vector" in cli("evaluate", write("x.txt", "1 1\nx 1\n"), "--links", run.path)[2]
    (run.path / "links" / "test.npz").write_bytes(b"PK\x03\x04")
    assert "damaged" in cli("evaluate", run.path)[2]


@pytest.mark.parametrize(
    ("fraction", "message"), [(0.01, "none to score"), (0.99, "none to train"), (0.5, "non-edges")]
)
def test_a_holdout_that_cannot_be_scored_is_refused(fraction, message):
    with pytest.raises(UserError, match=message):
        hold_out(graph_of([(0, 1), (1, 2), (0, 2)]), fraction, seed=0)


def test_half_of_astroph_is_recovered(real_data):
    dataset = real_data / "ca_astroph" / "ca-AstroPh.txt"
    scores = pgl_dist.train("fast", dataset=dataset, holdout=0.5).metrics
    assert scores["auc"] >= 0.96 and scores["mrr"] >= 0.8

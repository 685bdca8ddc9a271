import json

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

import pgl_dist
from pgl_dist import UserError, generate_graph
from pgl_dist.evaluation.holdout import hold_out
from pgl_dist.evaluation.link_folder import read_links
from pgl_dist.evaluation.links import LinkTest, pair_metrics
from pgl_dist.evaluation.seen import Seen
from pgl_dist.job_config import build_config
from pgl_dist.models.skipgram.fused_step import FusedStep
from pgl_dist.ranking.scorers import cosine_scorer
from tests.support.graphs import arcs_of, assert_drawn_from, graph_of
from tests.support.paths import ROOT

SMALL = {"epoch": 4, "embed_size": 16, "threads": 1, "holdout": 0.5}


def split(graph, share, seed):
    held = hold_out(graph, build_config("line", {"holdout": share, "seed": seed}), Seen())
    return held.known, held.test


def predict_links(read, test):
    return pair_metrics(cosine_scorer(read).pairs, test)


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
    held = pairs_of(run.link_test.edges)
    assert len(held) == pytest.approx(len(edges_of(graph)) / 2, rel=0.2)
    assert walked == edges_of(graph) - held


def test_kept_edges_keep_their_weights_and_the_split_follows_the_seed():
    random = np.random.default_rng(0)
    graph = graph_of(np.column_stack([random.integers(60, size=(300, 2)), np.arange(300)]))
    kept, test = split(graph, 0.3, seed=0)
    assert arcs_of(kept).items() < arcs_of(graph).items()
    assert np.array_equal(test.rankings, split(graph, 0.3, seed=0)[1].rankings)
    assert pairs_of(test.edges) != pairs_of(split(graph, 0.3, seed=1)[1].edges)


def test_negatives_are_uniform_over_true_non_edges():
    graph = generate_graph(nodes=120, edges=4000, directed=True)
    test = split(graph, 0.7, seed=0)[1]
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
        *(random.permuted(np.tile(np.arange(90), (500, 1)), axis=1)[:, :n] for n in (2, 2, 61, 2))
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
    assert arcs_of(trained_on) == arcs_of(split(graph, 0.5, seed=0)[0])
    lines = run.export("ours.txt").read_text().splitlines()
    other = write("other.txt", "\n".join([lines[0], *lines[:0:-1]]))
    scores = json.loads(cli("evaluate", other, "--links", run.path, "--json")[1])
    # Only the run itself has the context table that its own score is made with.
    assert 0.5 < scores["recall@20"] / run.metrics["recall@20"] < 2
    assert scores["auc"] == scores["cosine_auc"] == run.metrics["cosine_auc"]

    assert "has a vector" in cli("evaluate", write("x.txt", "1 1\nx 1\n"), "--links", run.path)[2]
    (run.path / "links" / "test.npz").write_bytes(b"PK\x03\x04")
    assert "damaged" in cli("evaluate", run.path)[2].lower()


@pytest.mark.slow
@pytest.mark.parametrize("recipe", ["deepwalk", "fast", "recommend", "gcn_link"])
def test_auc_is_of_the_score_that_the_run_gives_a_pair(cli, recipe):
    graph = pgl_dist.load_graph(np.array(list(arcs_of(generate_graph(nodes=100)))))
    run = pgl_dist.train(recipe, graph, holdout=0.2, epoch=1, threads=1)
    test = run.link_test
    pairs = np.array(list(run.ids))[np.concatenate([test.edges, test.non_edges])]
    scores = [score for *_, score in run.score(pairs)]
    auc = roc_auc_score(np.arange(len(pairs)) < len(test.edges), scores)
    assert run.metrics["auc"] == pytest.approx(auc, abs=1e-3)
    assert json.loads(cli("evaluate", run.path, "--json")[1]).items() <= run.metrics.items()


def test_links_of_format_3_open():
    folder = ROOT / "tests" / "fixtures" / "links_format_3"
    test, trained_on = read_links(folder), pgl_dist.load_graph(folder / "graph")
    assert arcs_of(trained_on) == arcs_of(pgl_dist.load_graph(folder / "train.csv"))
    assert pairs_of(test.wanted) == pairs_of(test.edges) and test.rankings.shape[1] == 102
    assert not pairs_of(test.wanted) & edges_of(trained_on)


def test_formulas_are_text_in_train_csv_and_their_vectors_are_still_found(cli, write):
    names = ["=1+1", "'=1+1", "@a", *(f"n{number}" for number in range(27))]
    ends = np.random.default_rng(0).integers(30, size=(150, 2))
    run = pgl_dist.train("line", pgl_dist.load_graph(np.array(names)[ends]), **SMALL)
    cells = set((run.path / "links" / "train.csv").read_text().replace("\n", ",").split(","))
    assert {"'=1+1", "''=1+1", "'@a"} < cells and not {"=1+1", "@a"} & cells
    spelled = {"=1+1": "'=1+1", "'=1+1": "''=1+1", "@a": "'@a"}
    lines = [" ".join([spelled.get(n, n), *map(str, run.vector(n))]) for n in run.ids]
    other = write("other.txt", "\n".join(["30 16", *lines]))
    _, printed, errors = cli("evaluate", other, "--links", run.path, "--json")
    assert json.loads(printed)["auc"] == run.metrics["cosine_auc"] and "no vector" not in errors


@pytest.mark.parametrize(
    ("edges", "message"), [([(0, 1)], "fewer than two"), ([(0, 1), (1, 2), (0, 2)], "non-edges")]
)
def test_a_holdout_that_cannot_be_scored_is_refused(edges, message):
    with pytest.raises(UserError, match=message):
        split(graph_of(edges), 0.5, seed=0)


@pytest.mark.parametrize(("share", "left"), [(1e-6, 8), (0.999999, 1)])
def test_a_small_graph_has_an_edge_on_either_side(share, left):
    assert split(graph_of([(n, n + 1) for n in range(9)]), share, seed=0)[0].num_edges == left


@pytest.mark.slow
def test_half_of_astroph_is_recovered(real_data):
    dataset = real_data / "ca_astroph" / "ca-AstroPh.txt"
    scores = pgl_dist.train("fast", dataset=dataset, holdout=0.5).metrics
    assert scores["auc"] >= 0.95 and scores["cosine_auc"] >= 0.955 and scores["cosine_mrr"] >= 0.8

import networkx as nx
import numpy as np
import pytest

import pgl_dist
from pgl_dist.models.skipgram.scorers import link_scorer
from pgl_dist.tables.joined import join_blocks
from tests.support.graphs import graph_of


def scorer_of(graph, vectors):
    keys = {"smooth_rounds": "auto", "link_score": "fitted"}
    return link_scorer(keys, graph, join_blocks([vectors], len(vectors)), list)


def test_a_direction_counts_by_how_linked_nodes_correlate_along_it():
    """Links keep the sign of column 0, turn that of column 1, and ignore the large column 2."""
    random = np.random.default_rng(0)
    signs = random.choice([-1, 1], (600, 3))
    pairs = random.integers(600, size=(20_000, 2))
    first, second = signs[pairs.T]
    fits = (first[:, 0] == second[:, 0]) & (first[:, 1] != second[:, 1])
    graph = graph_of(pairs[:10_000][fits[:10_000]], nodes=600)
    scorer = scorer_of(graph, (signs * [1, 1, 3]).astype(np.float32))
    scores, fits = scorer.pairs(*pairs[10_000:].T), fits[10_000:]
    assert scores[fits].min() > scores[~fits].max()
    np.testing.assert_allclose(scorer.pairs(*pairs[10_000:, ::-1].T), scores, atol=1e-5)


@pytest.mark.parametrize("columns", [1, 8, 70])
def test_flat_vectors_and_zeros_score_by_degree_alone(columns):
    graph = graph_of([(0, 1), (0, 2), (0, 3), (1, 2)], nodes=5)
    for value in (0, 1):
        scorer = scorer_of(graph, np.full((5, columns), value, np.float32))
        scores = scorer.pairs(np.full(4, 2), np.array([0, 1, 3, 4]))
        assert (np.diff(scores) < 0).all()


@pytest.mark.parametrize("weights", [[], [2]])
def test_a_source_counts_by_its_arcs_out_and_a_target_by_its_arcs_in(weights):
    arcs = [(0, 3), (0, 4), (0, 5), (1, 3), (1, 4), (2, 3)]
    graph = graph_of([[*arc, *weights] for arc in arcs], directed=True)
    scorer = scorer_of(graph, np.ones((6, 8), np.float32))
    assert (np.diff(scorer.pairs(np.full(4, 2), np.array([3, 4, 5, 0]))) < 0).all()
    assert (np.diff(scorer.pairs(np.array([0, 1, 2, 3]), np.full(4, 5))) < 0).all()


def test_a_small_graph_finds_its_links_better_than_by_the_dot_product():
    graph = graph_of(np.array(nx.planted_partition_graph(10, 12, 0.6, 0.02, seed=0).edges))
    keys = {"holdout": 0.2, "deterministic": True}
    fitted = pgl_dist.train("fast", graph, **keys)
    dot = pgl_dist.train("fast", graph, link_score="dot", **keys)
    assert fitted.metrics["mrr"] > dot.metrics["mrr"] > 0.15
    assert fitted.evaluate()["mrr"] == pytest.approx(fitted.metrics["mrr"], abs=1e-3)

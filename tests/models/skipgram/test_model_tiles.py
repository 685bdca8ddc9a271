"""The tiles of LINE and metapath2vec."""

from dataclasses import replace

import numpy as np
import pytest

from pgl_dist import UserError
from pgl_dist._native.sampling import TypedWalker
from pgl_dist.distributed.group import Group
from pgl_dist.graph.graph import out_weight
from pgl_dist.graph.node_data import NodeTypes
from pgl_dist.models.skipgram.keys import SkipGramConfig
from pgl_dist.models.skipgram.settings import make_sampler, settle, settle_metapaths
from tests.support.graphs import assert_drawn_from, graph_of

# Authors are 0 to 2, papers 3 to 6 and venues 7 and 8. Paper 6 has no venue.
TYPES = np.array([0, 0, 0, 1, 1, 1, 1, 2, 2], np.int32)
EDGES = [
    *[(3, 0, 1), (3, 1, 4), (4, 1, 1), (4, 2, 0), (5, 2, 2), (5, 0, 1), (6, 0, 3)],
    *[(3, 7, 1), (4, 7, 2), (4, 8, 6), (5, 8, 1), (3, 4, 9)],
]


def typed_graph(weighted=True, directed=False):
    graph = graph_of([edge[: 2 + weighted] for edge in EDGES], directed=directed)
    return replace(graph, types=NodeTypes(TYPES, ("author", "paper", "venue")))


def sample(graph, repeats, **keys):
    config = settle(SkipGramConfig(threads=1, **keys), Group("cpu"))
    sampler = make_sampler(graph, settle_metapaths(config, graph))
    starts = np.tile(sampler.starts, repeats)
    items = np.arange(len(starts))
    return sampler.layout, sampler.tiles(sampler.walk(starts, items, 0), items, 0)


def dense(graph):
    weights = np.zeros((graph.num_nodes,) * 2)
    arcs = np.repeat(graph.nodes, graph.outdegree()), graph.neighbors
    weights[arcs] = graph.weights if graph.weighted else 1
    return weights


@pytest.mark.parametrize("directed", [False, True])
@pytest.mark.parametrize("weighted", [False, True])
def test_line_draws_arcs_by_weight(weighted, directed):
    graph = typed_graph(weighted, directed)
    layout, tiles = sample(graph, 1000, model="line", walk_len=6, neg_num=3)
    sources, targets = tiles.nodes[:, 0:6:2], tiles.nodes[:, 1:6:2]
    assert_drawn_from(sources * 9 + targets, dense(graph).ravel())
    assert_drawn_from(tiles.nodes[:, 6:], out_weight(graph) ** 0.75)
    pairs, negatives = np.hsplit(layout.weights(0), [6])
    assert np.array_equal(pairs, np.kron(np.eye(3), [[0, 1], [not directed, 0]]))
    assert negatives.sum(axis=1) == pytest.approx(3 * pairs.sum(axis=1))


@pytest.mark.parametrize("weighted", [False, True])
def test_typed_steps_follow_the_weights_within_the_next_type(weighted):
    graph, cycle = typed_graph(weighted), [1, 0, 1, 2]
    keys = {"metapaths": "paper-author-paper-venue-paper", "walk_len": 7}
    walks = sample(graph, 8000, model="metapath2vec", **keys)[1].nodes[:, :7]
    assert np.bincount(walks[:, 0]).tolist() == [0, 0, 0, 8000, 8000, 8000, 8000]
    for step in range(1, 7):
        for at in np.unique(walks[:, step - 1]):
            drawn = walks[walks[:, step - 1] == at, step]
            weights = dense(graph)[at] * (cycle[step % 4] == TYPES) * (at >= 0)
            if weights.any():
                assert_drawn_from(drawn, weights)
            else:
                assert (drawn == -1).all()


@pytest.mark.parametrize("kind", ["average", "outdegree", "inbatch"])
def test_negatives_have_their_targets_type(kind):
    graph, paths = typed_graph(), ["author-paper", "paper-author-paper-venue"]
    keys = {"walk_len": 6, "win_size": 3, "neg_num": 4, "batch_size": 2**20}
    layout, tiles = sample(
        graph, 500, model="metapath2vec", metapaths=paths, neg_sample_type=kind, **keys
    )
    walks, pools = np.hsplit(tiles.nodes, [6])
    visits = np.bincount(walks[walks >= 0])
    weights = {"average": 1, "outdegree": out_weight(graph) ** 0.75, "inbatch": visits}[kind]
    for target in range(3):
        assert_drawn_from(pools[TYPES[pools] == target], weights * (target == TYPES))
    for nodes, shape in zip(tiles.nodes[:200], tiles.shapes, strict=False):
        by_type = np.eye(3)[TYPES[nodes]] * (nodes >= 0)[:, None]
        pairs, negatives = np.hsplit(layout.weights(shape), [6])
        assert not pairs[nodes[:6] < 0].any()
        assert negatives @ by_type[6:] == pytest.approx(4 * pairs @ by_type[:6], rel=1e-5)


def test_the_default_metapaths_cover_every_relation():
    assert settle_metapaths(
        settle(SkipGramConfig(model="metapath2vec"), Group("cpu")), typed_graph()
    ).metapaths == [
        *("author-paper-author", "paper-author-paper", "paper-paper"),
        *("paper-venue-paper", "venue-paper-venue"),
    ]


@pytest.mark.parametrize(
    ("graph", "keys", "message"),
    [
        (graph_of(EDGES), {}, "needs a graph with node types"),
        (typed_graph(), {"metapaths": "paper-autor"}, "'autor', which the graph lacks"),
        (typed_graph(), {"metapaths": "paper"}, "has no step"),
        (typed_graph(), {"metapaths": "author-paper-venue"}, "step from venue to author"),
        (typed_graph(directed=True), {"metapaths": "paper-author"}, "from author to paper"),
        (typed_graph(), {"metapaths": "paper-author", "neg_pool": 1}, "Raise neg_pool"),
    ],
)
def test_impossible_metapaths_are_refused(graph, keys, message):
    with pytest.raises(UserError, match=message):
        sample(graph, 1, model="metapath2vec", **keys)


def test_the_typed_kernel_refuses_bad_input():
    graph, start = typed_graph(), (np.zeros(1, np.int32), np.zeros(1, np.int64), 3, 0)
    for bounds in ([], [0, 8], [1, 9], [0, 5, 3, 9]):
        with pytest.raises(ValueError, match="bounds"):
            TypedWalker(graph.offsets, graph.neighbors, graph.weights, bounds, 1)
    with pytest.raises(ValueError, match="ascend"):
        TypedWalker(graph.offsets, graph.neighbors[::-1].copy(), graph.weights, [0, 9], 1)
    walker = TypedWalker(graph.offsets, graph.neighbors, graph.weights, [0, 3, 9], 1)
    for cycle in ([], [0, 2], [-1]):
        with pytest.raises((ValueError, IndexError), match="cycle"):
            walker.walk(*start, cycle)

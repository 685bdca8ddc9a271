"""Metapaths that name relations."""

from itertools import pairwise

import numpy as np
import pytest

from pgl_dist import UserError, load_graph, train
from pgl_dist.distributed.group import Group
from pgl_dist.evaluation.holdout import hold_out
from pgl_dist.evaluation.seen import Seen
from pgl_dist.job_config import build_config
from pgl_dist.models.skipgram.keys import SkipGramConfig
from pgl_dist.models.skipgram.settings import make_sampler, settle, settle_metapaths
from tests.support.graphs import arcs_of, assert_drawn_from

# User, relation, item and weight. User 0 has both clicked and bought item 0.
LOG = [
    *[(0, "click", 0, 1), (0, "click", 1, 3), (1, "click", 1, 1), (1, "click", 2, 2)],
    *[(0, "buy", 0, 5), (1, "buy", 0, 1), (2, "buy", 1, 1), (0, "buy", 1, 2)],
]


def log_graph(**keys):
    return load_graph(
        LOG, columns=[1, 3, 4], relation_column=2, node_types=["user", "item"], **keys
    )


def walks_of(graph, metapath, repeats=3000):
    config = SkipGramConfig(model="metapath2vec", metapaths=metapath, walk_len=5, threads=1)
    sampler = make_sampler(graph, settle_metapaths(settle(config, Group("cpu")), graph))
    starts = np.tile(sampler.starts, repeats)
    return sampler.walk(starts, np.arange(len(starts)), 0)[:, :-1]


@pytest.mark.parametrize(
    ("metapath", "steps"),
    [
        ("user-click-item-buy-user", ["click", "buy"]),
        ("user-click-item-buy", ["click", "buy"]),
        ("user-buy-item", ["buy", "buy"]),
        ("user-buy-item-user", ["buy", None]),
    ],
)
def test_each_step_follows_its_relation_by_weight(metapath, steps):
    graph = log_graph()  # the items are rows 0 to 2, and the users 3 to 5
    walks = walks_of(graph, metapath)
    assert set(walks[:, 0]) == {3 + user for user, name, *_ in LOG if name == steps[0]}
    for step in range(1, 5):
        weights = np.zeros((7, 6))
        for user, name, item, weight in LOG:
            weights[[3 + user, item], [item, 3 + user]] += weight * (
                steps[1 - step % 2] in (name, None)
            )
        for at in np.unique(walks[:, step - 1]):
            drawn = walks[walks[:, step - 1] == at, step]
            if weights[at].any():
                assert_drawn_from(drawn, weights[at])
            else:
                assert (drawn == -1).all()


def test_triples_need_no_types():
    triples = [
        ("a", "part-of", "b"),
        ("b", "near", "c"),
        ("c", "part-of", "d"),
        ("b", "part-of", "d"),
    ]
    graph = load_graph(triples, columns=[1, 3], directed=True)
    assert [0, 1, 2, 3, -1] in walks_of(graph, "part-of-near", 1).tolist()
    with pytest.raises(UserError, match=r"metapaths=\[near-part-of\]"):
        walks_of(graph, None)
    keys = {"model": "metapath2vec", "metapaths": ["part-of-near"], "epoch": 2, "threads": 1}
    assert np.isfinite(train("deepwalk", graph=graph, output="run", **keys).embeddings).all()


def test_no_walk_takes_an_edge_that_was_held_out():
    graph = hold_out(log_graph(), build_config("line", {"holdout": 0.3}), Seen()).known
    walks = walks_of(graph, "user-click-item-buy-user", 200)
    steps = {(graph.ids[a], graph.ids[b]) for w in walks for a, b in pairwise(w) if b >= 0}
    assert steps <= set(arcs_of(graph)) < set(arcs_of(log_graph()))


@pytest.mark.parametrize(
    ("metapath", "message"),
    [
        ("user-clicks-item", "Did you mean 'click'.*relations are: buy, click"),
        ("click-item", "does not follow a type"),
        ("user-click-buy-item", "does not follow a type"),
    ],
)
def test_refusals_name_the_cause(metapath, message):
    with pytest.raises(UserError, match=message):
        walks_of(log_graph(), metapath)

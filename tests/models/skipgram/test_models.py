"""node2vec, LINE, metapath2vec and smoothing, as whole jobs."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import pgl_dist
from pgl_dist import UserError
from pgl_dist.graph.node_data import NodeTypes
from pgl_dist.training.loop import Loop
from tests.support.graphs import graph_of
from tests.support.ranks import finish, on_ranks, start_command

MODELS = {
    "node2vec": {"model": "node2vec", "p": 0.5, "q": 2, "holdout": 0.2},
    "first": {"model": "line", "order": "first"},
    "second": {"model": "line", "order": 2},
    "both": {"model": "line"},
    "metapath2vec": {"model": "metapath2vec", "holdout": 0.2},
    "smoothed": {"propagate": True},
    "both-smoothed": {"model": "line", "propagate": True},
}
SMALL = {"epoch": 2, "embed_size": 20, "walk_len": 12, "batch_size": 100, "init_range": 0.1}
SMALL |= {"deterministic": True, "threads": 1}
ON_RANKS = ("node2vec", "metapath2vec", "both", "both-smoothed")  # these cover the others' code
each_model = pytest.mark.parametrize("name", MODELS)


def train(name, **keys):
    graph = pgl_dist.generate_graph(nodes=301, classes=4)
    types = NodeTypes((graph.nodes >= 180).astype(np.int32), ("a", "b"))
    return pgl_dist.train({**SMALL, **MODELS[name], **keys}, replace(graph, types=types))


def assert_alike(run, expected):
    np.testing.assert_allclose(run.embeddings, expected.embeddings, atol=5e-4, err_msg=str(run))
    assert run.result["loss"] == pytest.approx(expected.result["loss"], rel=1e-4)


@each_model
def test_communities_are_learnt(name):
    assert train(name, epoch=60, walk_len=40, deterministic=False).metrics["micro_f1"] > 0.9


@each_model
def test_the_engines_agree(name):
    assert_alike(train(name, engine="program", eval_every=0), train(name, eval_every=0))


def interrupted(name, **keys):
    """Leaves a run that failed after its first checkpoint."""
    save = Loop._save

    def save_and_fail(loop):
        save(loop)
        raise InterruptedError

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Loop, "_save", save_and_fail)
        with pytest.raises(InterruptedError):
            train(name, checkpoint_seconds=0, **keys)


@each_model
def test_a_run_resumes_and_repeats_from_its_config(name):
    whole = train(name, eval_every=1)
    interrupted(name, output="cut")
    assert np.array_equal(train(name, output="cut", resume=True).embeddings, whole.embeddings)
    assert np.array_equal(
        train(name, **{**whole.config, "output": "again"}).embeddings, whole.embeddings
    )


@each_model
def test_zero_epochs_from_a_run_give_its_vectors(name):
    old = train(name, eval_every=0)
    keys = {"init_from": old.path, "epoch": 0, "eval_every": 0}
    assert np.array_equal(train(name, **keys).embeddings, old.embeddings)
    assert np.array_equal(train("second", **keys).embeddings, old.embeddings)


def test_frozen_joined_orders_stay_or_are_refused():
    old = train("both")
    assert np.array_equal(train("both", init_from=old.path, freeze=True).embeddings, old.embeddings)
    with pytest.raises(UserError, match="cannot keep"):
        train("both", init_from=train("first").path, freeze=True)


def test_the_first_half_of_both_orders_is_the_first_order():
    first = train("first", embed_size=10).embeddings
    halves = np.hsplit(train("both").embeddings, 2)
    np.testing.assert_allclose(halves[0], first / np.linalg.norm(first, axis=1)[:, None], atol=1e-5)
    np.testing.assert_allclose(np.linalg.norm(halves[1], axis=1), 1, atol=1e-5)


def train_on_ranks():
    for name in ON_RANKS:
        train(name, output=f"fused/{name}", resume=True)
        train(name, output=f"program/{name}", engine="program", eval_every=0)
        train(name, output=f"copies/{name}", sharding="replicated", eval_every=0)


@pytest.mark.older_stack
@pytest.mark.slow
def test_ranks_give_one_ranks_vectors():
    for name in ON_RANKS:
        interrupted(name, output=f"fused/{name}")
    on_ranks(3, train_on_ranks)
    for name in ON_RANKS:
        one = train(name)
        assert_alike(pgl_dist.load_run(f"fused/{name}"), one)
        assert_alike(pgl_dist.load_run(f"program/{name}"), one)
        assert pgl_dist.load_run(f"fused/{name}").metrics == pytest.approx(one.metrics, abs=0.01)
        # Copies see each other's steps late, so they only come close to one rank's vectors.
        copies, start = pgl_dist.load_run(f"copies/{name}"), train(name, epoch=0, eval_every=0)
        apart = [np.linalg.norm(run.embeddings - one.embeddings) for run in (copies, start)]
        assert apart[0] < 0.8 * apart[1], name


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"p": 0.5}, "does not use the key 'p'"),
        ({"model": "node2vec", "order": "first"}, "does not use the key 'order'"),
        ({"model": "line", "metapaths": ["a-b"]}, "does not use the key 'metapaths'"),
        ({"model": "line", "win_size": 3}, "does not use the key 'win_size'"),
        ({"model": "line", "shared_embedding": True}, "does not use the key"),
        ({"model": "line", "embed_size": 33}, "must be even"),
        ({"model": "line", "walk_len": 7}, "must be even"),
        ({"model": "node2vec", "q": 0}, "q=0 is not allowed"),
        ({"propagate": True, "freeze": True, "init_from": "old"}, "moves every row"),
    ],
    ids=str,
)
def test_keys_that_do_not_apply_are_refused(keys, message):
    with pytest.raises(UserError, match=message):
        pgl_dist.train({"dataset": "generated", **keys})


@pytest.mark.parametrize("directed", [False, True])
@pytest.mark.parametrize("recipe", ["node2vec", "line", "fast", "best"])
def test_recipes_stay_finite_on_loops_pairs_hubs_and_lone_nodes(recipe, directed):
    edges = [*np.random.default_rng(0).integers(100, size=(400, 2))]
    edges += [(0, leaf) for leaf in range(100, 200)] + [(node, node) for node in range(200, 220)]
    edges += [(node, node + 1) for node in range(220, 260, 2)]
    keys = {"epoch": 3} if recipe == "fast" else {}
    run = pgl_dist.train(recipe, graph_of(edges, nodes=261, directed=directed), threads=1, **keys)
    assert run.embeddings[:100].any(axis=1).all() and np.abs(run.embeddings).max() < 10
    assert run.result["loss"][-1] < run.result["loss"][0]


@pytest.mark.slow
def test_a_star_of_100000_leaves_trains_in_little_memory():
    Path("star.txt").write_text("".join(f"0 {leaf}\n" for leaf in range(1, 100_001)))
    keys = ("dataset=star.txt", "p=0.25", "q=4", "epoch=1", "output=star")
    finish(start_command("train", "node2vec", *keys))
    assert pgl_dist.load_run("star").result["peak_rss_mb"][0] < 1000


@pytest.mark.slow
def test_metapaths_tell_the_classes_of_acm_papers(real_data):
    folder = real_data / "acm_heco"
    run = pgl_dist.train(
        "metapath2vec",
        relations={"paper-author": str(folder / "pa.txt"), "paper-subject": str(folder / "ps.txt")},
        labels=folder / "labels.npy",
        label_type="paper",
        metapaths=["paper-author-paper-subject-paper"],
    )
    assert run.metrics["micro_f1"] >= 0.81


def test_user_7_and_item_7_are_two_nodes(write):
    ratings = write("ratings.csv", "7,7\n7,8\n9,7\n")
    run = pgl_dist.train("metapath2vec", dataset=ratings, node_types=["user", "item"])
    assert sorted(run.ids) == ["item:7", "item:8", "user:7", "user:9"]
    assert run.config.metapaths == ["item-user-item", "user-item-user"]

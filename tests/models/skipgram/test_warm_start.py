import numpy as np
import pytest

import pgl_dist
from pgl_dist import UserError

SMALL = {"embed_size": 20, "epoch": 3, "eval_every": 0}
EDGES = [(f"n{a}", f"n{b}") for a, b in np.random.default_rng(0).integers(60, size=(300, 2))]
GROWN = [*EDGES[::-1], ("a new", "n1"), ("a new", "n2"), ("b", "a new"), ("far", "away")]


def lines(edges):
    return "".join(f"{a},{b}\n" for a, b in edges)


def by_id(run):
    return dict(zip(run.ids, run.embeddings, strict=True))


@pytest.fixture
def old(write):
    return pgl_dist.train("deepwalk", dataset=write("old.csv", lines(EDGES)), **SMALL)


@pytest.fixture
def grown(write):
    return pgl_dist.load_graph(write("grown.csv", lines(GROWN)))


def test_zero_epochs_give_the_same_model(old):
    keys = {"init_from": old.path, "epoch": 0, "seed": 5}
    again = pgl_dist.train(old.path / "config.yaml", output="again", **keys)
    for block in (old.path / "model").iterdir():
        assert (again.path / "model" / block.name).read_bytes() == block.read_bytes()


@pytest.mark.parametrize("as_text", [False, True])
def test_old_nodes_keep_their_vectors_and_new_ones_start_from_neighbours(old, grown, as_text):
    source = old.export("old.txt") if as_text else old.path
    keys = {**SMALL, "epoch": 0, "num_emb_part": 3}
    before, after = by_id(old), by_id(pgl_dist.train("deepwalk", grown, init_from=source, **keys))
    assert all(np.array_equal(after[node], vector) for node, vector in before.items())
    np.testing.assert_allclose(after["a new"], (before["n1"] + before["n2"]) / 2, rtol=1e-5)
    np.testing.assert_allclose(after["b"], after["a new"], rtol=1e-5)
    assert 0 < np.abs(after["far"]).max() <= 0.5 / 20


@pytest.mark.parametrize("optimizer", ["sgd", "adagrad", "adam"])
@pytest.mark.parametrize("engine", ["fused", "program"])
def test_freeze_moves_only_new_rows(old, grown, engine, optimizer):
    keys = {**SMALL, "init_from": old.path, "engine": engine, "optimizer": optimizer}
    start = by_id(pgl_dist.train("deepwalk", grown, **{**keys, "epoch": 0}))
    end = by_id(pgl_dist.train("deepwalk", grown, freeze=True, **keys))
    assert {node for node in end if np.array_equal(end[node], start[node])} == set(old.ids)


def test_vectors_that_do_not_fit_are_refused(old, grown):
    with pytest.raises(UserError, match="Set embed_size=20"):
        pgl_dist.train("deepwalk", grown, init_from=old.path)
    with pytest.raises(UserError, match="no id of"):
        pgl_dist.train("deepwalk", dataset="generated", init_from=old.path, **SMALL)
    with pytest.raises(UserError, match="needs init_from"):
        pgl_dist.train("deepwalk", grown, freeze=True)

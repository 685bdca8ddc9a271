"""A node that no walk reaches gets zeros, and is counted."""

from pathlib import Path

import numpy as np
import pytest

import pgl_dist
from tests.support.graphs import graph_of
from tests.support.ranks import on_ranks

KEYS = {"embed_size": 16, "epoch": 4, "batch_size": 8, "deterministic": True, "threads": 1}
RING = [(node, (node + step) % 40, 1) for node in range(40) for step in (1, 2)]
JOBS = {
    "fused": {},
    "program": {"engine": "program"},
    "half": {"table_dtype": "float16"},
    "shared": {"shared_embedding": True, "neg_sample_type": "average"},
    "smoothed": {"smooth_rounds": 2},
    "line": {"model": "line"},
}


def graph():
    """Walks reach the sink 40, and never 41. The edge to 42 weighs 0, and 43 has none."""
    return graph_of([*RING, (0, 40, 1), (1, 41, 1e-12), (2, 42, 0)], nodes=44, directed=True)


def zero_rows(run):
    return np.flatnonzero(~run.embeddings.any(axis=1)).tolist()


@pytest.mark.parametrize("name", JOBS)
def test_unreached_nodes_get_zeros_also_after_a_resume(name, caplog):
    run = pgl_dist.train({**KEYS, **JOBS[name]}, graph(), output="run")
    expected = [42, 43] if name == "smoothed" else [41, 42, 43]
    assert zero_rows(run) == expected
    assert f"No walk reached {len(expected)} of the 44 nodes" in caplog.text
    vectors = np.array(run.embeddings)
    Path("run/result.json").unlink()
    resumed = pgl_dist.train({**KEYS, **JOBS[name]}, graph(), output="run", resume=True)
    assert np.array_equal(resumed.embeddings, vectors)


def test_such_a_node_ranks_its_targets_by_their_degrees_alone():
    run = pgl_dist.train({**KEYS, "init_range": 1.0}, graph())
    scores = [score for _, _, score in run.score([(41, 9), (43, 9), (43, 19)])]
    assert scores == pytest.approx([0.75 * np.log(2)] * 3)


@pytest.mark.parametrize("name", ["fused", "shared", "smoothed"])
def test_a_lone_node_keeps_its_old_vector_and_zeros_are_not_one(name):
    keys = {**KEYS, **JOBS[name]}
    old = pgl_dist.train(keys, graph_of([*RING, (0, 43, 1)], nodes=44))
    new = pgl_dist.train(keys, graph(), init_from=old.path, seed=1)
    assert old.vector(43).any() and np.array_equal(new.vector(43), old.vector(43))
    assert new.vector(40).any() and not new.vector(42).any()


DEALT = ("fused", "program", "half")


def train_on_ranks():
    for sharding in ("columns", "replicated"):
        for name in ("fused", "smoothed"):
            keys = {**KEYS, **JOBS[name], "sharding": sharding}
            pgl_dist.train(keys, graph(), output=f"{sharding}-{name}")
    for name in DEALT:
        keys = {**KEYS, **JOBS[name], "sharding": "rows", "deterministic": False, "epoch": 20}
        pgl_dist.train(keys, graph(), output=f"rows-{name}")


@pytest.mark.slow
def test_ranks_agree_on_them():
    on_ranks(2, train_on_ranks)
    for sharding in ("columns", "replicated"):
        assert zero_rows(pgl_dist.load_run(f"{sharding}-fused")) == [41, 42, 43]
        assert zero_rows(pgl_dist.load_run(f"{sharding}-smoothed")) == [42, 43]
    for name in DEALT:
        assert zero_rows(pgl_dist.load_run(f"rows-{name}")) == [41, 42, 43]

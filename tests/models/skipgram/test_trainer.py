import numpy as np
import pytest

import pgl_dist
from pgl_dist import UserError
from tests.support.graphs import graph_of

SMALL = {"dataset": "generated:nodes=400", "epoch": 4, "embed_size": 32, "eval_every": 0}


def assert_stable(run):
    assert np.isfinite(run.embeddings).all()
    assert np.abs(run.embeddings).max() < 10
    assert run.result["loss"][-1] < run.result["loss"][0]


@pytest.mark.parametrize(
    "keys",
    [
        {"neg_sample_type": "average"},
        {"neg_sample_type": "inbatch"},
        {"optimizer": "adagrad", "learning_rate": 0.1},
        {"optimizer": "adam", "learning_rate": 0.01},
        {"shared_embedding": True},
        {"engine": "program"},
        {"engine": "program", "stock_operators": True},
        {"walk_len": 120, "neg_num": 20},
    ],
    ids=str,
)
def test_communities_are_learnt(keys):
    run = pgl_dist.train("deepwalk", **{**SMALL, "epoch": 8, "eval_every": None, **keys})
    assert run.metrics["micro_f1"] > 0.9


@pytest.mark.parametrize(
    "keys", [{}, {"optimizer": "adam"}, {"shared_embedding": True, "init_range": 0.1}], ids=str
)
@pytest.mark.slow
def test_deterministic_bytes_do_not_depend_on_threads(keys):
    def vectors(threads, seed=0):
        own = {"threads": threads, "sample_workers": threads, "seed": seed, "log_every": threads}
        return pgl_dist.train("deepwalk", deterministic=True, **SMALL, **keys, **own).embeddings

    assert vectors(1).tobytes() == vectors(2).tobytes() == vectors(5).tobytes()
    assert vectors(1).tobytes() != vectors(1, seed=1).tobytes()


@pytest.mark.parametrize(
    "keys",
    [{}, {"engine": "program", "batch_size": 512}, {"deterministic": True, "batch_size": 4096}],
    ids=str,
)
@pytest.mark.slow
def test_loops_pairs_and_hubs_stay_finite(keys):
    random = np.random.default_rng(0)
    edges = [*random.integers(300, size=(1500, 2)), *((0, leaf) for leaf in range(300, 500))]
    edges += [(node, node) for node in range(500, 550)]
    edges += [(node, node + 1) for node in range(550, 750, 2)]
    assert_stable(pgl_dist.train("deepwalk", graph_of(edges, nodes=751), epoch=8, **keys))


@pytest.mark.parametrize("directed", [False, True])
@pytest.mark.parametrize("recipe", ["deepwalk", "deepwalk_distributed"])
@pytest.mark.slow
def test_the_defaults_suit_a_real_graph(real_data, recipe, directed):
    dataset = real_data / "email_eu_core" / "email-Eu-core.txt"
    assert_stable(pgl_dist.train(recipe, dataset=dataset, directed=directed, epoch=5))


@pytest.mark.parametrize("engine", ["fused", "program"])
def test_a_diverging_run_names_the_key(engine):
    with pytest.raises(UserError, match="Lower learning_rate"):
        pgl_dist.train("deepwalk", engine=engine, learning_rate=1e6, **SMALL)

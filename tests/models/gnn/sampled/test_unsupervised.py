from dataclasses import replace

import numpy as np
import pytest

import pgl_dist
from pgl_dist._native.neighbors import pair_loss
from pgl_dist.devices.paddle_import import import_paddle
from pgl_dist.errors import UserError
from pgl_dist.models.gnn.tasks.link import paddle_pair_loss
from pgl_dist.sampling.edge_batches import Pairs
from tests.support.graphs import arcs_of, graph_of
from tests.support.sampled import SMALL, trainer_of, uneven_graph


@pytest.mark.parametrize("directed", [False, True])
def test_no_batch_edge_is_in_its_own_neighbourhoods(directed):
    random = np.random.default_rng(0)
    edges = [*random.integers(12, size=(40, 2)).tolist(), [3, 3], [1, 2], [1, 2], [2, 1]]
    graph = graph_of(random.permutation(edges), directed=directed)
    graph = replace(graph, features=np.ones((12, 2), np.float32))
    arcs = {(int(a), int(b)) for a, b in arcs_of(graph)}
    trainer = trainer_of("sage_unsupervised", graph, batch_size=7, fan_out=[-1, -1])
    seen = []
    for loaded in trainer.feed.stream(range(trainer.steps_per_epoch)):
        pairs = loaded.batch.pairs
        ends = list(zip(pairs.rows[pairs.sources], pairs.rows[pairs.others[:, 0]], strict=True))
        seen += ends
        allowed = arcs - {*ends, *((b, a) for a, b in ends)}
        for block in loaded.batch.blocks:
            targets = np.repeat(block.destination_rows, np.diff(block.offsets))
            found = set(zip(block.rows[block.sources], targets, strict=True))
            assert found == {(a, b) for a, b in allowed if b in block.destination_rows}
    assert sorted(seen) == sorted(arcs)


@pytest.mark.older_stack
@pytest.mark.parametrize("width", [3, 37])
def test_both_pair_losses_equal_numpy(width):
    random = np.random.default_rng(width)
    vectors = random.standard_normal((9, width), np.float32)
    ends = random.integers(9, size=(30, 4), dtype=np.int32)
    pairs = Pairs(np.arange(9), ends[:, 0].copy(), ends[:, 1:].copy())

    def margins(x):
        return np.einsum("id,ikd->ik", x[pairs.sources], x[pairs.others]) * [1, -1, -1]

    def twin(x):
        return np.logaddexp(0, -margins(x)).sum()

    nudges = 1e-5 * np.eye(vectors.size).reshape(-1, *vectors.shape)
    slopes = np.reshape([(twin(vectors + n) - twin(vectors - n)) / 2e-5 for n in nudges], (9, -1))
    tensor = import_paddle().to_tensor(vectors, stop_gradient=False)
    loss, hits = paddle_pair_loss(tensor, pairs)
    loss.backward()
    native = pair_loss(vectors, pairs.sources, pairs.others, 1.0)
    for found in (native, (float(loss), hits, tensor.grad.numpy())):
        assert found[:2] == pytest.approx((twin(vectors), (margins(vectors) > 0).sum()), rel=1e-5)
        np.testing.assert_allclose(found[2], slopes, atol=1e-4)
    with pytest.raises(IndexError):
        pair_loss(vectors[:5], pairs.sources, pairs.others, 1.0)


def test_edges_alone_teach_the_model():
    graph = pgl_dist.generate_graph(nodes=400, features=8, classes=4)
    keys = {**SMALL, "batch_size": 500, "neg_num": 3, "neg_share": True, "learning_rate": 0.01}
    run = pgl_dist.train("sage_unsupervised", replace(graph, labels=None, split=None), **keys)
    assert run.metrics == {}
    assert run.embeddings.shape == (400, 8)
    assert run.result["loss"][1] < run.result["loss"][0]
    scored = pgl_dist.train("sage_unsupervised", graph, **keys)
    assert scored.result["loss"] == run.result["loss"]
    assert scored.metrics["test"] > 0.9
    assert scored.fitted.trained_on_labels and not run.fitted.trained_on_labels
    assert "linear probe" in scored.result["protocol"]["nodes"]


@pytest.mark.parametrize("keys", [{"task": "regression"}, {"metric": "auc"}])
def test_keys_about_labels_are_refused_without_labels(keys):
    graph = replace(uneven_graph(), labels=None, split=None)
    with pytest.raises(UserError, match=f"{next(iter(keys))} would have no effect"):
        pgl_dist.train("sage_unsupervised", graph, epoch=0, **keys)

import numpy as np
import pytest

import pgl_dist

SRC, DSTS = np.array([[0], [1]]), np.array([[2, 3, 4], [5, 0, 6]])


@pytest.mark.older_stack
def test_pgls_own_call_keeps_column_blocks_and_weighs_negatives_as_pgl_does():
    model = pgl_dist.SkipGramModel(7, 12, 2, 4, shared_embedding=False)
    assert [p.shape for p in model.parameters()] == [[7, 3]] * 8
    random = np.random.default_rng(0)
    for block in model.parameters():
        block.set_value(random.normal(size=(7, 3)).astype(np.float32))
    nodes, contexts = model.node_embedding.weight.numpy(), model.v_node_embedding.weight.numpy()
    logits = (nodes[SRC] * contexts[DSTS]).sum(axis=2)
    expected = np.logaddexp(0, -logits[:, 0]).mean() + np.logaddexp(0, logits[:, 1:]).mean()
    loss = model(SRC, DSTS)
    assert float(loss) == pytest.approx(expected, rel=1e-5)
    loss.backward()
    assert all(block.grad.numpy().any() for block in model.parameters())


def test_calls_by_keyword_weigh_each_negative_as_a_pair():
    model = pgl_dist.SkipGramModel(7, 12, sparse=True)
    assert float(model(SRC, DSTS)) == pytest.approx(3 * np.log(2))
    model = pgl_dist.SkipGramModel(7, shared_embedding=True, neg_weight=0.5)
    assert [p.shape for p in model.parameters()] == [[7, 128]]


@pytest.mark.parametrize("keys", [{"sparse_embedding": True}, {"num_emb_part": 9}, {"neg_num": 0}])
def test_what_cannot_be_done_is_refused(keys):
    with pytest.raises(pgl_dist.UserError, match=next(iter(keys))):
        pgl_dist.SkipGramModel(7, 8, **keys)

"""The pieces that users build their own loops from."""

import numpy as np
import pytest

import pgl_dist
from pgl_dist import BatchRandWalk, ShardedDataset, UserError
from pgl_dist.devices.paddle_import import import_paddle
from pgl_dist.sampling.tiles import window_weights
from tests.support.graphs import assert_drawn_from, graph_of


@pytest.mark.parametrize(("count", "ranks", "batch"), [(4097, 4, 4096), (3, 2, 2), (1, 3, 5)])
def test_each_node_comes_once_and_ranks_take_equal_steps(count, ranks, batch):
    shards = [ShardedDataset(range(count), rank=rank, world_size=ranks) for rank in range(ranks)]
    parts = [list(shard.batches(batch)) for shard in shards]
    assert {len(part) for part in parts} == {-(-count // batch)}
    assert sorted(np.concatenate([b for part in parts for b in part])) == list(range(count))
    assert sorted(node for shard in shards for node in shard) == list(range(count))


def test_each_epoch_has_its_own_order():
    dataset = ShardedDataset(range(50))
    first = list(dataset)
    dataset.set_epoch(1)
    assert first != list(dataset)


def test_pairs_are_drawn_as_the_tile_weighs_them():
    path = graph_of([(i, i + 1) for i in range(4)], directed=True)
    src, dsts = BatchRandWalk(path, 6, 3, 2, "average")(np.zeros(3000, int))
    assert (src.shape, dsts.shape) == ((len(src), 1), (len(src), 3))
    assert_drawn_from(src[:, 0] * 5 + dsts[:, 0], window_weights(5, 3).ravel())
    assert_drawn_from(dsts[:, 1:], np.ones(5))


def test_no_pair_joins_two_pieces():
    graph = graph_of([(1, 2), (2, 3), (0, 4)], directed=True)
    src, dsts = BatchRandWalk(graph, 5, 5, 1, "inbatch")(graph.nodes)
    assert np.array_equal(np.isin(src[:, 0], [0, 4]), np.isin(dsts[:, 0], [0, 4]))
    with pytest.raises(UserError, match="rows"):
        BatchRandWalk(graph, 5, 5, 1, "average")([9])


@pytest.mark.older_stack
def test_a_loop_of_the_pieces_learns():
    paddle = import_paddle()
    paddle.seed(0)
    model = pgl_dist.SkipGramModel(200, 16)
    graph = pgl_dist.generate_graph(nodes=200)
    walk = BatchRandWalk(graph, 6, 2, 3, "outdegree")
    optimizer = paddle.optimizer.Adam(0.05, parameters=model.parameters())
    losses = []
    for nodes in ShardedDataset(np.tile(graph.nodes, 3)).batches(20):
        loss = model(*walk(nodes))
        loss.backward()
        optimizer.step()
        optimizer.clear_grad()
        losses.append(float(loss))
    assert losses[0] == pytest.approx(4 * np.log(2), rel=1e-4)
    assert losses[-1] < 0.9 * losses[0]
    assert float(model(*walk([]))) == 0

import os
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from itertools import combinations
from types import SimpleNamespace

import numpy as np
import pytest

from pgl_dist.devices.paddle_import import import_paddle
from pgl_dist.distributed import exchange
from pgl_dist.distributed.exchange import all_to_all, all_to_all_tensor, partner
from pgl_dist.distributed.group import Group
from pgl_dist.distributed.host_link import SWITCH
from pgl_dist.distributed.join import join_group
from tests.support.ranks import on_ranks


def messages(counts, senders, receivers, dtype="float32"):
    """Each value says who sent it, to whom, and in which place."""
    runs = [s * 1000 + r * 100 + np.arange(counts[s, r] * 3) for s in senders for r in receivers]
    return np.concatenate(runs).reshape(-1, 3).astype(dtype)


def check_exchanges(device="cpu", shared_memory="0"):
    os.environ[SWITCH] = shared_memory
    exchange._SCATTER_BYTES = 40  # so that messages go in several pieces
    with join_group(device) as group, ThreadPoolExecutor(1) as thread:
        paddle, rank, ranks = import_paddle(), group.rank, range(group.size)
        uneven = np.random.default_rng(0).integers(0, 9, (group.size, group.size))
        for counts in (uneven, np.triu(uneven, 1), 0 * uneven):
            for dtype in ("float32", "int16", "int64"):
                sent = messages(counts, [rank], ranks, dtype)
                got = thread.submit(all_to_all, group, sent, counts[rank]).result()
                assert got.dtype == dtype and np.array_equal(got, messages(counts, ranks, [rank]))

            sent = messages(counts, [rank], ranks)
            y = all_to_all_tensor(group, paddle.to_tensor(sent), counts[rank], counts[:, rank])
            assert np.array_equal(y.numpy(), messages(counts, ranks, [rank]))

        before, even = group.bytes_sent, np.full(group.size, 10)
        all_to_all(group, np.zeros(10 * group.size, np.float32), even, even)
        assert 40 <= (group.bytes_sent - before) / (group.size - 1) <= 48


@pytest.mark.slow
@pytest.mark.older_stack
@pytest.mark.parametrize(("ranks", "shared_memory"), [(3, "0"), (4, "0"), (3, "1")])
def test_rows_reach_their_ranks(ranks, shared_memory):
    on_ranks(ranks, check_exchanges, "cpu", shared_memory)


@pytest.mark.parametrize("size", [2, 4, 6, 16])
def test_each_pair_meets_once(size):
    turns = [[partner(rank, turn, size) for rank in range(size)] for turn in range(size - 1)]
    assert all(peers[peers[rank]] == rank for peers in turns for rank in range(size))
    met = sorted((a, b) for peers in turns for a, b in enumerate(peers) if a < b)
    assert met == list(combinations(range(size), 2))


def test_one_rank_keeps_its_rows_and_checks_its_counts():
    rows = np.arange(6).reshape(3, 2)
    assert np.array_equal(all_to_all(Group("cpu"), rows, np.array([3])), rows)
    with pytest.raises(ValueError, match="do not share 3 rows"):
        all_to_all(Group("cpu"), rows, np.array([2]))


@pytest.mark.older_stack
@pytest.mark.parametrize("rank", [0, 1, 2])
@pytest.mark.parametrize("least", [0, 1])
def test_the_nccl_route_against_a_stand_in(monkeypatch, rank, least):
    paddle, counts = import_paddle(), np.array([[0, 2, 1], [0, 3, 4], [0, 0, 0]]) + least

    def alltoall_single(in_tensor, out_tensor, in_split_sizes, out_split_sizes):
        assert min(in_split_sizes + out_split_sizes) > 0, "Paddle 2.6 raises on an empty share"
        assert in_tensor.shape[0] == sum(in_split_sizes)
        sent = np.split(in_tensor.numpy(), np.cumsum(in_split_sizes)[:-1])
        for peer in np.flatnonzero(counts[rank]):
            assert np.array_equal(sent[peer], messages(counts, [rank], [peer]))
        assert in_split_sizes == counts[rank].clip(min=1).tolist()
        got = [messages(counts.clip(min=1), [peer], [rank]) for peer in range(3)]
        assert list(map(len, got)) == out_split_sizes
        paddle.assign(np.concatenate(got), out_tensor)

    monkeypatch.setattr(paddle.distributed, "alltoall_single", alltoall_single)
    group = SimpleNamespace(rank=rank, size=3, device="gpu", communicating=nullcontext)
    x = paddle.to_tensor(messages(counts, [rank], range(3)))
    y = all_to_all_tensor(group, x, counts[rank], counts[:, rank])
    assert np.array_equal(y.numpy(), messages(counts, range(3), [rank]))

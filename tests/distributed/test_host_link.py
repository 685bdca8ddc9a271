import mmap
import os
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from pgl_dist._native.host import Collectives
from pgl_dist.distributed.host_link import SWITCH
from pgl_dist.distributed.join import join_group
from pgl_dist.errors import LostRank
from tests.support.ranks import on_ranks


def in_threads(size, work, is_alive=lambda rank: True, present=None):
    memory = np.frombuffer(mmap.mmap(-1, Collectives.bytes_needed(size)), np.uint8)
    ranks = range(size if present is None else present)
    with ThreadPoolExecutor(size) as pool:
        return list(pool.map(lambda r: work(Collectives(memory, r, size, is_alive), r), ranks))


@pytest.mark.parametrize("size", [1, 2, 3, 5])
@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int32, np.int64])
def test_sums_and_gathers_equal_numpys(size, dtype):
    lengths = [1, 2, 0, 32768, 100_003, 7]
    terms = [np.random.default_rng(n).normal(0, 99, (size, n)).astype(dtype) for n in lengths]

    def work(link, rank):
        for parts in terms:
            own = parts[rank].copy()
            assert link.all_gather(own.view(np.uint8)).tobytes() == parts.tobytes()
            link.barrier()
            link.all_reduce(own)
            assert np.array_equal(own, sum(parts))

    in_threads(size, work)


@pytest.mark.parametrize("size", [2, 3])
def test_long_and_uneven_messages_reach_their_ranks(size):
    random, longest = np.random.default_rng(0), Collectives.bytes_needed(size) + 1
    lengths = np.resize([0, longest, 5, 0, 0, longest // 3, 1], (size, size)) * (1 - np.eye(size))
    sent = [[np.frombuffer(random.bytes(int(n)), np.uint8) for n in own] for own in lengths]

    def work(collectives, rank):
        received = [np.zeros(int(n), np.uint8) for n in lengths[:, rank]]
        collectives.all_to_all(sent[rank], received)
        return received

    for rank, received in enumerate(in_threads(size, work)):
        assert all(np.array_equal(got, own[rank]) for got, own in zip(received, sent, strict=True))


def test_a_late_peer_is_awaited_and_a_dead_one_is_named():
    asked = []

    def work(link, rank):
        while rank and not asked:
            time.sleep(0.01)
        link.barrier()

    in_threads(2, work, lambda rank: asked.append(rank) or True)
    assert set(asked) == {1}
    with pytest.raises(RuntimeError, match="rank 2 has left"):
        in_threads(3, lambda link, _: link.barrier(), lambda rank: rank != 2, present=2)


def test_unequal_calls_are_refused():
    with pytest.raises(ValueError, match="another call"):
        in_threads(2, lambda link, rank: link.all_reduce(np.zeros(3 + rank)))


def test_malformed_arguments_are_refused():
    memory = np.frombuffer(mmap.mmap(-1, Collectives.bytes_needed(1) + 1), np.uint8)
    for part, rank in [(memory, 0), (memory[1:], 0), (memory[:-1], 1), (memory[:-1], -1)]:
        with pytest.raises(ValueError, match=r"memory|rank"):
            Collectives(part, rank, 1, bool)
    for values in (np.zeros(4, np.float16), np.zeros(4)[::2]):
        with pytest.raises(TypeError):
            Collectives(memory[:-1], 0, 1, bool).all_reduce(values)


def use_each_link():
    for switch in "10":
        os.environ[SWITCH] = switch
        with join_group("cpu") as group:
            assert bool(group.link) == ("shared memory" in group.describe()) == (switch == "1")
            own = np.arange(6, dtype=np.int32).reshape(3, 2) * (group.rank + 1)
            assert group.all_gather(own.T)[:, 1].tolist() == [[1, 3, 5], [2, 6, 10]]
            group.wait()
            group.all_reduce(own)
            assert own.ravel().tolist() == [0, 3, 6, 9, 12, 15]
            assert group.bytes_sent == 48
            for length in [3, 2000] if group.link else []:
                both = group.link.floats(2, length)
                both[group.rank] += group.rank + 1
                group.wait()
                assert both.sum(axis=1).tolist() == [length, 2 * length]

    os.environ[SWITCH] = "1"
    with pytest.raises((KeyError, LostRank), match="the cause"), join_group("cpu") as group:
        if group.rank == 1:
            raise KeyError("the cause")
        group.all_reduce(np.zeros(1))


@pytest.mark.slow
@pytest.mark.older_stack
def test_ranks_get_the_same_from_shared_memory_and_gloo():
    on_ranks(2, use_each_link)

import errno
import os
from concurrent.futures import ThreadPoolExecutor
from threading import Barrier
from unittest.mock import Mock

import numpy as np
import pytest

from pgl_dist.devices.host import Placement
from pgl_dist.distributed.group import Group
from pgl_dist.graph import ids
from pgl_dist.graph.arrow import from_numbers, from_texts
from pgl_dist.runs import joint_files
from pgl_dist.runs.joint_files import write_ids, write_shares
from pgl_dist.storage import chunks
from pgl_dist.storage.checksums import checksum_of

RANKS = 4


def on_threads(function, ranks_a_host):
    said, barrier = [None] * RANKS, Barrier(RANKS, timeout=30)

    class ThreadGroup(Group):
        def gather_json(self, value=None):
            said[self.rank] = value
            barrier.wait()
            heard = list(said)
            barrier.wait()
            return heard

    places = (Placement(rank, RANKS, rank % ranks_a_host, ranks_a_host) for rank in range(RANKS))
    with ThreadPoolExecutor(RANKS) as pool:
        return list(pool.map(function, (ThreadGroup("gpu", place) for place in places)))


@pytest.mark.parametrize("ranks_a_host", [RANKS, 2])
@pytest.mark.parametrize("count", [1, 30, 203])
@pytest.mark.parametrize("as_text", [False, True])
def test_ranks_write_the_ids_in_order(tmp_path, monkeypatch, ranks_a_host, count, as_text):
    monkeypatch.setattr(chunks, "CHUNK_BYTES", 320)
    monkeypatch.setattr(ids, "_CHUNK", 32)
    numbers = np.arange(count) ** 3 - 8
    texts = [f"{'é' * as_text}{number}" for number in numbers]
    node_ids = ids.NodeIds(from_texts(texts) if as_text else from_numbers(numbers))
    path = tmp_path / "nodes.txt"
    checksums = on_threads(lambda group: write_ids(path, node_ids, group), ranks_a_host)
    assert path.read_text(encoding="utf-8") == "".join(f"{text}\n" for text in texts)
    assert checksums == [checksum_of(path)] * RANKS


@pytest.mark.parametrize("direct", ["allowed", "not opened", "not written"])
def test_ranks_write_shares_that_begin_anywhere_in_a_block(tmp_path, monkeypatch, direct):
    monkeypatch.setattr(joint_files, "PIECE_BYTES", 1 << 17)
    if direct == "not written":
        monkeypatch.setattr(os, "pwrite", Mock(side_effect=OSError(errno.EINVAL, "refused")))
    if direct == "not opened":
        monkeypatch.setattr(joint_files, "reserve", lambda path, size: False)
    vectors = np.random.default_rng(0).random((30_000, 7), np.float32)
    firsts = [0, 3, 3, 2336, 17_000, 17_001, 23_000]
    shares = list(zip(firsts, np.split(vectors, firsts[1:]), strict=True))
    path = tmp_path / "embeddings.npy"

    def write(group):
        return write_shares(path, vectors.shape, shares[group.rank :: RANKS], group)

    assert on_threads(write, RANKS) == [checksum_of(path)] * RANKS
    assert np.array_equal(np.load(path), vectors)

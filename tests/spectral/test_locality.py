import errno
import os

import numpy as np
import pytest

import pgl_dist
from pgl_dist.spectral import host_product, locality
from pgl_dist.spectral.means import neighbor_means
from pgl_dist.storage import spool
from tests.support.graphs import graph_of

NODES, SIZE = 4000, 100


@pytest.fixture(autouse=True)
def _small_graphs_count_as_large(monkeypatch):
    monkeypatch.setattr(locality, "FEWEST_NODES", NODES)
    monkeypatch.setattr(locality, "CLUSTER_NODES", SIZE // 4)
    monkeypatch.setattr(spool, "MOST_HELD_BYTES", 1000)


def planted(shuffled=True, weighted=False):
    """A graph of communities, and the community of each node."""
    random = np.random.default_rng(0)
    ids = random.permutation(NODES) if shuffled else np.arange(NODES)
    sources = random.integers(NODES, size=10 * NODES)
    targets = sources // SIZE * SIZE + random.integers(SIZE, size=len(sources))
    columns = [ids[sources], ids[targets], random.integers(1, 9, len(sources))]
    return graph_of(np.transpose(columns[: 2 + weighted])), np.argsort(ids) // SIZE


def order_for(graph, rows):
    return locality.renumbering(neighbor_means(graph, 1), rows.__getitem__, 2)


def test_communities_come_together_unless_they_are_so_or_the_rows_do_not_tell():
    random = np.random.default_rng(1)
    centres, noise = (random.standard_normal((n, 32), np.float32) for n in (NODES // SIZE, NODES))
    graph, community = planted()
    order = order_for(graph, centres[community] + noise / 20)
    assert (np.diff(community[order.old_rows]) != 0).mean() < 0.05
    assert order.new_rows[order.old_rows].tolist() == list(range(NODES))
    assert order_for(graph, noise) is None and order_for(graph, 0 * noise) is None
    graph, community = planted(shuffled=False)
    assert order_for(graph, centres[community] + noise / 20) is None


@pytest.mark.parametrize(("dtype", "weighted"), [("float32", True), ("float16", False)])
@pytest.mark.slow
def test_renumbering_changes_no_bit_of_the_vectors(dtype, weighted, monkeypatch, caplog):
    keys = {"table_dtype": dtype, "embed_size": 72, "deterministic": True, "smooth_hops": 3}
    graph, orders = planted(weighted=weighted)[0], []

    def vectors():
        return pgl_dist.train("fast", graph, **keys).embeddings.tobytes()

    def full(*_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    def watched(*given):
        return orders.append(locality.renumbering(*given)) or orders[-1]

    monkeypatch.setattr(host_product, "renumbering", watched)
    renumbered = vectors()
    assert orders[0] and "slower" not in caplog.text
    monkeypatch.setattr(os, "posix_fallocate", full)
    assert vectors() == renumbered and "the graph cannot be copied: No space" in caplog.text

import os
from dataclasses import replace

import numpy as np
import pytest

from pgl_dist import JobError, UserError, generate_graph
from pgl_dist._native.partition import assign_greedily, reach
from pgl_dist.config.partition import PartitionKeys
from pgl_dist.graph.node_data import Split
from pgl_dist.partition import metis
from pgl_dist.partition.greedy import assign_training_nodes, closure
from pgl_dist.partition.part import cut_parts, whole_part
from pgl_dist.partition.plan import Plan, assign_owners
from tests.support.graphs import graph_of

METHODS = ["metis", "random", "greedy"]


def owners_of(graph, parts, method="metis", objective=None, seed=0, **more):
    keys = PartitionKeys(partition_method=method, partition_objective=objective, **more)
    return assign_owners(graph, Plan.of(keys, parts, 2, seed))


def reachable(graph, hops):
    """[v, u] is whether u has a path of at most `hops` arcs to v."""
    step = np.eye(graph.num_nodes, dtype=int)
    step[graph.neighbors, np.repeat(graph.nodes, graph.outdegree())] = 1
    return np.linalg.matrix_power(step, hops) > 0


@pytest.mark.parametrize("hops", [0, 1, 2, 3])
@pytest.mark.parametrize("directed", [False, True])
def test_greedy_equals_its_twin(hops, directed):
    graph = generate_graph(nodes=90, edges=80, directed=directed)  # some nodes are isolated
    train, parts, near = graph.split.train, 4, reachable(graph, hops)
    trained, stored = np.zeros((2, parts, graph.num_nodes), bool)
    expected = []
    for node in train:
        counts = trained.sum(1)
        scores = (1 + (trained & near[node]).sum(1)) * (len(train) / parts - counts)
        best = np.lexsort((counts, -scores / (stored.sum(1) + 1)))[0]
        trained[best, node] = True
        stored[best] |= near[node]
        expected.append(best)
    assert assign_training_nodes(graph, train, parts, hops).tolist() == expected
    for part in range(parts):
        found = closure(graph, np.flatnonzero(trained[part]), hops)
        assert np.array_equal(found, np.flatnonzero(stored[part]))


def test_greedy_keeps_communities_together_beside_a_hub_of_200000_nodes():
    """Searching through the hub in full would take 4e10 steps."""
    nodes = np.arange(1, 200_001)
    ring = (nodes - 1) // 50 * 50 + nodes % 50 + 1  # rings of 50 nodes
    graph = graph_of(np.r_[np.c_[nodes, 0 * nodes], np.c_[nodes, ring]])
    owners = assign_training_nodes(graph, graph.nodes, 4, 2)
    assert np.ptp(np.bincount(owners)) <= 4
    assert (owners[nodes] == owners[ring]).mean() > 0.5  # chance is 0.25


def test_greedy_stops_where_its_progress_is_interrupted():
    def interrupt(count):
        assert count < graph.num_nodes
        raise KeyboardInterrupt

    graph = generate_graph(nodes=5000)
    with pytest.raises(KeyboardInterrupt):
        assign_greedily(graph.offsets, graph.neighbors, graph.nodes, 2, 2, interrupt)


def test_metis_gives_the_same_parts_in_a_child_process_and_its_death_is_a_message(monkeypatch):
    graph = generate_graph(nodes=500)
    here = owners_of(graph, 3)
    monkeypatch.setattr(metis, "_QUICK_ARCS", 0)
    assert np.array_equal(owners_of(graph, 3), here)
    monkeypatch.setattr(metis, "_cut", lambda *_: os._exit(9))
    with pytest.raises(JobError, match="METIS ended with code 9"):
        owners_of(graph, 3)


def test_the_kernels_check_their_arrays():
    graph = graph_of([(0, 1), (1, 2)])
    csr = graph.offsets, graph.neighbors
    for rows, parts, hops in [([3], 2, 1), ([-1], 2, 1), ([0, 0], 2, 1), ([0], 0, 1), ([0], 2, -1)]:
        with pytest.raises((ValueError, IndexError)):
            assign_greedily(*csr, np.int32(rows), parts, hops, print)
    with pytest.raises(IndexError):
        reach(graph.offsets, graph.neighbors + 2, np.int32([0]), 1)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("parts", [1, 3, 64, 297])
def test_every_part_gets_nodes_and_a_fair_share_of_training(method, parts, capfd):
    graph = generate_graph(nodes=297)
    owners = owners_of(graph, parts, method)
    sizes, train = np.bincount(owners), np.bincount(owners[graph.split.train])
    assert len(sizes) == parts and 1 <= sizes.min() <= sizes.max() <= np.ceil(1.03 * 297 / parts)
    assert train.max() <= np.ceil(1.03 * len(graph.split.train) / parts)
    assert not capfd.readouterr().out


@pytest.mark.parametrize("parts", [0, 298])
def test_more_parts_than_nodes_are_refused(parts):
    with pytest.raises(UserError, match="297 nodes cannot be cut"):
        owners_of(generate_graph(nodes=297), parts)


def test_metis_balances_training_nodes_that_lie_in_one_community():
    graph = generate_graph(nodes=2000, classes=4, mixing=0.02)
    train = np.flatnonzero(graph.labels.values == 0)
    graph = replace(graph, split=Split(train, train[:0], train[:0]))
    owners = owners_of(graph, 4)
    assert np.bincount(owners[train]).max() <= 129 and np.bincount(owners).max() <= 515


def rings(*shapes):
    """Rings of (nodes, how many of the next nodes each is linked to), each tied to the next."""
    edges, first = [], 0
    for nodes, reach_ in shapes:
        steps = range(1, reach_ + 1)
        edges += [(first + a, first + (a + step) % nodes) for a in range(nodes) for step in steps]
        edges += [(first - 1, first)] if first else []
        first += nodes
    return graph_of(edges)


def test_where_the_training_nodes_lie_does_not_mislead_metis():
    graph = rings((200, 3), (200, 3))
    train = np.r_[0:100, 300:400]
    owners = owners_of(replace(graph, split=Split(train, train[:0], train[:0])), 2)
    assert (owners[:200] == owners[0]).all() and (owners[200:] != owners[0]).all()


def test_edges_are_balanced_on_request():
    graph = rings((200, 12), (200, 2), (200, 2), (200, 2))
    shares = {}
    for balance in ("nodes", "edges"):
        owners = owners_of(graph, 2, partition_balance=balance)
        assert np.bincount(owners).max() <= 412
        shares[balance] = np.bincount(owners[graph.neighbors]).max() / len(graph.neighbors)
    assert shares["edges"] < 0.62 and shares["nodes"] > 0.75


def test_each_objective_wins_on_its_own_measure():
    graph = generate_graph(nodes=3000, edges=9000, classes=6)

    def measures(*how):
        """Over several seeds, since METIS is a heuristic."""
        cuts = [
            cut_parts(whole_part(graph), owners_of(graph, 4, *how, seed=seed), 4)
            for seed in range(8)
        ]
        parts = [part for cut in cuts for part in cut]
        return sum((p.neighbors >= p.size).sum() for p in parts), sum(len(p.halo) for p in parts)

    by_cut, by_volume = measures("metis", "cut"), measures("metis", "volume")
    assert by_cut[0] < by_volume[0] < measures("random")[0] / 2
    assert by_volume[1] < by_cut[1]


def test_two_cliques_have_no_boundary():
    pairs = [(2 * a + side, 2 * b + side) for side in (0, 1) for a in range(5) for b in range(a)]
    graph = graph_of(pairs)
    assert [len(part.halo) for part in cut_parts(whole_part(graph), owners_of(graph, 2), 2)] == [
        0,
        0,
    ]


@pytest.mark.parametrize("method", ["metis", "random"])
def test_the_seed_decides(method):
    graph = generate_graph(nodes=500, directed=True)
    first, again, other = (owners_of(graph, 3, method, seed=seed) for seed in (1, 1, 2))
    assert np.array_equal(first, again) and not np.array_equal(first, other)

import itertools
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pgl_dist import JobError, generate_graph
from pgl_dist._native.neighbors import drop_pairs, number_rows, shuffled
from pgl_dist.distributed.even_split import even_slice
from pgl_dist.sampling.blocks import whole_graph_block
from pgl_dist.sampling.edge_batches import DegreeSampler
from pgl_dist.sampling.neighbors import ALL, NeighborSampler
from pgl_dist.sampling.remote import SamplerProcesses
from pgl_dist.sampling.steps import StepPlan
from tests.support.graphs import assert_drawn_from, graph_of

EDGES = st.lists(
    st.tuples(st.integers(0, 11), st.integers(0, 11)), min_size=1, max_size=60, unique=True
)


def rows_of(*values):
    return np.array(values, np.int32)


def sampler_of(graph, threads=1):
    whole = whole_graph_block(graph)
    return NeighborSampler(whole.offsets, whole.sources, whole.weights, threads)


def lists_of(hop):
    return [part.tolist() for part in np.split(hop.sources, hop.offsets[1:-1])]


def arcs_in(hop):
    targets = np.repeat(hop.rows, np.diff(hop.offsets))
    return list(zip(hop.sources.tolist(), targets.tolist(), hop.weights.tolist(), strict=True))


@given(EDGES, st.sampled_from([ALL, 1, 2, 5]), st.integers(0, 2**64 - 1))
def test_a_hop_holds_distinct_arcs_into_its_rows(edges, fan_out, key):
    arcs = {(a, b, 1 + a + 20 * b) for a, b in edges}
    graph = graph_of(sorted(arcs), nodes=12, directed=True)
    hop = sampler_of(graph).sample(graph.nodes[::-1], fan_out, key)
    drawn = arcs_in(hop)
    assert len(set(drawn)) == len(drawn)
    assert set(drawn) <= arcs
    degrees = np.bincount([b for _, b in edges], minlength=12)[hop.rows]
    counts = np.diff(hop.offsets)
    np.testing.assert_array_equal(counts, degrees.clip(0, None if fan_out == ALL else fan_out))
    np.testing.assert_allclose(counts * hop.scale, degrees, rtol=1e-6)

    whole = whole_graph_block(graph)
    block = hop.block(whole.in_degree, whole.out_degree)
    assert block.rows.tolist() == list(dict.fromkeys([*hop.rows, *hop.sources]))
    np.testing.assert_array_equal(block.rows[block.sources], hop.sources)
    assert block.in_degree.tolist() == [sum(w for _, b, w in arcs if b == r) for r in hop.rows]
    assert block.out_degree.tolist() == [sum(w for a, _, w in arcs if a == r) for r in block.rows]


@given(EDGES, EDGES)
def test_pairs_are_dropped_both_ways(edges, pairs):
    graph = graph_of([(a, b, 1 + a + 20 * b) for a, b in edges], nodes=12, directed=True)
    hop = sampler_of(graph).sample(graph.nodes, ALL, 0)
    kept = [(a, b, w) for a, b, w in arcs_in(hop) if (a, b) not in pairs and (b, a) not in pairs]
    assert arcs_in(hop.without(np.array(pairs, np.int32).T)) == kept


def test_every_subset_of_neighbours_is_as_likely():
    sampler = sampler_of(graph_of([(0, leaf) for leaf in range(1, 7)]))
    subsets = {subset: n for n, subset in enumerate(itertools.combinations(range(1, 7), 3))}
    draws = [tuple(sorted(sampler.sample(rows_of(0), 3, key).sources)) for key in range(4000)]
    assert_drawn_from([subsets[draw] for draw in draws], np.ones(len(subsets)))


def test_a_draw_depends_on_the_row_alone():
    graph = generate_graph(nodes=1000)
    expected = lists_of(sampler_of(graph).sample(graph.nodes, 4, 7))
    assert lists_of(sampler_of(graph, threads=4).sample(graph.nodes, 4, 7)) == expected
    assert lists_of(sampler_of(graph).sample(graph.nodes, 4, 8)) != expected
    start = graph.offsets[600]
    part = NeighborSampler(graph.offsets[600:] - start, graph.neighbors[start:], None)
    rows = rows_of(999, 600, 731)
    assert lists_of(part.sample(rows, 4, 7, lists=rows - 600)) == [expected[r] for r in rows]


@pytest.mark.parametrize(
    "call",
    [
        lambda: sampler_of(graph_of([(0, 1)])).sample(rows_of(2), 1, 0),
        lambda: sampler_of(graph_of([(0, 1)])).sample(rows_of(-1), 1, 0),
        lambda: sampler_of(graph_of([(0, 1)])).sample(rows_of(0), 1, 0, lists=rows_of(0, 1)),
        lambda: NeighborSampler(np.array([0, 3]), rows_of(0), None),
        lambda: NeighborSampler(np.array([], np.int64), rows_of(), None),
        lambda: number_rows(rows_of(1, 1), rows_of(0), 2),
        lambda: number_rows(rows_of(0), rows_of(1, 2, 3), 2),
        lambda: drop_pairs(np.array([0, 2]), rows_of(0), None, rows_of(0), rows_of([0], [0])),
        lambda: shuffled(5, 3, 6, 0),
    ],
)
def test_malformed_arrays_raise(call):
    with pytest.raises((ValueError, IndexError)):
        call()


@pytest.mark.parametrize(("items", "batch", "ranks"), [(4097, 4096, 4), (3, 2, 2), (1, 5, 3)])
def test_each_item_is_taken_once_an_epoch(items, batch, ranks):
    plan = StepPlan(items, batch, seed=1)
    for epoch in (-1, 0, 1):
        steps = range(epoch * plan.steps_per_epoch, (epoch + 1) * plan.steps_per_epoch)
        shares = [
            b[even_slice(len(b), r, ranks)] for b in map(plan.batch, steps) for r in range(ranks)
        ]
        assert sorted(np.concatenate(shares)) == list(range(items))


@pytest.mark.parametrize("items", [5, 70])
def test_orders_are_uniform(items):
    plan = StepPlan(items, items, seed=0)
    orders = np.array([plan.batch(epoch) for epoch in range(5000)])
    assert_drawn_from(orders[:, 0], np.ones(items))
    assert_drawn_from((orders[:, 1] - orders[:, 0]) % items, np.arange(items) > 0)


@pytest.mark.parametrize("shared", [False, True])
def test_negatives_follow_in_degree_and_not_the_share(shared):
    in_degree = np.array([0, 1, 16, 81], np.float32)
    arcs = np.tile(rows_of([0], [3]), 3001)  # 3 does not divide it
    sampler = DegreeSampler(in_degree, 3, shared)

    def others(share):
        pairs = sampler.pairs(arcs, share, key=5)
        assert (pairs.rows[pairs.sources] == 0).all()
        return pairs.rows[pairs.others]

    whole = others(slice(0, 3001))
    np.testing.assert_array_equal(others(slice(1000, 3001)), whole[1000:])
    assert (whole[:, 0] == 3).all()
    assert (whole[0:3000:3] == whole[2::3]).all() == shared
    assert_drawn_from(whole[::3, 1:], [0, 1, 8, 27])


def test_sampler_processes_keep_the_order_and_report_a_death():
    samplers = SamplerProcesses(lambda step: (step, os.getpid(), bytes(1 << 20)), range(3, 99), 2)
    batches = samplers.batches()
    steps, makers, _ = zip(*itertools.islice(batches, 5), strict=True)
    assert steps == (3, 4, 5, 6, 7)
    assert set(makers) == {process.pid for process in samplers.processes}
    samplers.processes[0].kill()
    with pytest.raises(JobError, match="Sampler process"):
        list(batches)
    samplers.close()
    assert not any(process.is_alive() for process in samplers.processes)


def is_running(process):
    try:
        return Path(f"/proc/{process}/stat").read_text().rpartition(") ")[2][0] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_sampler_processes_end_when_their_rank_is_killed():
    code = (
        "from pgl_dist.sampling.remote import SamplerProcesses\n"
        "samplers = SamplerProcesses(lambda step: bytes(1000), range(10**9), 3)\n"
        "print(*(process.pid for process in samplers.processes), flush=True); input()"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", code], **pipes) as rank:
        samplers = list(map(int, rank.stdout.readline().split()))
        assert list(map(is_running, samplers)) == [True] * 3
        rank.send_signal(signal.SIGKILL)
    deadline = time.monotonic() + 60
    while any(map(is_running, samplers)) and time.monotonic() < deadline:
        time.sleep(0.05)
    assert not any(map(is_running, samplers))

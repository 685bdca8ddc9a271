"""The benchmarks that stand in for GPUs and ranks must keep up with the package."""

import json

import pytest

from benchmarks import host_share, lone_rank
from benchmarks.cost_model import Link, Traffic


def test_a_free_device_runs_every_phase(tmp_path, capsys):
    edges = tmp_path / "edges.csv"
    edges.write_text("".join(f"{node},{(7 * node + 1) % 300}\n" for node in range(300)))
    host_share.print_phases(str(edges))
    assert set(host_share.PHASES) <= set(json.loads(capsys.readouterr().out))


@pytest.mark.parametrize("device", ["cpu", "gpu"])
def test_a_lone_rank_counts_the_traffic_of_its_rows(device, capsys):
    nodes, ranks = 8192, 4
    lone_rank.print_costs(f"generated:nodes={nodes}", ranks, {"device": device, "smooth_rounds": 1})
    moved = nodes / ranks * 512 * (ranks - 1) / ranks  # when a table changes hands once
    # 15 in eight deals, 3 to columns, 4 in two maps of smoothing, and 1 to the writers.
    samples = 2 * 2 * ranks * moved  # smoothing reads two, which have all rows of so small a graph
    sent = json.loads(capsys.readouterr().out)["sent"]
    assert sent == pytest.approx(23 * moved + samples, rel=0.1)


def test_traffic_costs_its_bytes_and_its_calls():
    traffic = Traffic.of({"bytes_sent": [100, 300], "collectives": [4, 4]}).times(2)
    assert traffic.seconds_on(Link(100, 0.5)) == 8
    assert traffic.seconds_on(Link(100, 0.5, one_way_at_a_time=True)) == 12

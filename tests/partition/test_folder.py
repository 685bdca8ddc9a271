import json
import os
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from pgl_dist import UserError, generate_graph, load_graph
from pgl_dist.config.partition import PartitionJob
from pgl_dist.devices.host import Placement
from pgl_dist.distributed.group import Group
from pgl_dist.graph.arrays import SourceRun
from pgl_dist.graph.store import fingerprint
from pgl_dist.partition.cache import cached_partitions, cached_partitions_by_child
from pgl_dist.partition.folder import PartitionFolder, read_whole, write_partitions
from pgl_dist.partition.greedy import assign_training_nodes
from pgl_dist.partition.load import load_closures, load_part
from pgl_dist.partition.part import roles_of, whole_part
from pgl_dist.partition.plan import Plan
from pgl_dist.upgrade.earlier import earlier_fingerprint
from tests.support.graphs import arcs_of
from tests.support.paths import ROOT

DATASET = "generated:nodes=60,edges=150,features=3,classes=3"
PLAN = Plan(2, "metis", "volume", None, 0)


def part_of(folder, rank=0, ranks=2, hops=None, **keys):
    job = PartitionJob(dataset=str(folder), **keys)
    return load_part(job, Group("cpu", Placement(rank, ranks)), hops)[1]


@pytest.fixture
def folder(cli):
    code, output, _ = cli("partition", DATASET, "--parts", 2, "--output", "parts")
    assert code == 0 and all(word in output for word in ("cut:", "boundary", "balance"))
    return Path("parts")


@pytest.mark.parametrize("directed", [False, True])
@pytest.mark.parametrize("method", ["metis", "random", "greedy"])
def test_parts_hold_the_whole_graph(write, tmp_path, method, directed):
    names = ["alice", "007", "7", "北京", "New York", "12", "13"]
    lines = [f"{names[i]},{names[i * j % 7]},{i + j}" for i in range(7) for j in (1, 2, 3)]
    graph = load_graph(
        write("e.csv", "\n".join(["source,target,weight", *lines])), directed=directed
    )
    graph = replace(graph, features=graph.nodes[:, None].astype(np.float32))
    (tmp_path / "p").mkdir()
    write_partitions(graph, Plan(3, method, "cut", 2, 0), tmp_path / "p", {})

    folder, whole, arcs = PartitionFolder.open("p"), whole_part(graph), {}
    parts = [folder.read(index) for index in range(3)]
    row_of_number = np.concatenate([part.rows[: part.size] for part in parts])
    for part in parts:
        assert list(part.ids) == [graph.ids[int(row)] for row in part.features[:, 0]]
        assert np.array_equal(row_of_number[part.halo], part.rows[part.size :])
        assert np.array_equal(part.in_degree, whole.in_degree[part.rows])
        assert np.array_equal(part.out_degree, whole.out_degree[part.rows])
        targets = np.repeat(np.arange(part.size), np.diff(part.offsets))
        for source, target, weight in zip(part.neighbors, targets, part.weights, strict=True):
            arcs[graph.ids[part.rows[source]], part.ids[target]] = weight
    assert arcs == arcs_of(graph)
    assert fingerprint(read_whole("p")) == fingerprint(graph) == folder.marker["graph"]


def as_first_hashed(graph):
    codes = graph.feature_columns.codes if graph.feature_columns else None
    node_data = graph.feature_matrix, graph.labels.values, roles_of(graph), codes
    return earlier_fingerprint(graph, *node_data)


@pytest.mark.older_stack
def test_a_stored_folder_of_format_1_opens():
    stored = ROOT / "tests" / "fixtures" / "partition_format_1"
    part, graph = part_of(stored, rank=1, partition_balance="nodes"), read_whole(stored)
    sizes = tuple(np.bincount(roles_of(graph)))
    assert (part.num_nodes, sizes, graph.features.shape) == (24, (14, 5, 5), (24, 2))
    assert as_first_hashed(graph) == PartitionFolder.open(stored).marker["graph"]


@pytest.mark.older_stack
def test_a_stored_folder_of_format_2_opens():
    stored = ROOT / "tests" / "fixtures" / "partition_format_2"
    graph = read_whole(stored)
    assert graph.feature_matrix.nnz == 3 and graph.labels.numeric
    assert graph.feature_columns.codes[:, 0].tolist() == [0, 1, -1, 0]
    assert as_first_hashed(graph) == PartitionFolder.open(stored).marker["graph"]


@pytest.mark.older_stack
def test_a_stored_folder_of_format_3_opens():
    stored = ROOT / "tests" / "fixtures" / "partition_format_3"
    graph = read_whole(stored)
    assert graph.types.names == ("item", "user") and graph.records.times.tolist() == [1, 2, 3, 4]
    assert graph.dislikes.tolist() == [[2, 1]] and graph.source_runs[0].path == "a-run"
    assert fingerprint(graph) == PartitionFolder.open(stored).marker["graph"]


def test_cached_parts_keep_the_spec_and_the_source_runs():
    plain = generate_graph(nodes=60, edges=150)
    for told in ({}, {"spec": {"edges": {"a": 1}}}, {"source_runs": (SourceRun("a-run", "0f"),)}):
        graph = replace(plain, **told)
        whole = read_whole(cached_partitions(graph, PLAN))
        assert (whole.spec, whole.source_runs) == (graph.spec, graph.source_runs)


def test_a_changed_marker_is_damage(folder):
    marker = folder / "partition.json"
    marker.write_text(marker.read_text().replace('"directed": false', '"directed": true'))
    with pytest.raises(UserError, match=r"partition\.json is damaged"):
        part_of(folder)


def test_a_rank_needs_only_its_own_files(folder):
    (folder / "part0").rename("elsewhere")
    assert part_of(folder, rank=1).index == 1
    with pytest.raises(UserError, match=r"part0.*is missing"):
        part_of(folder, rank=0)


@pytest.mark.parametrize(
    ("job", "message"),
    [
        ({"ranks": 3}, "Use --ranks 2"),
        ({"ranks": 1}, "Use --ranks 2"),
        ({"partition_method": "random"}, "not made with partition_method=random"),
        ({"partition_objective": "cut"}, "not made with partition_objective=cut"),
        ({"partition_balance": "edges"}, "not made with partition_balance=edges"),
        ({"directed": True}, "not made with directed=True"),
        ({"labels": "other.csv"}, "not made with labels"),
    ],
)
def test_a_folder_that_does_not_fit_is_refused(folder, job, message):
    with pytest.raises(UserError, match=message):
        part_of(folder, **job)


def test_keys_that_are_true_of_the_folder_are_accepted(cli, write):
    labels = write("y.csv", "0,a\n1,b\n")
    words = ["labels=y.csv", "partition_method=greedy"]
    assert cli("partition", DATASET, "--parts", 2, "--output", "g", *words)[0] == 0
    part = part_of("g", directed=False, weighted=False, labels=str(labels.resolve()))
    assert part.labels.classes == ("a", "b")


def test_closures_need_a_greedy_folder_of_as_many_hops(cli, folder):
    cli("partition", DATASET, "--parts", 2, "--output", "g", "partition_method=greedy", "hops=1")
    graph, owners = load_closures(PartitionJob(dataset="g"), None, 2, 1)
    assert np.array_equal(owners, assign_training_nodes(graph, graph.split.train, 2, 1))
    with pytest.raises(UserError, match="made for 1 hop"):
        load_closures(PartitionJob(dataset="g"), None, 2, 2)
    with pytest.raises(UserError, match="needs greedy"):
        load_closures(PartitionJob(dataset=str(folder)), None, 2, 1)


@pytest.mark.parametrize("name", ["part0/features.npy", "part0/nodes.txt", "partition.json"])
def test_damage_is_named(folder, name):
    os.truncate(folder / name, (folder / name).stat().st_size - 4)
    with pytest.raises(UserError, match=f"{name} is .*damaged"):
        part_of(folder)


def test_a_newer_format_is_refused(folder):
    marker = folder / "partition.json"
    marker.write_text(json.dumps({**json.loads(marker.read_text()), "format": 99}))
    with pytest.raises(UserError, match="Upgrade"):
        part_of(folder)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--output", "parts"], "already exists"),
        (["--output", "new", "hops=1"], "only to partition_method=greedy"),
        (["--output", "new", "partition_method=random", "partition_objective=cut"], "not apply"),
        (["--output", "new", "partition_method=greedy", "partition_balance=edges"], "not apply"),
        (["--output", "new", "--parts", "61"], "cannot be cut"),
    ],
)
def test_the_command_refuses_and_changes_nothing(cli, folder, words, message):
    before = sorted(Path().rglob("*"))
    code, _, errors = cli("partition", DATASET, "--parts", 2, *words)
    assert code == 2 and message in errors and sorted(Path().rglob("*")) == before


@pytest.mark.slow
def test_the_cache_goes_by_content():
    graph = generate_graph(nodes=60, edges=150, features=3, classes=3)
    path = cached_partitions_by_child(PartitionJob(dataset=DATASET), PLAN)
    assert cached_partitions(graph, PLAN) == path
    assert cached_partitions(replace(graph, features=graph.features + 1), PLAN) != path
    assert cached_partitions(graph, replace(PLAN, objective="cut")) != path
    with pytest.raises(UserError, match="'nowhere' is not a file"):
        cached_partitions_by_child(PartitionJob(dataset="nowhere"), PLAN)

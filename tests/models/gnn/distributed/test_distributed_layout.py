import json
import shutil
from dataclasses import fields, replace
from pathlib import Path

import numpy as np
import pytest

import pgl_dist
from pgl_dist.config.partition import PartitionKeys
from pgl_dist.distributed.group import Group
from pgl_dist.distributed.join import join_group
from pgl_dist.graph.graph import build_graph
from pgl_dist.graph.ids import NodeIds
from pgl_dist.graph.node_data import Labels, Split
from pgl_dist.graph.store import fingerprint
from pgl_dist.job_config import build_config
from pgl_dist.models.gnn.layouts import DistributedLayout, ReplicatedLayout
from pgl_dist.models.gnn.sampled.batches import BatchMaker
from pgl_dist.partition.folder import write_partitions
from pgl_dist.partition.load import load_part
from pgl_dist.partition.plan import Plan
from pgl_dist.sampling.edge_batches import DegreeSampler
from pgl_dist.sampling.steps import StepPlan
from pgl_dist.training import part_outputs as output
from tests.support.graphs import graph_of
from tests.support.ranks import on_ranks

DATASET = "generated:nodes=150,edges=500,features=8,classes=3"
SMALL = {"hidden_size": 8, "epoch": 2, "batch_size": 44, "fan_out": [3, 4], "threads": 1}


def awkward_graph():
    """Directed and weighted, with text ids, a lone node, 3 seeds and 1 validation node."""
    random = np.random.default_rng(0)
    ids = pgl_dist.load_graph([(f"北京 {i}", f"0{i}") for i in range(20)]).ids
    ends, weights = random.integers(39, size=(2, 200)), random.random(200) + 0.1
    graph = build_graph(NodeIds(ids.values), *ends, weights, directed=True)
    labels = np.arange(40) % 3
    labels[3] = -1
    return replace(
        graph,
        features=np.column_stack([graph.nodes, random.random(40)]).astype(np.float32),
        labels=Labels.numbered(labels),
        split=Split(np.int32([0, 1, 2, 3]), np.int32([4]), graph.nodes[5:]),
    )


def generated():
    """Given in Python, which spares the child process that partitions a dataset."""
    return pgl_dist.load_graph(DATASET)


def two_cliques():
    graph = graph_of([(2 * a + s, 2 * b + s) for s in (0, 1) for a in range(6) for b in range(a)])
    features = np.eye(12, dtype=np.float32)
    return replace(graph, features=features, labels=Labels.numbered(graph.nodes % 2))


# name: (recipe, graph, keys)
JOBS = {
    "plain": ("sage_sampled", None, {"dataset": DATASET}),
    "cached": ("sage_sampled", generated, {"cache": "100%"}),
    "preprocess": ("gcn_sampled", generated, {"preprocess": True, "cache": "20%"}),
    "unsupervised": ("sage_unsupervised", generated, {"batch_size": 400}),
    "uneven": ("gcn_sampled", awkward_graph, {"batch_size": 2, "normalize_features": False}),
    "no_boundary": ("sage_sampled", two_cliques, {}),
}


def train(name, folder, **more):
    recipe, graph, keys = JOBS[name]
    keys = {**SMALL, "eval_every": 2, **keys, **more}
    return pgl_dist.train(recipe, graph and graph(), output=f"{folder}/{name}", **keys)


def check_batches(group):
    graph = awkward_graph()
    graph = replace(graph, split=Split(graph.nodes[4:], graph.nodes[:0], graph.nodes[:0]))
    _, part = load_part(PartitionKeys(), group, 3, "edges", graph)
    layout = DistributedLayout(part, part.features, part.roles[: part.size], group, 1)
    whole = ReplicatedLayout(graph, Group("cpu"), 1)
    whole.own_seeds = layout.own_seeds
    for pairs in (None, DegreeSampler(whole.in_degree, 2, False)):
        plan = StepPlan(layout.num_arcs if pairs else layout.num_train, 7, 5)
        makers = [BatchMaker(each, plan, [-1, 2, 3], group, pairs) for each in (layout, whole)]
        for step in range(4):
            ours, theirs = (make(step) for make in makers)
            for block, expected in zip(ours.blocks, theirs.blocks, strict=True):
                for field in fields(block):
                    assert np.array_equal(getattr(block, field.name), getattr(expected, field.name))
            assert np.array_equal(layout.features.read(ours.rows)[:, 0], ours.rows)
    assert sorted([*layout.cacheable_rows(), *layout.own_rows]) == list(range(40))


def run_jobs(folder):
    output._PIECE_BYTES, output._IDS_A_PIECE = 300, 17  # so that the files go in several pieces
    with join_group("cpu") as group:
        check_batches(group)
        rank = group.rank
    train("plain", f"{folder}/hosts", layout="distributed", dataset=f"host{rank}")
    for name in JOBS:
        train(name, folder, layout="distributed")


def write_one_part_a_host(hosts):
    Path("all").mkdir()
    write_partitions(generated(), Plan(hosts, "random", None, None, 0), Path("all"), {})
    for rank in range(hosts):
        Path(f"host{rank}").mkdir()
        Path(f"all/part{rank}").rename(f"host{rank}/part{rank}")
        shutil.copy("all/partition.json", f"host{rank}")


@pytest.fixture(scope="module")
def alone(tmp_path_factory):
    folder = tmp_path_factory.mktemp("alone")
    return {name: train(name, folder).path for name in JOBS}


@pytest.fixture(scope="module", params=[2, 3])
def together(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("together")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        write_one_part_a_host(request.param)
        on_ranks(request.param, run_jobs, str(folder))
    return folder


def result(path):
    return json.loads(Path(path, "result.json").read_text())


def epochs(path):
    records = map(json.loads, Path(path, "metrics.jsonl").read_text().splitlines())
    return [record for record in records if record["kind"] == "epoch"]


@pytest.mark.parametrize("name", JOBS)
@pytest.mark.slow
def test_ranks_give_one_ranks_run(alone, together, name):
    """So uneven shares do not hang, gradients are reduced once, and evaluation runs."""
    ours, theirs = together / name, alone[name]
    assert result(ours)["loss"] == pytest.approx(result(theirs)["loss"], abs=1e-4)
    assert result(ours)["metrics"] == pytest.approx(result(theirs)["metrics"], abs=0.04)
    assert "test" in result(ours)["metrics"]
    assert (ours / "nodes.txt").read_bytes() == (theirs / "nodes.txt").read_bytes()
    vectors = (np.load(path / "embeddings.npy") for path in (ours, theirs))
    np.testing.assert_allclose(*vectors, atol=1e-3)
    with np.load(ours / "labels.npz") as labels, np.load(theirs / "labels.npz") as expected:
        assert all(np.array_equal(labels[key], expected[key]) for key in ("values", "classes"))


@pytest.mark.slow
def test_a_run_holds_all_parts_though_each_host_had_only_its_own(together):
    for host in together.glob("host[0-9]"):
        shutil.rmtree(host)
    assert fingerprint(pgl_dist.load_run(together / "hosts/plain").graph) == fingerprint(
        generated()
    )


@pytest.mark.slow
def test_each_seed_is_counted_once(together):
    for name, seeds in (("plain", 90), ("uneven", 3)):
        assert [record["samples"] for record in epochs(together / name)] == [seeds, seeds]
    phases = result(together / "plain")["phase_seconds"][0]
    assert {"sample", "copy", "forward", "backward", "update"} <= set(phases)


@pytest.mark.slow
def test_the_cache_answers_for_remote_rows(together):
    assert epochs(together / "cached")[0]["cache_miss_rate"] == 0
    assert 0 < epochs(together / "preprocess")[0]["cache_miss_rate"] < 1


@pytest.mark.slow
def test_one_part_from_a_folder(alone, cli):
    assert cli("partition", DATASET, "--parts", 1, "--output", "parts")[0] == 0
    run = train("plain", ".", layout="distributed", dataset="parts")
    assert result(run.path)["loss"] == pytest.approx(result(alone["plain"])["loss"], abs=1e-6)
    assert cli("predict", run.path, "--output", "classes.csv")[0] == 0


@pytest.mark.parametrize(
    "keys",
    [
        {"remote_sample": True},
        {"graph_device": "gpu"},
        {"data_device": "uva"},
    ],
)
def test_keys_that_need_the_whole_graph_are_refused(keys):
    with pytest.raises(pgl_dist.UserError, match="layout=distributed"):
        build_config("sage_distributed", keys)

"""The logic of what runs on a GPU. Only the last test needs one."""

from pathlib import Path

import numpy as np
import pytest

import pgl_dist
from pgl_dist.devices.paddle_import import import_paddle
from pgl_dist.distributed.group import Group
from pgl_dist.job_config import build_config
from pgl_dist.models.gnn.features.job import JobFeatures
from pgl_dist.models.gnn.sampled import device
from pgl_dist.models.gnn.sampled.device import DeviceSampler
from pgl_dist.models.gnn.sampled.trainer import make_layout
from pgl_dist.runs.folder import RunFolder
from pgl_dist.sampling.blocks import whole_graph_block
from pgl_dist.sampling.neighbors import ALL, NeighborSampler
from pgl_dist.training.trainer import Inputs
from tests.support.graphs import arcs_of, assert_drawn_from, graph_of
from tests.support.sampled import SMALL, first_logits, trainer_of, uneven_graph

pytestmark = pytest.mark.older_stack


@pytest.mark.parametrize(("held", "missed"), [(0, 1), (100, 0.5), (200, 0)])
def test_a_device_cache_gives_the_rows_of_the_host(held, missed):
    trainer = trainer_of("sage_sampled")
    expected = first_logits(trainer)[1]
    trainer.feed.hold(np.arange(held, dtype=np.int32), "gpu")
    loaded, logits = first_logits(trainer)
    rows = loaded.batch.rows
    np.testing.assert_array_equal(trainer.feed.inputs(loaded), uneven_graph().features[rows])
    np.testing.assert_allclose(logits, expected, atol=1e-5)
    assert loaded.misses[0] / len(rows) == pytest.approx(missed, abs=0.1)


@pytest.mark.parametrize("fan_out", [ALL, 3])
def test_the_device_sampler_draws_as_many_true_arcs(fan_out):
    graph = uneven_graph()
    whole, arcs = whole_graph_block(graph), arcs_of(graph)
    ours = NeighborSampler(whole.offsets, whole.sources, whole.weights)
    for rows in (graph.nodes[::-1].copy(), graph.nodes[:1], graph.nodes[:0]):
        hop = DeviceSampler(whole, "gpu").sample(rows, fan_out, 0)
        expected = ours.sample(rows, fan_out, 0)
        np.testing.assert_array_equal(hop.offsets, expected.offsets)
        np.testing.assert_allclose(hop.scale, expected.scale, rtol=1e-6)
        targets = np.repeat(rows, np.diff(hop.offsets))
        drawn = list(zip(map(str, hop.sources), map(str, targets), strict=True))
        assert len(set(drawn)) == len(drawn)
        assert [arcs[arc] for arc in drawn] == hop.weights.tolist()


def test_device_draws_are_uniform_and_follow_the_key():
    graph = graph_of([(source, 0) for source in range(1, 6)], directed=True)
    sampler, rows = DeviceSampler(whole_graph_block(graph), "gpu"), np.zeros(3000, np.int32)
    first, again, other = (sampler.sample(rows, 3, key).sources for key in (1, 1, 2))
    assert np.array_equal(first, again) and not np.array_equal(first, other)
    subsets = (1 << first.reshape(-1, 3) - 1).sum(axis=1)
    assert_drawn_from(subsets, [bits.bit_count() == 3 for bits in range(32)])


def test_uva_makes_no_copy_but_paddles_and_counts_that_one(monkeypatch):
    array = np.zeros((2**18, 2), np.float32)
    monkeypatch.setattr(import_paddle(), "get_device", lambda: "gpu:1")
    monkeypatch.setattr(device, "pinned_tensor", lambda given, gpu: (given is array, gpu))
    assert device.place(array, "uva") == (True, 1)
    monkeypatch.setattr("pgl_dist.devices.memory.host_memory", lambda: 3 * 2**20)
    with pytest.raises(pgl_dist.UserError, match="2 MB for its pinned copy"):
        device.place(array, "uva")


def test_the_device_is_chosen_before_the_graph_is_placed(monkeypatch):
    calls = []
    monkeypatch.setattr(import_paddle(), "set_device", calls.append)
    monkeypatch.setattr(device, "place", lambda array, where: calls.append(where))
    config, group = build_config("sage_sampled", {**SMALL, "graph_device": "uva"}), Group("gpu")
    inputs = Inputs(RunFolder(Path("unused")), uneven_graph())
    make_layout(config, JobFeatures(config, group, inputs.folder), inputs, group)
    assert calls[:2] == ["gpu:0", "uva"]


def test_a_trial_step_leaves_the_model_as_it_was():
    tried, untried = (trainer_of("sage_sampled", norm="batch") for _ in range(2))
    tried.trial_step()
    for trainer in (tried, untried):
        list(trainer.train(0))
    np.testing.assert_equal(tried.state_dict(), untried.state_dict())


@pytest.mark.gpu
@pytest.mark.parametrize("recipe", ["sage_sampled", "sage_unsupervised"])
@pytest.mark.parametrize(
    "keys",
    [
        {"cache": "auto"},
        {"cache": "30%"},
        {"graph_device": "gpu", "data_device": "gpu"},
        {"graph_device": "uva", "data_device": "uva"},
    ],
)
def test_a_gpu_learns_what_the_cpu_learns(recipe, keys):
    job = {**SMALL, "fan_out": [-1, -1], "dropout": 0.0}
    on_cpu = pgl_dist.train(recipe, uneven_graph(), device="cpu", **job)
    on_gpu = pgl_dist.train(recipe, uneven_graph(), device="gpu", **job, **keys)
    np.testing.assert_allclose(on_gpu.result["loss"], on_cpu.result["loss"], rtol=1e-2)

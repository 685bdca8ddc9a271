import logging
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

import pgl_dist
from pgl_dist.devices import cuda, kernel
from pgl_dist.devices.device_rows import DeviceRows
from pgl_dist.graph.node_data import NodeTypes
from pgl_dist.models.skipgram import trainer
from pgl_dist.models.skipgram.cuda import engine
from pgl_dist.models.skipgram.footprint import Footprint
from pgl_dist.models.skipgram.layout import Layout
from tests.cuda.emulator import EmulatedDevice, plug_in
from tests.cuda.jobs import SMALL, assert_same_model, train
from tests.models.skipgram import test_untrained as untrained
from tests.support.stopping import train_until

pytestmark = pytest.mark.slow  # the emulator compiles the kernels

JOBS = {
    "deepwalk": {},
    "node2vec": {"model": "node2vec", "q": 4, "optimizer": "adagrad", "shared_embedding": True},
    "line": {"model": "line", "optimizer": "adam", "learning_rate": 0.0025},
}


def losses(run):
    return [(r["step"], r["samples"], pytest.approx(r["loss"], rel=1e-4)) for r in run.history]


@pytest.mark.parametrize("name", JOBS)
def test_a_job_gives_the_cpus_model_and_records(gpu, monkeypatch, name):
    monkeypatch.setattr(engine, "NODES_PER_CALL", 10 * 100)  # so that an epoch takes two calls
    on_gpu, on_cpu = (train(device, device, **JOBS[name]) for device in ("gpu", "cpu"))
    assert_same_model("gpu", "cpu")
    assert [(r["step"], r["samples"], r["loss"]) for r in on_gpu.history] == losses(on_cpu)
    assert (on_gpu.result["device"], on_gpu.result["engine"]) == ("gpu", "fused")


def test_typed_walks_are_fed_from_the_host(gpu):
    graph = pgl_dist.generate_graph(nodes=60, edges=300)
    graph = replace(graph, types=NodeTypes(np.repeat(np.int32([0, 1]), 30), ("a", "b")))
    for device in ("gpu", "cpu"):
        train(device, device, graph, model="metapath2vec", metapaths=["a-b-a", "b-b"], epoch=1)
    assert_same_model("gpu", "cpu")


@pytest.mark.parametrize("freeze", [False, True])
def test_a_warm_start_gives_the_cpus_model(gpu, freeze):
    old = train("cpu", "old", dataset="generated:nodes=70", epoch=1)
    runs = [train(d, d, init_from="old", freeze=freeze, epoch=1) for d in ("gpu", "cpu")]
    assert_same_model("gpu", "cpu")
    assert np.array_equal(runs[0].vectors(old.ids), old.embeddings) == freeze


@pytest.mark.parametrize(("first", "then"), [("gpu", "cpu"), ("cpu", "gpu")])
def test_a_checkpoint_moves_between_the_cpu_and_the_gpu(gpu, first, then):
    keys = {"optimizer": "adam", "learning_rate": 0.0025}
    train("cpu", "unbroken", **keys)
    train_until(4, {}, device=first, output="moved", **SMALL, **keys)
    train(then, "moved", resume=True, **keys)
    assert_same_model("moved", "unbroken")


def test_a_deterministic_job_repeats_its_bytes(gpu):
    assert np.array_equal(*(train("gpu", name, epoch=1).embeddings for name in "ab"))


def test_a_gpu_takes_several_batches_at_once_as_one_step(gpu):
    keys = {"dataset": "generated:nodes=130", "schedule": "constant", "epoch": 1, "log_every": 3}
    run = train("gpu", "gpu", deterministic=False, batch_size=5, **keys)
    train("cpu", "cpu", batch_size=20, **keys)  # 130 nodes allow 21 walks of 6 nodes
    assert_same_model("gpu", "cpu")
    assert [record["samples"] for record in run.history] == [15] * 8 + [130]


@pytest.mark.parametrize("model", ["deepwalk", "line"])
def test_the_host_waits_only_once_an_epochs_steps_are_queued(emulated, model):
    train("gpu", "run", model=model, batch_size=4, log_every=1000)
    marks = "".join({"wait": " ", "step_tiles": "s"}.get(name, "") for name in emulated.log)
    steps = 26 * (2 if model == "line" else 1)
    assert marks.split() == ["s", "s" * steps, "s" * steps]  # the first is the self-check


def test_an_epochs_seconds_include_the_records_made_while_the_gpu_works(emulated, monkeypatch):
    records = []
    monkeypatch.setattr("time.perf_counter", lambda: float(len(records)))
    run = train("gpu", "run", epoch=1, log_every=1, callback=records.append)
    assert run.result["epoch_seconds"] == [5]  # a record after each of its steps but the last


def test_a_job_leaves_nothing_in_the_allocators_pool(emulated):
    emulated.release = lambda: emulated.log.append("release")
    train("gpu", "run", epoch=1)
    assert emulated.log[-1] == "release"


def test_a_graph_that_does_not_fit_is_walked_on_the_host(monkeypatch, caplog):
    device = plug_in(monkeypatch, EmulatedDevice(total_bytes=2**24))
    train("gpu", "gpu"), train("cpu", "cpu")
    assert "does not fit the GPU" in caplog.text and "draw_walks" not in device.log
    assert_same_model("gpu", "cpu")


def test_tables_that_do_not_fit_and_cannot_be_dealt_are_refused(monkeypatch):
    plug_in(monkeypatch, EmulatedDevice(total_bytes=2**20))
    with pytest.raises(pgl_dist.UserError, match=r"for the tables.*the GPU has 1 MB"):
        train("gpu", "run", embed_size=4096)


@pytest.mark.unsanitized
def test_a_gpu_that_is_smaller_than_the_tables_takes_their_rows_in_turns(monkeypatch):
    keys = {"dataset": "generated:nodes=600", "deterministic": False, "optimizer": "adagrad"}
    keys |= {"embed_size": 64, "epoch": 1, "batch_size": 8}
    plug_in(monkeypatch, EmulatedDevice(total_bytes=200_000))
    layout = train("gpu", "gpu", **keys).result["table_layout"]
    assert (layout["turns"], layout["on_disk"]) == (3, False)
    on_disk = Layout("rows", turns=3, on_disk=True)
    monkeypatch.setattr(trainer, "choose_layout", lambda *_: (on_disk, 3))
    train("cpu", "cpu", **keys | {"engine": "program"})
    assert_same_model("gpu", "cpu")


def test_tables_do_not_fill_the_gpu_to_its_last_byte(monkeypatch):
    plug_in(monkeypatch, EmulatedDevice(total_bytes=2**24))
    monkeypatch.setattr(Footprint, "on_gpu", lambda job: {"": (2**24 - 9999) // job.layout.turns})
    run = train("gpu", "run", dataset="generated:nodes=600", deterministic=False, epoch=0)
    assert run.result["table_layout"]["turns"] == 2


def test_each_table_comes_down_once_in_pieces_through_pinned_memory(emulated, monkeypatch):
    monkeypatch.setattr("pgl_dist.storage.chunks.CHUNK_BYTES", 800)
    monkeypatch.setattr("pgl_dist.models.skipgram.engines.HostTables", None)
    buffers, copies, pinned, receive = [], [], emulated.pinned, EmulatedDevice.receive

    def noted_receive(device, target, source):
        if "draw_walks" in device.log and source.dtype == np.float32 and len(source.shape) == 2:
            copies.append((source.nbytes, any(np.shares_memory(target, b) for b in buffers)))
        receive(device, target, source)

    emulated.pinned = lambda *given: buffers.append(pinned(*given)) or buffers[-1]
    monkeypatch.setattr(EmulatedDevice, "receive", noted_receive)
    run = train("gpu", "run", epoch=1, smooth_rounds=1)
    # Whitening reads two samples, each in one copy. Of so small a graph they have every row.
    samples = [copy for copy in copies if copy[0] == run.embeddings.nbytes]
    copies = [copy for copy in copies if copy not in samples]
    assert len(samples) == 2
    assert sum(size for size, _ in copies) == 3 * run.embeddings.nbytes  # two tables, and vectors
    assert all(is_pinned and size <= 800 for size, is_pinned in copies)
    assert run.result["peak_device_mb"] == [round(emulated.usage.peak / 2**20, 1)] != [0]


@pytest.mark.parametrize("dtype", ["float32", "float16"])
def test_a_table_that_is_not_finite_is_found_on_the_device(device, dtype):
    for value, expected in ((6e4, True), (np.inf, False), (np.nan, False)):
        values = np.zeros((70, 8), dtype)
        values[69, 7] = value
        assert DeviceRows(device, device.upload(values)).is_finite() == expected


def test_a_wrong_kernel_stops_the_job(emulated, monkeypatch):
    sound = kernel.kernel_source

    def without_damping(file):
        return sound(file).replace("return fminf(rate, cap /", "return fminf(rate, 9 * cap /")

    monkeypatch.setattr(kernel, "kernel_source", without_damping)
    with pytest.raises(
        pgl_dist.UserError, match=r"wrong on this emulated H100: set engine=program"
    ):
        train("gpu", "run")


def test_auto_takes_the_fused_engine_if_cupy_can_use_the_gpu(emulated, monkeypatch, caplog):
    from pgl_dist.distributed.group import Group
    from pgl_dist.models.skipgram.keys import SkipGramConfig
    from pgl_dist.models.skipgram.settings import settle

    caplog.set_level(logging.INFO, "pgl_dist")
    train("auto", "run", engine="auto", epoch=1)
    assert "1 rank on GPU" in caplog.text and "engine fused" in caplog.text
    monkeypatch.setattr(cuda, "obstacle", lambda: "CuPy is not installed")
    assert settle(SkipGramConfig(), Group("gpu")).engine == "program"
    assert "takes the program" in caplog.text and "CuPy is not installed" in caplog.text


@pytest.mark.unsanitized
def test_one_gpu_needs_no_paddle():
    code = """
import sys, pytest
from tests.cuda import emulator, jobs
emulator.plug_in(pytest.MonkeyPatch(), emulator.EmulatedDevice())
jobs.train("gpu", "run", eval_every=None).export("vectors.txt")
assert "paddle" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", code], check=True)
    assert pgl_dist.load_run("run").result["device"] == "gpu"


@pytest.mark.parametrize("name", ["half", "smoothed"])
def test_unreached_nodes_get_zeros(gpu, name):
    keys = untrained.KEYS | untrained.JOBS[name]
    on_gpu, on_cpu = (pgl_dist.train(keys, untrained.graph(), device=d) for d in ("gpu", "cpu"))
    assert untrained.zero_rows(on_gpu) == untrained.zero_rows(on_cpu) != []

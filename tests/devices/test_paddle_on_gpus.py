"""Our ways round Paddle's faults on GPUs, as far as a CPU can show them, and then on real cards."""

import os
from unittest.mock import Mock

import numpy as np
import pytest

import pgl_dist
from pgl_dist.devices import paddle_private, paddle_runtime
from pgl_dist.devices.driver import visible_gpus
from pgl_dist.devices.paddle_import import import_paddle
from pgl_dist.distributed import exchange
from pgl_dist.distributed.host_link import SWITCH
from pgl_dist.models.gnn.neighbor_sum import Arcs
from pgl_dist.models.gnn.ops.interface import Activation, Dropout
from tests.support.jobs import JOBS
from tests.support.ranks import on_gpu_ranks, on_ranks

pytestmark = pytest.mark.older_stack


@pytest.mark.parametrize(("device", "opened"), [("cpu", []), ("gpu:1", ["nccl"])])
def test_paddle_2_gets_ring_0_once_on_nccl(monkeypatch, device, opened):
    paddle, backends = import_paddle(), []
    monkeypatch.setattr(paddle.distributed.collective, "_init_parallel_env", backends.append)
    monkeypatch.setattr(paddle.framework, "in_pir_mode", lambda: False)
    monkeypatch.setattr(paddle, "get_device", lambda: device)
    paddle_private._open_nccl_ring.cache_clear()
    for _ in range(2):
        paddle_private.append_all_reduce(Mock())
    paddle_private._open_nccl_ring.cache_clear()
    assert backends == opened


def test_indices_widen_where_a_row_times_the_width_would_overflow():
    assert paddle_runtime.index_dtype(2**24 - 1, 128) == "int32"
    assert paddle_runtime.index_dtype(2**24, 128) == "int64"


def test_graph_operators_take_wide_indices(monkeypatch):
    from pgl_dist.models.gnn.ops import stock

    paddle, ops, seen = import_paddle(), stock.PaddleOps(), []
    arcs = Arcs(np.array([0, 2, 3]), np.int32([1, 3, 2]), None, num_sources=4)
    send = stock.geometric.send_u_recv
    monkeypatch.setattr(paddle_runtime, "_INT32_MAX", 20)
    monkeypatch.setattr(
        stock.geometric, "send_u_recv", lambda *a: seen.append((a[1].dtype, a[2].dtype)) or send(*a)
    )
    for width in (2, 8):
        x = np.random.default_rng(0).random((4, width))
        expected = [x[[1, 3]].max(axis=0), x[2]]
        np.testing.assert_allclose(ops.neighbor_max(ops.tensor(x), arcs), expected, rtol=1e-6)
    assert seen == [(paddle.int32,) * 2, (paddle.int64,) * 2]


@pytest.mark.parametrize("optimizer", ["sgd", "adagrad", "adam"])
def test_the_program_takes_wide_indices(monkeypatch, optimizer):
    from pgl_dist.models.skipgram import stock_program as program

    recipe, keys = JOBS["skipgram"]
    keys = keys | {"engine": "program", "optimizer": optimizer, "epoch": 1, "eval_every": 0}
    keys["stock_operators"] = True
    narrow, types, add = pgl_dist.train(recipe, **keys), [], program.append_index_add

    def note_type(target, rows, values):
        types.extend([str(rows.dtype).lower()[-5:]] if target.shape[0] > 1 else [])
        add(target, rows, values)

    monkeypatch.setattr(program, "append_index_add", note_type)
    monkeypatch.setattr(paddle_runtime, "_INT32_MAX", 1000)
    assert np.array_equal(pgl_dist.train(recipe, **keys).embeddings, narrow.embeddings)
    assert set(types) == {"int64"}


def test_dropout_follows_its_key_and_leaves_paddles_generator():
    from pgl_dist.models.gnn.ops.stock import PaddleOps

    paddle, ops = import_paddle(), PaddleOps()

    def dropped(key):
        dropout = Dropout(rate=0.25, key=key, nodes=np.arange(100, dtype=np.int32))
        return ops.activate(paddle.ones([100, 40]), None, Activation(False, dropout)).numpy()

    paddle.seed(5)
    expected = paddle.rand([4]).numpy()
    paddle.seed(5)
    first = dropped(1)
    assert np.array_equal(paddle.rand([4]), expected)
    assert np.array_equal(first, dropped(1)) and not np.array_equal(first, dropped(2))
    assert np.unique(first) == pytest.approx([0, 4 / 3])
    assert first.mean() == pytest.approx(1, abs=0.05)


@pytest.mark.gpu
def test_products_are_not_rounded_to_tf32_in_tests():
    paddle, x = import_paddle(), np.random.default_rng(0).random((256, 256), np.float32)
    on_gpu = paddle.to_tensor(x, place=paddle.CUDAPlace(0))
    np.testing.assert_allclose(paddle.matmul(on_gpu, on_gpu), x.astype(float) @ x, rtol=1e-5)


def two_rank_jobs(engine):
    """{name: (recipe, keys)}, of jobs whose result does not depend on the ranks or the device."""
    recipe, keys = JOBS["skipgram"]
    jobs = {
        sharding: (recipe, keys | {"engine": engine, "sharding": sharding})
        for sharding in ("columns", "replicated")
    }
    if engine == "program":
        gnns = {name: job for name, job in JOBS.items() if name != "skipgram"}
        gnns["distributed"] = ("sage_distributed", JOBS["sampled"][1])
        jobs |= {name: (recipe, keys | {"dropout": 0}) for name, (recipe, keys) in gnns.items()}
    return jobs


def train_jobs(engine, device, folder):
    for name, (recipe, keys) in two_rank_jobs(engine).items():
        pgl_dist.train(
            recipe, **keys, epoch=2, eval_every=0, device=device, output=f"{folder}/{name}"
        )


def train_by_both_routes():
    """On CPU ranks: as usual, and then with the exchanges of a GPU over a stand-in for NCCL."""
    paddle, by_pairs, groups = import_paddle(), exchange._by_pairs, []

    def alltoall_single(in_tensor, out_tensor, in_split_sizes, out_split_sizes):
        assert min(in_split_sizes + out_split_sizes) > 0, "Paddle 2.6 raises on an empty share"
        out = np.empty(out_tensor.shape, in_tensor.numpy().dtype)
        outgoing = np.split(in_tensor.numpy(), np.cumsum(in_split_sizes)[:-1])
        incoming, group = np.split(out, np.cumsum(out_split_sizes)[:-1]), groups[-1]
        incoming[group.rank][:] = outgoing[group.rank]
        by_pairs(group, *(exchange._as_bytes(side, group.rank) for side in (outgoing, incoming)))
        out_tensor.copy_(paddle.to_tensor(out), True)

    def noting_group(route):
        return lambda group, *more: groups.append(group) or route(group, *more)

    os.environ[SWITCH] = "0"
    train_jobs("program", "cpu", "gloo")
    paddle.distributed.alltoall_single = alltoall_single
    exchange._by_pairs = noting_group(exchange._through_devices)
    train_jobs("program", "cpu", "nccl")
    assert groups


@pytest.mark.slow
def test_each_trainer_runs_through_the_exchanges_of_a_gpu():
    on_ranks(2, train_by_both_routes)
    for name in two_rank_jobs("program"):
        nccl, gloo = (np.load(f"{route}/{name}/embeddings.npy") for route in ("nccl", "gloo"))
        np.testing.assert_allclose(nccl, gloo, atol=1e-6, err_msg=name)


@pytest.mark.gpu
@pytest.mark.skipif(len(visible_gpus()) < 2, reason="needs two GPUs")
@pytest.mark.parametrize("engine", ["program", pytest.param("fused", marks=pytest.mark.cupy)])
def test_two_gpus_learn_what_two_cpu_ranks_learn(engine):
    on_gpu_ranks(2, train_jobs, engine, "gpu", "gpu")
    on_ranks(2, train_jobs, engine, "cpu", "cpu")
    for name in two_rank_jobs(engine):
        gpu, cpu = (pgl_dist.load_run(f"{folder}/{name}") for folder in ("gpu", "cpu"))
        assert (gpu.result["device"], gpu.result["world_size"]) == ("gpu", 2), name
        assert gpu.result["loss"] == pytest.approx(cpu.result["loss"], rel=1e-3), name
        rows = gpu.ids.rows_of(cpu.ids)
        np.testing.assert_allclose(gpu.embeddings[rows], cpu.embeddings, atol=1e-2, err_msg=name)

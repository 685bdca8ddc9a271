import threading

import numpy as np
import pytest

from pgl_dist.distributed.column_split import ColumnSplit
from pgl_dist.distributed.group import Group
from pgl_dist.runs.checkpoints import Checkpoints
from pgl_dist.spectral import cuda_product, cuda_shard
from pgl_dist.spectral.cuda_product import CudaProduct
from pgl_dist.spectral.cuda_shard import CudaShard
from pgl_dist.spectral.host_product import HostProduct
from pgl_dist.spectral.host_shard import HostShard
from pgl_dist.spectral.means import neighbor_means
from pgl_dist.spectral.shard import RowMap
from pgl_dist.storage import chunks
from pgl_dist.storage.chunks import read_rows
from tests.cuda.jobs import assert_same_model, train
from tests.support.graphs import graph_of

pytestmark = pytest.mark.slow  # the emulator compiles the kernels

NODES = 90


@pytest.mark.parametrize(("width", "weighted"), [(70, False), (38, True)])
@pytest.mark.parametrize(("dtype", "error"), [("float32", 1e-5), ("float16", 3e-3)])
def test_a_shard_on_the_device_matches_one_on_the_host(
    device, width, weighted, dtype, error, monkeypatch
):
    monkeypatch.setattr(cuda_product, "LONGEST_ROW", 9)
    monkeypatch.setattr(chunks, "CHUNK_BYTES", 4 * width * 67 // cuda_shard.CHUNKS_A_SHARE)
    random = np.random.default_rng(0)
    edges = random.integers(1, NODES - 2, size=(300, 3))
    edges[:60, 0] = 0  # a hub
    means = neighbor_means(graph_of(edges[:, : 2 + weighted], nodes=NODES), 0.5)
    start, matrix = (random.standard_normal((n, width), np.float32) for n in (NODES, width))
    start[5] = 0
    last_column = random.random(NODES, np.float32)
    split, results = ColumnSplit.of(start.shape, [], Group("cpu")), []
    for shard in (
        HostShard(HostProduct(means, 1), split, 1, dtype),
        CudaShard(means, split, device, dtype),
        HostShard(CudaProduct(means, device), split, 1, dtype, columns_a_strip=16),
    ):
        shard.load(np.hsplit(start, [7]))
        shard.map_rows(RowMap(start[1] / 9, parts=2))
        shard.multiply(3, lazy=True)
        shard.map_rows(RowMap(start[0] / 9, matrix, to_unit=True, last_column=last_column))
        backwards = np.arange(NODES)[::-1]
        results.append(np.hstack([read_rows(piece, backwards) for _, piece in shard.pieces]))
    np.testing.assert_allclose(results[1:], [results[0]] * 2, atol=error)


def test_a_gpu_job_smooths_on_its_device(gpu, monkeypatch):
    train("cpu", "cpu", smooth_rounds=2)
    monkeypatch.setattr(HostShard, "multiply", None)
    train("gpu", "gpu", smooth_rounds=2)
    assert_same_model("gpu", "cpu")


def test_the_checkpoint_is_written_while_the_gpu_smooths(emulated, monkeypatch):
    smoothing, saved = threading.Event(), threading.Event()
    multiply, save = CudaShard.multiply, Checkpoints.save

    def multiply_after_the_save(*given, **keys):
        smoothing.set()
        assert saved.wait(60)
        multiply(*given, **keys)

    def save_during_smoothing(*given):
        assert smoothing.wait(60)
        checkpoint = save(*given)
        saved.set()
        return checkpoint

    train("cpu", "cpu", smooth_rounds=2)
    monkeypatch.setattr(CudaShard, "multiply", multiply_after_the_save)
    monkeypatch.setattr(Checkpoints, "save", save_during_smoothing)
    train("gpu", "gpu", smooth_rounds=2)
    assert_same_model("gpu", "cpu")


def test_a_gpu_with_no_room_for_the_table_multiplies_its_strips(emulated, monkeypatch):
    monkeypatch.setattr(cuda_shard, "shard_bytes", lambda *_: 2**60)
    train("cpu", "cpu", smooth_rounds=2, embed_size=40)
    monkeypatch.setattr(HostProduct, "multiply", None)
    train("gpu", "gpu", smooth_rounds=2, embed_size=40)
    assert "multiply_strip" in emulated.log and "transform_rows" not in emulated.log
    assert_same_model("gpu", "cpu")


def test_without_room_for_the_graph_the_cpu_smooths(emulated, monkeypatch, caplog):
    monkeypatch.setattr(cuda_shard, "shard_bytes", lambda *_: 2**60)
    monkeypatch.setattr(cuda_product, "product_bytes", lambda *_: 2**60)
    for device in ("cpu", "gpu"):
        train(device, device, smooth_rounds=2)
    assert "so it runs on the CPU" in caplog.text
    assert_same_model("gpu", "cpu")

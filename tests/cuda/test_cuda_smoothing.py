import numpy as np
import pytest

from pgl_dist.spectral import cuda_shard
from pgl_dist.spectral.cuda_shard import CudaShard
from pgl_dist.spectral.host_shard import HostShard
from pgl_dist.spectral.means import neighbor_means
from pgl_dist.spectral.shard import RowMap
from pgl_dist.storage import chunks
from pgl_dist.storage.chunks import read_rows
from tests.cuda.jobs import assert_same_model, train
from tests.support.graphs import graph_of

pytestmark = pytest.mark.slow  # the emulator compiles the kernels

NODES, WIDTH = 90, 70


@pytest.mark.parametrize(
    ("places", "weighted"),
    [([slice(0, WIDTH)], False), ([slice(3, 40), slice(50, 50), slice(65, 70)], True)],
)
@pytest.mark.parametrize(("dtype", "error"), [("float32", 1e-5), ("float16", 3e-3)])
def test_a_shard_on_the_device_matches_one_on_the_host(
    device, places, weighted, dtype, error, monkeypatch
):
    monkeypatch.setattr(cuda_shard, "LONGEST_ROW", 9)
    monkeypatch.setattr(cuda_shard, "PART_ROWS", 50)
    monkeypatch.setattr(chunks, "CHUNK_BYTES", 4 * WIDTH * 67)
    random = np.random.default_rng(0)
    edges = random.integers(1, NODES - 2, size=(300, 3))
    edges[:60, 0] = 0  # a hub
    means = neighbor_means(graph_of(edges[:, : 2 + weighted], nodes=NODES), 0.5)
    start, matrix = (random.standard_normal((n, WIDTH), np.float32) for n in (NODES, WIDTH))
    start[5] = 0
    weights, last_column = random.random((2, NODES), np.float32)
    results = []
    for shard in (
        CudaShard(means, places, WIDTH, device, dtype),
        HostShard(means, places, WIDTH, 1, dtype),
    ):
        for run in (slice(0, 7), slice(7, NODES)):
            shard.map_rows(run, start[run].copy(), RowMap(), None)
        shard.multiply(3, lazy=True)
        run, row_map = slice(10, NODES), RowMap(start[0] / 9, matrix, last_column)
        whole = start[run].copy() if len(places) > 1 else None
        moments = shard.map_rows(run, whole, row_map, weights)
        columns = np.hstack([read_rows(piece, np.arange(NODES)[::-1]) for _, piece in shard.pieces])
        results.append([columns, moments.weight, moments.sums, moments.products])
    for ours, expected in zip(*results, strict=True):
        np.testing.assert_allclose(ours, expected, atol=error)


def test_a_gpu_job_smooths_on_its_device(gpu, monkeypatch):
    train("cpu", "cpu", smooth_rounds=2)
    monkeypatch.setattr(HostShard, "multiply", None)
    train("gpu", "gpu", smooth_rounds=2)
    assert_same_model("gpu", "cpu")


def test_a_full_gpu_leaves_the_rounds_to_the_cpu_and_says_so(emulated, monkeypatch, caplog):
    monkeypatch.setattr(cuda_shard, "shard_bytes", lambda *_: emulated.free_bytes() + 1)
    for device in ("cpu", "gpu"):
        train(device, device, smooth_rounds=2)
    assert "so it runs on the CPU" in caplog.text
    assert_same_model("gpu", "cpu")

"""The statistics of runs of rows: natively, by stock operators, and in NumPy."""

import numpy as np
import paddle
import pytest

from pgl_dist.models.gnn.ops.interface import DECAY, LEAST_VARIANCE, Runs
from pgl_dist.models.gnn.ops.native import NativeOps
from pgl_dist.models.gnn.ops.stock import PaddleOps


def summary_by_numpy(x, runs):
    out = np.zeros((len(runs.offsets) - 1, 5 * x.shape[1]))
    for run in np.flatnonzero(np.diff(runs.offsets)):
        own = slice(*runs.offsets[run : run + 2])
        rows, weights = x[own], runs.weights[own].astype(np.float64)
        mean = np.average(rows, 0, weights)
        recent = np.average(rows, 0, DECAY ** np.arange(len(rows)))
        spread = np.sqrt(np.average((rows - mean) ** 2, 0, weights) + LEAST_VARIANCE)
        out[run] = np.concatenate([mean, recent, spread, rows.max(0), np.log1p(weights @ rows)])
    return out


@pytest.mark.parametrize("width", [3, 37])
@pytest.mark.parametrize("ops", [NativeOps(1), NativeOps(3), PaddleOps()], ids=["1", "3", "stock"])
def test_values_and_gradients(ops, width):
    random = np.random.default_rng(0)
    offsets = np.cumsum([0, 0, *random.integers(6, size=80), 0])
    runs = Runs(offsets, random.integers(1, 5, offsets[-1]).astype(np.float32))
    x = random.random((offsets[-1], width)).astype(np.float32)
    tensor = paddle.to_tensor(x, stop_gradient=False, place="cpu")
    out = ops.summarize(tensor, runs)
    np.testing.assert_allclose(out.numpy(), summary_by_numpy(x, runs), atol=1e-5)

    pull, step = random.normal(size=out.shape), 1e-7 * random.normal(size=x.shape)
    (out * paddle.to_tensor(pull.astype(np.float32))).sum().backward()
    moved = summary_by_numpy(x + step, runs) - summary_by_numpy(x - step, runs)
    assert (tensor.grad.numpy() * step).sum() == pytest.approx((pull * moved).sum() / 2, rel=1e-3)

"""Small jobs that must end alike on a GPU and on the CPU."""

from pathlib import Path

import numpy as np
import pytest

import pgl_dist
from pgl_dist.storage.tensor_file import TensorFile

# 101 walks in batches of 20 leave one walk, and so leave a replica without any.
SMALL = {"dataset": "generated:nodes=101,directed=true,edges=300", "epoch": 2, "batch_size": 20}
SMALL |= {"embed_size": 20, "walk_len": 6, "neg_pool": 4, "init_range": 0.1, "log_every": 4}
SMALL |= {"engine": "fused", "deterministic": True, "eval_every": 0, "threads": 1}


def train(device, output, graph=None, **keys):
    keys = {**SMALL, **({"dataset": None} if graph else {}), **keys}
    return pgl_dist.train({}, graph, device=device, output=output, **keys)


def assert_same_model(run, expected):
    run, expected = pgl_dist.load_run(run), pgl_dist.load_run(expected)
    names = sorted(path.name for path in Path(expected.path, "model").iterdir())
    assert sorted(path.name for path in Path(run.path, "model").iterdir()) == names
    for name in names:
        ours, theirs = (TensorFile(r.path / "model" / name).read() for r in (run, expected))
        np.testing.assert_allclose(ours, theirs, atol=1e-4, err_msg=f"{run} {name}")
    np.testing.assert_allclose(run.embeddings, expected.embeddings, atol=1e-4)
    assert run.result["loss"] == pytest.approx(expected.result["loss"], rel=1e-4)

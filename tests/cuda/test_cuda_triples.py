from functools import partial

import numpy as np
import pytest

import pgl_dist
from pgl_dist.models.knowledge.cuda_step import CudaStep
from pgl_dist.models.knowledge.scoring import MODELS
from pgl_dist.models.knowledge.step import FusedStep
from pgl_dist.tables.cuda import CudaTables
from pgl_dist.tables.host import HostTables
from tests.support.ranks import on_ranks
from tests.support.triples import TrialStep, assert_same_step, town_triples, train

SMALL = {"embed_size": 10, "epoch": 1, "batch_size": 60, "neg_pool": 9, "engine": "fused"}
ROWS = town_triples(people=40, towns=4)


def on_device(trial, device, steps=1):
    classes = partial(CudaTables, device=device), partial(CudaStep, device=device)
    return trial.take(*classes, device="gpu", steps=steps)


@pytest.mark.parametrize("model", MODELS)
def test_the_step_descends_the_twins_loss(model, device):
    trial = TrialStep(model)
    assert_same_step(on_device(trial, device), trial.by_the_twin())


def test_steps_of_several_tiles_are_the_cpus(gpu):
    trial = TrialStep("rotate", width=70, entities=120, triples=200, queries=67, pool=69)
    assert_same_step(on_device(trial, gpu, steps=3), trial.take(HostTables, FusedStep, steps=3))


def assert_same_job(ours, expected):
    """Adagrad's first step on a value is its gradient's sign, so rounding moves a few far."""
    assert (ours.result["device"], expected.result["device"]) == ("gpu", "cpu")
    assert ours.result["loss"] == pytest.approx(expected.result["loss"], rel=1e-3)
    assert np.mean(np.abs(ours.embeddings - expected.embeddings)) < 1e-3


@pytest.mark.unsanitized
def test_a_job_ends_as_on_the_cpu(gpu):
    assert_same_job(*(train(ROWS, device, device=device, **SMALL) for device in ("gpu", "cpu")))


def train_on(device):
    from tests.cuda.test_cuda_ranks import emulate_this_ranks_gpu

    if device == "gpu":
        emulate_this_ranks_gpu()
    train(ROWS, device, device=device, **SMALL)


@pytest.mark.slow
@pytest.mark.unsanitized
def test_emulated_ranks_end_as_the_cpus():
    for device in ("gpu", "cpu"):
        on_ranks(2, train_on, device)
    assert_same_job(pgl_dist.load_run("gpu"), pgl_dist.load_run("cpu"))

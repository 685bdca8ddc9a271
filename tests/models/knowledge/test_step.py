from functools import cache, partial

import numpy as np
import pytest

from pgl_dist.models.knowledge.scoring import MODELS
from pgl_dist.models.knowledge.step import FusedStep
from pgl_dist.tables.host import HostTables
from tests.support.simd import SIMD_PATHS
from tests.support.triples import TrialStep, assert_same_step

# Several panels and tiles of each product, with a rest in every direction.
LARGE = {"width": 278, "entities": 400, "triples": 900, "queries": 317, "pool": 275}


@cache
def twin_step(model):
    return TrialStep(model).by_the_twin()


@pytest.mark.parametrize("simd", SIMD_PATHS)
@pytest.mark.parametrize("model", MODELS)
def test_the_fused_step_descends_the_twins_loss(model, simd):
    found = TrialStep(model).take(HostTables, partial(FusedStep, simd=simd))
    assert_same_step(found, twin_step(model))
    assert np.abs(found[1] - TrialStep(model).start["entity_table"][0]).max() > 0.02


@pytest.mark.older_stack
@pytest.mark.parametrize("model", MODELS)
def test_the_program_descends_the_twins_loss(model):
    from pgl_dist.models.knowledge.program import ProgramStep

    assert_same_step(TrialStep(model).take(HostTables, ProgramStep), twin_step(model))


@pytest.mark.parametrize("simd", SIMD_PATHS)
@pytest.mark.parametrize("model", ["complex", "rotate"])
def test_large_steps_are_those_of_the_program(model, simd):
    from pgl_dist.models.knowledge.program import ProgramStep

    trial = TrialStep(model, **LARGE)
    fused = trial.take(HostTables, partial(FusedStep, simd=simd), steps=2)
    assert_same_step(fused, trial.take(HostTables, ProgramStep, steps=2))


def test_threads_change_no_bit():
    trial = TrialStep("rotate", **LARGE)
    one, three = (trial.take(HostTables, FusedStep, threads) for threads in (1, 3))
    assert all(map(np.array_equal, one, three))

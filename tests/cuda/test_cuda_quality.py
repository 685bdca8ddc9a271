"""The recipes' scores on real graphs, through the CUDA engine."""

import pytest

import pgl_dist

pytestmark = [pytest.mark.quality, pytest.mark.unsanitized]


def test_fast_scores_on_cora_as_on_the_cpu(gpu, named_graphs):
    keys = {"dataset": named_graphs / "cora", "engine": "fused"}
    on_gpu, on_cpu = (pgl_dist.train("fast", device=device, **keys) for device in ("gpu", "cpu"))
    assert on_gpu.result["device"] == "gpu"
    assert on_cpu.metrics["micro_f1"] > 0.7
    assert on_gpu.metrics["micro_f1"] == pytest.approx(on_cpu.metrics["micro_f1"], abs=0.02)


@pytest.mark.cupy
@pytest.mark.parametrize(("recipe", "floor"), [("fast", 0.41), ("deepwalk", 0.405)])
def test_recipes_reach_their_scores_on_a_real_card(named_graphs, recipe, floor):
    run = pgl_dist.train(recipe, dataset=named_graphs / "BlogCatalog", device="gpu")
    assert run.metrics["micro_f1"] >= floor

"""The recipes' scores on real graphs that any clone can fetch."""

import pytest

import pgl_dist

pytestmark = [pytest.mark.quality, pytest.mark.slow]


def test_fast_on_blogcatalog(named_graphs):
    run = pgl_dist.train("fast", dataset=named_graphs / "BlogCatalog", device="cpu")
    assert run.metrics["micro_f1"] >= 0.41


@pytest.mark.parametrize("recipe", ["gcn_full", "sage_sampled"])
def test_gnns_on_cora(named_graphs, recipe):
    run = pgl_dist.train(recipe, dataset=named_graphs / "cora", device="cpu", threads=1)
    assert run.metrics["test"] >= 0.77

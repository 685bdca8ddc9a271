"""The examples in these public docstrings need no files, and give what they show."""

import doctest
from importlib import import_module

import pytest

import pgl_dist

MODULES = [
    "data.datasets.generated",
    "data.load",
    "graph.graph",
    "graph.ids",
    "pgl.dataset",
]


@pytest.mark.parametrize("name", MODULES)
def test_examples_give_what_they_show(name):
    results = doctest.testmod(import_module(f"pgl_dist.{name}"), globs={"pgl_dist": pgl_dist})
    assert results.attempted and not results.failed

"""The pages that are made from the source are current, and leave nothing out."""

import re

import pytest

import pgl_dist
from pgl_dist.config.families import trainers
from pgl_dist.config.recipes import recipes
from pgl_dist.distributed.launch import LAUNCHER
from scripts import write_api, write_keys
from tests.support.paths import ROOT


@pytest.mark.parametrize("script", [write_keys, write_api])
def test_the_page_is_current(script):
    assert script.PAGE.read_text(encoding="utf-8") == script.page(), "Run: make docs"


def test_every_key_has_a_line():
    listed = set(re.findall(r"(?m)^- `(\w+)", write_keys.page()))
    assert listed == {name for spec in trainers().values() for name in spec.schema.model_fields}


def test_every_recipe_is_offered():
    page = (ROOT / "docs" / "recipes.md").read_text(encoding="utf-8")
    assert [name for name in recipes() if f"`{name}`" not in page] == []


def test_every_public_name_is_described():
    page = write_api.page()
    assert [name for name in pgl_dist.__all__ if f"### {name}\n" not in page] == ["__version__"]


def test_every_environment_variable_is_described():
    sources = [*ROOT.glob("pgl_dist/**/*.py"), ROOT / "setup.py"]
    read = {name for path in sources for name in re.findall(r"PGL_DIST_\w+", path.read_text())}
    assert read - {LAUNCHER} == set(write_api.VARIABLES)

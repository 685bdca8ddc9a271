"""What an install asks for."""

import runpy
import sys
from unittest.mock import Mock

import pytest
from packaging.requirements import Requirement

from tests.support.paths import ROOT


def required(monkeypatch, paddle):
    setuptools = Mock(**{"find_packages.return_value": []})
    with monkeypatch.context() as patch:
        patch.setenv("PGL_DIST_PADDLE", paddle)
        patch.setitem(sys.modules, "setuptools", setuptools)
        patch.setitem(sys.modules, "pybind11.setup_helpers", Mock())
        runpy.run_path(str(ROOT / "setup.py"))
    return by_name(setuptools.setup.call_args.kwargs["install_requires"])


def by_name(lines):
    return {one.name: one.specifier for one in map(Requirement, lines)}


@pytest.mark.parametrize("paddle", ["cpu", "gpu", "gpu3"])
def test_each_install_line_asks_for_one_paddle(monkeypatch, paddle):
    monkeypatch.setattr(sys, "version_info", (3, 12))
    assert sum("paddle" in name for name in required(monkeypatch, paddle)) == 1


def test_paddle_2_is_refused_on_a_python_that_it_has_no_wheel_for(monkeypatch):
    monkeypatch.setattr(sys, "version_info", (3, 13))
    with pytest.raises(SystemExit, match="gpu3"):
        required(monkeypatch, "gpu")


def test_versions_that_are_known_to_fail_are_left_out(monkeypatch):
    allowed = required(monkeypatch, "cpu")
    assert "15.0.2" not in allowed["pyarrow"]  # crashes when it writes text ids as CSV
    assert "0.12.5" not in allowed["typer"]  # runs no command under today's click
    assert "3.1.0" not in allowed["threadpoolctl"]  # sees no BLAS in NumPy 2


def test_the_pythons_and_the_cuda_extras_suit_paddles_wheels():
    tomllib = pytest.importorskip("tomllib")
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    assert "3.14" not in Requirement(f"python{project['requires-python']}").specifier
    for extra, pin in {"cuda12": "12.6.77", "cuda13": "13.0.88"}.items():
        allowed = by_name(project["optional-dependencies"][extra])
        libraries = [versions for name, versions in allowed.items() if "cupy" not in name]
        assert [pin in versions for versions in libraries] == [True, True]

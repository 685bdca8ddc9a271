"""The suite skips nothing that matters unless it is asked to."""

import subprocess
import sys

import pytest

from tests.support.paths import ROOT

NEEDS_PADDLE = """raise ModuleNotFoundError("No module named 'paddle'")"""
SKIPS = "import pytest\n@pytest.mark.quality\ndef test_score(): pytest.skip('no data')"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("module", "options", "summary"),
    [
        (NEEDS_PADDLE, [], "1 error"),
        (NEEDS_PADDLE, ["--without-paddle"], "1 skipped"),
        (SKIPS, ["--require-quality"], "1 failed"),
    ],
    ids=["paddle-expected", "paddle-excused", "quality-required"],
)
def test_what_may_be_skipped(write, module, options, summary):
    write("conftest.py", (ROOT / "tests" / "conftest.py").read_text())
    words = [sys.executable, "-m", "pytest", "-q", *options, write("test_one.py", module)]
    assert summary in subprocess.run(words, capture_output=True, text=True).stdout

"""The tutorial works as it is written, and prints what it shows."""

import re
import shlex
import subprocess
from pathlib import Path

import pytest

from tests.support.paths import ROOT

BLOCK = re.compile(r"^```(\w+)\n(.*?)^```", re.S | re.M)
FRACTION = re.compile(r"\d+\.\d+")


def printed_by(commands, cli):
    printed = ""
    for line in commands.replace("\\\n", " ").splitlines():
        if line.startswith("pgl-dist"):
            code, output, errors = cli(*shlex.split(line)[1:])
            assert code == 0, errors
        else:
            output = subprocess.check_output(line, shell=True, text=True)
        printed += output
    return printed.replace(f"{Path.cwd().resolve()}/", "")


@pytest.mark.slow
def test_the_tutorial_prints_what_it_shows(cli):
    page = (ROOT / "docs" / "tutorial.md").read_text(encoding="utf-8")
    printed = None
    for language, code in BLOCK.findall(page):
        if language == "python":
            exec(compile(code, "tutorial.md", "exec"), {})
        elif language == "sh":
            printed = printed_by(code, cli)
        else:
            # Another CPU rounds otherwise, so its figures differ a little.
            assert FRACTION.sub("#", printed) == FRACTION.sub("#", code)
            figures, shown = (list(map(float, FRACTION.findall(text))) for text in (printed, code))
            assert figures == pytest.approx(shown, abs=0.06)

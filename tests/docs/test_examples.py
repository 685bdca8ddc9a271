"""Runs the examples of each page in order, on tiny graphs and for few epochs."""

import re
import runpy
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import pgl_dist
from benchmarks.shop import shop, write_shop
from pgl_dist import job
from pgl_dist.cli import main
from pgl_dist.distributed import launch
from tests.support.paths import ROOT
from tests.support.ranks import on_ranks

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^```(sh|bash|python)\n(.*?)^```", re.S | re.M)
# Set-up and benchmarks, which CI and `make test-install` cover or which take minutes.
NOT_RUN = ("make ", "pip ", "python -m benchmarks")


@pytest.fixture
def small_data(write, monkeypatch):
    """A folder in the working directory comes before the named dataset that it is called after."""
    graph = pgl_dist.generate_graph(nodes=600, edges=2400, features=6, classes=3)
    edges = list(zip(np.repeat(graph.nodes, graph.outdegree()), graph.neighbors, strict=True))
    write("edges.csv", "".join(f"{a},{b}\n" for a, b in edges))
    write("labels.csv", "".join(f"{n},{c}\n" for n, c in enumerate(graph.labels.values)))
    np.save("features.npy", graph.features)
    rows = zip(graph.nodes, np.abs(graph.features), graph.labels.values, strict=True)
    content = "".join("\t".join(map(str, [node, *row, label])) + "\n" for node, row, label in rows)
    for name in ("BlogCatalog", "cora", "citeseer", "pubmed"):
        write(f"{name}/{name}.cites", "".join(f"{a}\t{b}\n" for a, b in edges))
        write(f"{name}/{name}.content", content)

    monkeypatch.setattr(job, "run_job", briefly(job.run_job))
    # tests/distributed covers fleetrun itself, which takes ten times as long to start the ranks.
    monkeypatch.setattr(launch, "launch", launch_by_forking)


def briefly(run_job):
    def run(config, *more, **named):
        epoch = 2 if config.epoch is None else min(config.epoch, 2)
        return run_job(config.changed(epoch=epoch), *more, **named)

    return run


def launch_by_forking(arguments, ranks, device):
    on_ranks(ranks, run_command, arguments)


def run_command(arguments):
    job.run_job = briefly(job.run_job)
    main(arguments)


def run_script(words):
    job.run_job, sys.argv = briefly(job.run_job), words
    runpy.run_path(str(ROOT / words[0]), run_name="__main__")


def run_line(line, cli):
    program, *words = shlex.split(line, comments=True)
    if program == "printf":
        subprocess.run(line, shell=True, check=True)
    elif words[:2] == ["-m", "benchmarks.shop"]:
        write_shop(shop(3000), Path(words[2]))
    elif ">" in words:
        code, output, errors = cli(*words[:-2])
        assert code == 0, f"{line}\n{errors}"
        Path(words[-1]).write_text(output)
    elif program == "fleetrun":
        script = words.index("train_distributed_gpu.py")
        on_ranks(2, run_script, words[script:])
    else:
        assert program == "pgl-dist", line
        code, _, errors = cli(*words)
        assert code == 0, f"{line}\n{errors}"


@pytest.mark.slow
@pytest.mark.parametrize(
    "page",
    [p for p in PAGES if BLOCK.search(p.read_text()) and p.name != "tutorial.md"],
    ids=lambda p: p.name,
)
def test_examples_run(page, small_data, cli):
    names = {}
    for language, code in BLOCK.findall(page.read_text()):
        if language == "python":
            exec(compile(code, page.name, "exec"), names)
            continue
        for line in filter(None, code.replace("\\\n", " ").splitlines()):
            if not line.startswith(NOT_RUN) or "benchmarks.shop" in line:
                run_line(line, cli)


def test_links_lead_somewhere_and_the_readme_lists_each_page():
    for page in PAGES:
        prose = re.sub(r"^```.*?^```", "", page.read_text(), flags=re.S | re.M)
        for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)", prose):
            target = Path(page.parent, file) if file else page
            assert target.exists(), f"{page.name}: {file}"
            headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.M)
            anchors = [re.sub(r"[^\w -]", "", heading).replace(" ", "-") for heading in headings]
            assert anchor in ["", *anchors], f"{page.name}: {file}#{anchor}"
    assert [p.name for p in PAGES[1:] if f"docs/{p.name}" not in PAGES[0].read_text()] == []

import base64
import sys
from html.parser import HTMLParser
from itertools import pairwise
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest

import pgl_dist
from pgl_dist import UserError
from pgl_dist.runs.report import picture
from pgl_dist.runs.report.page import curves
from tests.support.stored_runs import stored_run


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.texts, self.points = [], [], {}
        self.feed(text if isinstance(text, str) else text.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, text):
        self.texts.append(text)
        if [tag for tag, _ in self.tags[-2:]] == ["circle", "title"] and text.strip():
            self.points.setdefault(text, self.tags[-2][1])

    def all(self, name):
        return [attributes for tag, attributes in self.tags if tag == name]


def test_the_page_of_a_trained_run_is_whole_and_keeps_markup_as_text(write, cli):
    names = ["<b>x</b>", "=1+1", "北京", "$a_$", "</svg><script>", "a&amp;"]
    edges = "".join(f"{a},{b}\n" for a, b in pairwise(names))
    labels = "".join(f"{name},{'<u>y</u>' if i % 2 else '$z^$'}\n" for i, name in enumerate(names))
    files = {"dataset": write("<b>.csv", edges), "labels": write("labels.csv", labels)}
    run = pgl_dist.train("deepwalk", **files, epoch=3, eval_every=1, embed_size=8)
    assert cli("report", run.path)[:2] == (0, f"Wrote {run.path / 'report.html'}\n")
    page = Page(run.path / "report.html")
    assert not {"b", "u", "script", "link"} & {tag for tag, _ in page.tags}
    assert {"<b>x</b>: $z^$", "=1+1: <u>y</u>", "</svg><script>: $z^$"} <= set(page.points)
    assert {"deepwalk on <b>.csv", "<u>y</u>", "micro_f1", *run.config} <= set(page.texts)
    assert [image["alt"] for image in page.all("img")] == ["Loss", "Scores", "Seconds by phase"]
    for image in page.all("img"):
        svg = base64.b64decode(image["src"].removeprefix("data:image/svg+xml;base64,"))
        assert ElementTree.fromstring(svg).tag.endswith("svg")


@pytest.mark.older_stack
def test_the_picture_keeps_classes_together_and_samples_labelled_nodes(monkeypatch):
    monkeypatch.setattr(picture, "MOST_NODES", 90)
    random = np.random.default_rng(0)
    groups = random.integers(0, 3, 400)
    vectors = np.eye(8)[groups] + 0.05 * random.standard_normal((400, 8))
    labels = np.where(np.arange(400) < 80, groups, -1)
    page = Page(stored_run(range(400), vectors, labels=labels, classes=[*"abc"]).report())
    assert len(page.points) == 90
    points = [page.points[f"{row}: {'abc'[groups[row]]}"] for row in range(80)]
    assert len({(group, p["fill"]) for group, p in zip(groups, points, strict=False)}) == 3
    assert len({point["fill"] for point in points}) == 3
    places = np.array([[float(point["cx"]), float(point["cy"])] for point in points])
    distances = np.linalg.norm(places[:, None] - places, axis=2) + 1e9 * np.eye(80)
    assert np.array_equal(groups[distances.argmin(axis=1)], groups[:80])


@pytest.mark.parametrize(
    ("vectors", "labels"),
    [
        (np.ones((1, 1)), None),
        (np.zeros((60, 4)), np.full(60, -1)),
        (np.arange(60)[:, None] - 30, np.arange(60) % 20),
        (np.eye(20), np.tri(20, dtype=bool)),
    ],
)
def test_odd_vectors_and_labels_are_drawn(vectors, labels):
    classes = [f"class {number}" for number in range(20)]
    page = Page(stored_run(range(len(vectors)), vectors, labels=labels, classes=classes).report())
    assert len(page.all("circle")) == len(vectors)
    assert all(0 < float(p["cx"]) < 800 and 0 < float(p["cy"]) < 600 for p in page.all("circle"))


def test_every_rank_has_its_times():
    phases = [{"sample": 1.25, "wait": 0.5}, {"sample": 3.75}]
    run = stored_run("ab", world_size=2, phase_seconds=phases, bytes_sent=[1234, 5678])
    cells = "|".join(text for text in Page(run.report()).texts if text.strip())
    assert "rank|sample (s)|wait (s)|bytes sent|0|1.25|0.5|1,234|1|3.75|0|5,678" in cells


@pytest.mark.older_stack
def test_a_long_run_has_all_its_curves_on_a_small_page():
    random = np.random.default_rng(0)
    history = [
        {"kind": kind, "step": epoch * 2, "epoch": epoch, **dict.fromkeys(names, random.random())}
        for epoch in range(1, 10_001)
        for kind, names in (("epoch", ["loss", "accuracy"]), ("eval", ["valid", "test"]))
    ]
    text = curves(history)
    assert {"training accuracy", "valid", "test"} <= set(Page(text).texts)
    assert len(text) < 200_000


def test_a_report_replaces_only_a_report(write):
    run = stored_run("ab")
    assert run.report("out/page.html").read_bytes() == run.report("out/page.html").read_bytes()
    with pytest.raises(UserError, match="not a report"):
        run.report(write("mine.html", "<p>mine"))
    assert Path("mine.html").read_text() == "<p>mine"


def test_without_matplotlib_the_message_names_the_extra(monkeypatch, cli):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    code, _, errors = cli("report", stored_run("ab").path)
    assert code == 2
    assert "`report` extra" in errors

"""Stored recommenders keep their answers. Never rewrite these fixtures."""

import csv
import shutil
from pathlib import Path

import numpy as np
import pytest

import pgl_dist
from pgl_dist import UserError
from pgl_dist.models.recommend.model import Model
from pgl_dist.models.recommend.tuning import Tuner
from pgl_dist.storage.tensor_file import TensorFile
from tests.support.paths import ROOT

FIXTURES = ROOT / "tests" / "fixtures"
FIRST = FIXTURES / "recommender_format_1"


def resume(stored):
    shutil.copytree(stored, "run")
    keys = {"dataset": stored / "input-graph", "embed_size": 4, "threads": 1}
    return pgl_dist.train("recommend", output="run", resume=True, **keys)


@pytest.mark.parametrize("version", [1, 2])
def test_a_finished_run_gives_the_lists_and_scores_that_it_gave(version):
    stored = FIXTURES / f"recommender_format_{version}"
    run = pgl_dist.load_run(stored / "finished")
    with (stored / "lists.csv").open() as file:
        users, _, items, scores = zip(*list(csv.reader(file))[1:], strict=True)
    lists = run.recommend(users, top=4).to_arrow()
    assert lists["target"].to_pylist() == list(items)
    for table in (lists, run.score(list(zip(users, items, strict=True))).to_arrow()):
        assert table["score"].to_pylist() == pytest.approx(list(map(float, scores)), rel=1e-4)


def test_resuming_a_finished_run_of_format_1_leaves_it_as_it_is():
    resume(FIRST / "finished")
    assert not list(Path("run").rglob("reach"))


@pytest.mark.parametrize("improves", [False, True])
def test_an_unfinished_run_of_format_1_resumes(monkeypatch, improves):
    def challenge(self, best, filters, start):
        return best._replace(filters=filters, ndcg=1.0) if improves else best

    monkeypatch.setattr(Tuner, "challenge", challenge)
    run = resume(FIRST / "stopped")
    [before] = FIRST.glob("stopped/checkpoint/*/basis")
    basis, reach = (TensorFile(run.file("model") / name).read() for name in ("basis", "reach"))
    assert np.array_equal(basis, TensorFile(before).read()) != improves
    assert (reach[0] < 300) == improves
    assert len(run.result["loss"]) == 3 and len(list(run.recommend(top=2))) == 600


def test_a_model_of_a_newer_format_is_refused():
    with pytest.raises(UserError, match="Upgrade pgl-dist"):
        Model.of_tensors({"format": np.array([4])}.__getitem__, None)

"""Runs of earlier releases whose `propagate=true` meant ProNE's propagation."""

import shutil
from pathlib import Path

import numpy as np
import pytest

import pgl_dist
from tests.support.paths import ROOT

RUNS = ROOT / "tests" / "fixtures" / "run_format_1"


@pytest.fixture(autouse=True)
def graph():
    shutil.copytree(RUNS / "graph", "graph")


def propagated(state):
    """A copy of the stored run, as if it had been given propagate=true."""
    shutil.copytree(RUNS / "skipgram" / state, "run")
    config = Path("run/config.yaml")
    config.write_text(config.read_text().replace("propagate: false", "propagate: true"))


def test_a_finished_one_scores_by_its_tables_and_starts_others_from_its_vectors():
    propagated("finished")
    plain = pgl_dist.load_run(RUNS / "skipgram" / "finished")
    vectors = np.ascontiguousarray(plain.embeddings[:, ::-1])
    np.save("run/embeddings.npy", vectors)
    old = pgl_dist.load_run("run")
    assert list(old.recommend(top=3)) == list(plain.recommend(top=3))
    keys = {"dataset": "graph", "embed_size": vectors.shape[1], "epoch": 0}
    assert np.array_equal(pgl_dist.train("deepwalk", init_from=old, **keys).embeddings, vectors)


def test_an_unfinished_one_resumes_and_ends_by_smoothing():
    propagated("stopped")
    run = pgl_dist.train("run/config.yaml", output="run", resume=True)
    assert (run.config.smooth_rounds, len(run.result["loss"])) == ("auto", run.config.epoch)
    np.testing.assert_allclose(np.linalg.norm(run.embeddings, axis=1), 1, atol=1e-5)

"""Folders that earlier releases stored must keep opening. Never rewrite these fixtures."""

import shutil
from pathlib import Path

import numpy as np
import pytest

import pgl_dist
from pgl_dist import UserError
from pgl_dist.config.yaml_text import read_mapping
from pgl_dist.storage.tensor_file import TensorFile
from tests.support.jobs import JOBS
from tests.support.paths import ROOT

FIXTURES = ROOT / "tests" / "fixtures"
RUNS = FIXTURES / "run_format_1"


@pytest.mark.parametrize("trainer", JOBS)
def test_a_finished_run_opens_whole(trainer, cli):
    run = pgl_dist.load_run(RUNS / trainer / "finished")
    assert run.config.trainer == trainer
    assert run.embeddings.shape == (len(run.ids), 4) == (24, 4)
    assert len(run.result["loss"]) == 4 and run.history and run.metrics
    assert run.labels.classes == ("0", "1")
    shutil.copytree(RUNS / "graph", run.config.dataset)  # a GNN's test nodes are found in it
    assert cli("evaluate", run.path)[0] == 0
    run.export("vectors.npz")
    if trainer != "skipgram":
        dataset = FIXTURES / "run_format_1" / "graph"
        assert cli("predict", run.path, "--dataset", dataset, "--output", "out.csv")[0] == 0


@pytest.mark.parametrize("trainer", JOBS)
def test_a_stopped_run_resumes_to_the_stored_result(trainer):
    shutil.copytree(RUNS / trainer / "stopped", "run")
    run = pgl_dist.train("run/config.yaml", dataset=RUNS / "graph", output="run", resume=True)
    finished = pgl_dist.load_run(RUNS / trainer / "finished")
    assert list(run.ids) == list(finished.ids)
    np.testing.assert_allclose(run.embeddings, finished.embeddings, atol=1e-4)


def test_a_warm_start_in_checkpoint_format_2_resumes_without_its_source():
    shutil.copytree(FIXTURES / "checkpoint_format_2" / "stopped", "run")
    run = pgl_dist.train("run/config.yaml", dataset=RUNS / "graph", output="run", resume=True)
    finished = np.load(FIXTURES / "checkpoint_format_2" / "finished.npy")
    np.testing.assert_allclose(run.embeddings, finished, atol=1e-4)


def test_a_float16_run_in_format_2_opens_and_resumes():
    finished = pgl_dist.load_run(FIXTURES / "run_format_2" / "finished")
    assert finished.embeddings.shape == (len(finished.ids), 8) and finished.metrics
    assert TensorFile(finished.path / "model" / "node_embedding_part0").dtype == np.float16
    shutil.copytree(FIXTURES / "run_format_2" / "stopped", "run")
    run = pgl_dist.train("run/config.yaml", output="run", resume=True)
    # Another CPU may round a few values the other way, by float16's last place.
    np.testing.assert_allclose(run.embeddings, finished.embeddings, atol=2e-3)


def test_the_users_own_config_file_resumes_an_earlier_run():
    shutil.copytree(RUNS / "sampled" / "stopped", "run")
    shutil.copy("run/config.yaml", "mine.yaml")
    job = {"dataset": RUNS / "graph", "output": "run", "resume": True}
    with pytest.raises(UserError, match="seed was 0 and is now 1"):
        pgl_dist.train({**read_mapping(Path("mine.yaml")), "seed": 1}, **job)
    finished = pgl_dist.load_run(RUNS / "sampled" / "finished")
    run = pgl_dist.train("mine.yaml", **job)
    np.testing.assert_allclose(run.embeddings, finished.embeddings, atol=1e-4)


def test_a_finished_earlier_run_is_not_passed_off_as_a_longer_one():
    shutil.copytree(RUNS / "skipgram" / "finished", "run")
    assert pgl_dist.train("deepwalk", output="run", resume=True, epoch=4).config.epoch == 4
    with pytest.raises(UserError, match="epoch was 4 and is now 9"):
        pgl_dist.train("deepwalk", output="run", resume=True, epoch=9)


def test_a_graph_store_in_format_3_opens():
    graph = pgl_dist.load_graph(FIXTURES / "graph_format_3")
    assert (graph.num_nodes, graph.num_edges, graph.weighted) == (40, 120, True)
    assert graph.ids[0] == "n0" and graph.labels.classes == ("k0", "k1")
    assert graph.feature_matrix.shape[0] == 40


def test_a_run_in_format_3_predicts_without_its_dataset_and_resumes():
    stored = FIXTURES / "run_format_3"
    finished = pgl_dist.load_run(stored / "finished")
    assert finished.history and finished.metrics
    predicted = np.load(stored / "predicted.npy")
    np.testing.assert_allclose(finished.predict().values, predicted, atol=1e-4)
    shutil.copytree(stored / "stopped", "run")
    run = pgl_dist.train("run/config.yaml", dataset=FIXTURES / "graph_format_3", resume=True)
    np.testing.assert_allclose(run.embeddings, finished.embeddings, atol=1e-4)


@pytest.mark.parametrize(("number", "link_score"), [(3, "dot"), (4, "fitted")])
def test_a_smoothed_run_scores_links_as_it_did_and_resumes_by_its_recipe(number, link_score):
    stored = FIXTURES / f"smoothed_run_format_{number}"
    finished = pgl_dist.load_run(stored / "finished")
    assert finished.config.link_score == link_score
    scores = [score for *_, score in finished.recommend(top=3)]
    np.testing.assert_allclose(scores, np.load(stored / "scores.npy"), atol=1e-3)

    shutil.copytree(stored / "stopped", "run")
    keys = {"dataset": FIXTURES / "graph_format_3", "output": "run", "resume": True}
    keys |= {"embed_size": 8, "num_emb_part": 1, "batch_size": 8, "deterministic": True}
    with pytest.raises(ZeroDivisionError):
        pgl_dist.train("fast", log_every=1, callback=lambda _: 1 / 0, **keys)
    run = pgl_dist.train("fast", **keys)
    assert (run.config.epoch, run.config.link_score) == (finished.config.epoch, link_score)
    assert run.config.smooth_detail == (0 if number == 3 else None)
    tables = [TensorFile(r.file("model") / "node_embedding_part0").read() for r in (run, finished)]
    np.testing.assert_allclose(*tables, atol=1e-4)

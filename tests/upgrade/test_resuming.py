"""Which stored run a job resumes, and with which keys. Never rewrite these fixtures."""

import shutil
from pathlib import Path

import pytest

import pgl_dist
from pgl_dist import UserError
from pgl_dist.config.yaml_text import format_yaml, read_mapping
from pgl_dist.job_config import build_config
from pgl_dist.storage.versions import read_run_marker, write_sealed
from tests.support.paths import ROOT

FIXTURES = ROOT / "tests" / "fixtures"
THIRD = FIXTURES / "smoothed_run_format_3"
FOURTH = FIXTURES / "smoothed_run_format_4"
JOB = {"dataset": FIXTURES / "graph_format_3", "resume": True, "deterministic": True}
JOB |= {"embed_size": 8, "num_emb_part": 1, "batch_size": 8, "threads": 1}


def copy_with_keys(stored, **keys):
    """Of format 1 or 2, whose keys are only in config.yaml."""
    path = shutil.copytree(stored, Path("run")) / "config.yaml"
    path.write_text(format_yaml(read_mapping(path) | keys))


def test_an_earlier_run_is_found_in_the_default_folder():
    shutil.copytree(FOURTH / "finished", "runs/deepwalk-graph_format_3")
    shutil.copytree(THIRD / "stopped", "runs/deepwalk-graph_format_3-2")
    run = pgl_dist.train("fast", **JOB)
    assert (run.path.name, run.config.epoch) == ("deepwalk-graph_format_3-2", 3)


@pytest.mark.parametrize(
    ("replaced", "successor", "link_score"), [(THIRD, FOURTH, "fitted"), (FOURTH, THIRD, "dot")]
)
def test_a_job_that_overwrites_a_run_resumes_with_its_own_keys(replaced, successor, link_score):
    shutil.copytree(replaced / "finished", "run")
    shutil.copytree(successor / "stopped", "run/.successor")
    assert pgl_dist.train("fast", output="run", **JOB).config.link_score == link_score


@pytest.mark.parametrize("state", ["finished", "stopped"])
def test_a_run_of_format_3_is_not_passed_off_as_another_job(state):
    shutil.copytree(THIRD / state, "run")
    with pytest.raises(UserError, match="epoch was 3 and is now 40"):
        pgl_dist.train("best", output="run", **JOB)
    with pytest.raises(UserError, match="the graph or its node data has changed"):
        pgl_dist.train("fast", output="run", **JOB | {"dataset": "generated:nodes=40"})


def test_a_finished_run_of_format_3_is_left_as_it_is():
    shutil.copytree(THIRD / "finished", "run")
    assert pgl_dist.train("fast", output="run", **JOB).config.link_score == "dot"
    assert Path("run/run.json").read_bytes() == (THIRD / "finished" / "run.json").read_bytes()


def test_a_recipe_takes_this_machine_and_not_the_one_that_began_the_run():
    marker = shutil.copytree(THIRD / "stopped", Path("run")) / "run.json"
    content = read_run_marker(marker.parent)
    content["keys"]["device"] = "gpu"
    write_sealed(marker, content)
    assert build_config("fast", {"output": "run", "resume": True}).device == "auto"


def test_a_run_that_ended_by_prone_can_be_trained_again():
    copy_with_keys(FIXTURES / "run_format_1" / "skipgram" / "finished", propagate=True)
    assert pgl_dist.train("run/config.yaml", output="run", resume=True).config.smooth_rounds == 0
    assert build_config("run/config.yaml", {}).smooths


def test_a_run_of_format_1_keeps_the_rounds_that_a_later_release_gave_it():
    copy_with_keys(FIXTURES / "run_format_1" / "skipgram" / "stopped", propagate=True)
    job = {"dataset": FIXTURES / "run_format_1" / "graph", "output": "run", "resume": True}
    with pytest.raises(ZeroDivisionError):
        pgl_dist.train("deepwalk", log_every=1, callback=lambda _: 1 / 0, **job)
    marker = read_run_marker(Path("run"))
    marker["keys"]["smooth_rounds"] = 5
    write_sealed(Path("run/run.json"), marker)
    assert pgl_dist.train("deepwalk", **job).config.smooth_rounds == 5


def test_a_finished_run_accepts_the_hold_out_by_its_earlier_name():
    keys = {"holdout": 0.2, "holdout_by": "time", "time_column": "time"}
    copy_with_keys(FIXTURES / "run_format_2" / "finished", **keys)
    run = pgl_dist.train("deepwalk", output="run", resume=True, **keys)
    assert run.config.holdout_by == "latest"

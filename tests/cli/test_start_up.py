"""A job imports only what it needs, since starting is a large share of a small job."""

import subprocess
import sys
from importlib.util import find_spec

import pytest

from pgl_dist.config.families import is_text_key, trainers

LIBRARIES = ["cupy", "dateutil", "networkx", "paddle", "pandas", "pyarrow.compute", "sklearn"]
OWN_MODULES = [
    "data.datasets",
    "data.nodes.files",
    "data.nodes.labels",
    "data.readers.folders",
    "data.readers.markup",
    "devices.device",
    "distributed.launch",
    "evaluation.holdout",
    "evaluation.links",
    "partition",
    "runs.fitted",
]


def modules_of_fast(*keys):
    script = "import sys; from pgl_dist.cli import main\ntry: main()\nfinally: print(*sys.modules)"
    words = ["train", "fast", "device=cpu", "output=run", *keys]
    done = subprocess.run(
        [sys.executable, "-c", script, *words], capture_output=True, text=True, check=True
    )
    return set(done.stdout.splitlines()[-1].split())


@pytest.mark.parametrize("text", ["1 2\n2 3\n3 1\n3 4\n", "source,target\na,b\nb,c\nc,a\nc,d\n"])
def test_fast_imports_no_other_command_trainer_reader_or_heavy_library(write, text):
    modules = modules_of_fast(f"dataset={write('edges.txt', text)}", "eval_every=0")
    commands = {name for name in modules if name.startswith("pgl_dist.cli.commands.")}
    assert commands == {"pgl_dist.cli.commands.train"}
    others = {
        spec.schema_name.partition(":")[0] for n, spec in trainers().items() if n != "skipgram"
    }
    own = {f"pgl_dist.{name}" for name in OWN_MODULES}
    assert all(map(find_spec, own))
    assert not modules & {*others, *own, *LIBRARIES, "scipy"}


@pytest.mark.slow
def test_scoring_labels_imports_no_heavy_library(write):
    edges = write("edges.txt", "1 2\n2 3\n3 1\n3 4\n")
    labels = write("labels.txt", "1 x\n2 x\n3 y\n4 y\n")
    modules = modules_of_fast(f"dataset={edges}", f"labels={labels}")
    assert "pgl_dist.evaluation.probe" in modules
    assert not modules & {*LIBRARIES, "scipy"}


@pytest.mark.parametrize("words", [["--help"], ["--help", "train"]])
def test_the_help_still_lists_every_command(cli, words):
    assert {"train", "evaluate", "walks"} <= set(cli(*words)[1].split())


@pytest.mark.parametrize("trainer", trainers())
def test_the_trainers_agree_on_which_keys_are_text(trainer):
    schema = trainers()[trainer].schema
    assert set(filter(is_text_key, schema.model_fields)) == schema.flagged("text")

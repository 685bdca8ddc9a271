"""A job imports only what it needs, since starting is a large share of a small job."""

import subprocess
import sys

import pytest

from pgl_dist.config.families import is_text_key, trainers


def test_fast_imports_no_other_command_trainer_or_heavy_library(write):
    edges = write("edges.txt", "1 2\n2 3\n3 1\n3 4\n")
    script = "import sys; from pgl_dist.cli import main\ntry: main()\nfinally: print(*sys.modules)"
    words = ["train", "fast", f"dataset={edges}", "device=cpu", "eval_every=0", "output=run"]
    done = subprocess.run(
        [sys.executable, "-c", script, *words], capture_output=True, text=True, check=True
    )
    modules = set(done.stdout.splitlines()[-1].split())
    commands = {name for name in modules if name.startswith("pgl_dist.cli.commands.")}
    assert commands == {"pgl_dist.cli.commands.train"}
    others = {
        spec.schema_name.partition(":")[0] for n, spec in trainers().items() if n != "skipgram"
    }
    assert not modules & {*others, "paddle", "pandas", "pyarrow.compute", "scipy", "sklearn"}


@pytest.mark.parametrize("words", [["--help"], ["--help", "train"]])
def test_the_help_still_lists_every_command(cli, words):
    assert {"train", "evaluate", "walks"} <= set(cli(*words)[1].split())


@pytest.mark.parametrize("trainer", trainers())
def test_the_trainers_agree_on_which_keys_are_text(trainer):
    schema = trainers()[trainer].schema
    assert set(filter(is_text_key, schema.model_fields)) == schema.flagged("text")

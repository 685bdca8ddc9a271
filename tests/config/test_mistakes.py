"""Absurd values get one message, and a suggestion is made only where it helps."""

import pytest

import pgl_dist
from pgl_dist import UserError
from pgl_dist.config.families import trainers
from pgl_dist.job_config import build_config

HUGE = 10**23


@pytest.mark.parametrize("trainer", trainers())
def test_no_key_takes_a_number_that_the_kernels_cannot_hold(trainer):
    for name in set(trainers()[trainer].schema.model_fields) - {"seed", "trainer", "model"}:
        for value in (HUGE, [HUGE, 2], 1e300):
            with pytest.raises(UserError, match=f"{name}=.* is too large"):
                build_config({"trainer": trainer}, {name: value})


@pytest.mark.parametrize("hops", [10**6, HUGE])
def test_absurd_hops(cli, hops):
    words = ["--parts", 2, "--output", "parts", "partition_method=greedy", f"hops={hops}"]
    code, _, errors = cli("partition", "generated:nodes=50", *words)
    assert code == 2 and f"hops={hops}" in errors and "Traceback" not in errors


def test_a_cache_larger_than_any_float_holds_every_row():
    keys = {"dataset": "generated:nodes=50,features=4", "epoch": 1, "cache": "9" * 400 + "GB"}
    run = pgl_dist.train("sage_sampled", **keys)
    assert [r["cache_miss_rate"] for r in run.history if r["kind"] == "epoch"] == [0]


@pytest.mark.parametrize("path", [".", "", "new/.."])
def test_saving_a_graph_as_the_working_folder(path):
    with pytest.raises(UserError, match=r"new (file or )?folder"):
        pgl_dist.generate_graph(nodes=10).save(path)


@pytest.mark.parametrize(
    ("recipe", "name", "meant"),
    [
        ("deepwalk", "dim", "embed_size"),
        ("sage_full", "dim", "hidden_size"),
        ("sage_full", "embed_size", "hidden_size"),
        ("deepwalk", "lr", "learning_rate"),
        ("deepwalk", "walk_length", "walk_len"),
        ("deepwalk", "Epochs", "epoch"),
        ("deepwalk", "sede", "seed"),
        ("sage_sampled", "win_size", None),
        ("sage_sampled", "walk_len", None),
        ("deepwalk", "dropout", None),
        ("deepwalk", "colour", None),
    ],
)
def test_suggestions(recipe, name, meant):
    with pytest.raises(UserError) as refusal:
        build_config(recipe, {name: 1})
    text = str(refusal.value)
    assert f"Did you mean '{meant}'?" in text if meant else "Did you mean" not in text

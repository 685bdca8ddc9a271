"""Which GPUs the launcher and its ranks see."""

import os
from pathlib import Path

import pytest

from pgl_dist.distributed import launch
from tests.devices.mock_host import mock_host
from tests.support.ranks import finish, start_fleetrun


@pytest.mark.older_stack
def test_cpu_ranks_may_outnumber_the_gpus_and_see_none(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0")
    note = 'echo "[${CUDA_VISIBLE_DEVICES-unset}] $FLAGS_selected_gpus" > rank-$PADDLE_TRAINER_ID'
    finish(start_fleetrun(3, "sh", "-c", note))
    assert [path.read_text() for path in Path().glob("rank-*")] == ["[] \n"] * 3


@pytest.mark.older_stack
def test_gpu_ranks_take_the_first_visible_cards(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "5,2,7")
    note = 'echo "$CUDA_VISIBLE_DEVICES $FLAGS_selected_gpus" > rank-$PADDLE_TRAINER_ID'
    options = ["--enable_gpu_log", "false"]  # which needs nvidia-smi
    finish(start_fleetrun(2, "sh", "-c", note, options=options, device="gpu"))
    assert [Path(f"rank-{rank}").read_text() for rank in "01"] == ["5,2,7 0\n", "5,2,7 1\n"]


@pytest.mark.parametrize(("visible", "device"), [(None, "gpu"), ("", "cpu"), ("1", "cpu")])
def test_ranks_are_told_the_launchers_choice(monkeypatch, cli, visible, device):
    calls = []
    mock_host(monkeypatch, ["A100"] * 2, paddle="3.3", visible=visible)
    monkeypatch.setattr(launch, "launch", lambda *arguments: calls.append(arguments))
    assert cli("train", "deepwalk", "device=auto", "--ranks", 2)[0] == 0
    assert calls == [(["train", "deepwalk", f"device={device}"], 2, device)]


def test_without_paddle_one_rank_may_restart_and_two_are_refused(monkeypatch, cli, write):
    write("no-paddle/paddle.py", "raise ModuleNotFoundError('no Paddle', name='paddle')")
    monkeypatch.setenv("PYTHONPATH", os.path.abspath("no-paddle"), prepend=os.pathsep)  # noqa: PTH100
    mock_host(monkeypatch)
    words = ["train", "dataset=generated:nodes=50", "epoch=1", "eval_every=0"]
    code, out, _ = cli(*words, "--restarts", 1)
    assert code == 0 and "embeddings.npy" in out
    code, _, err = cli(*words, "--ranks", 2)
    assert code == 2 and "needs Paddle" in err

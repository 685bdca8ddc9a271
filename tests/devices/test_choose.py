from itertools import product
from types import SimpleNamespace

import pytest

from pgl_dist import UserError
from pgl_dist.cli.commands import doctor
from pgl_dist.devices import paddle_build
from pgl_dist.devices.choose import choose_device, choose_device_for_ranks
from pgl_dist.devices.paddle_import import import_paddle
from tests.devices.mock_host import CARDS, mock_host

RUNS_ON = {None: [], "cpu": [], "2.6": ["V100", "A100", "L4"], "3.3": list(CARDS)}


@pytest.mark.parametrize("ranks", [1, 2])
@pytest.mark.parametrize("engine", ["fused", "auto", "program"])
def test_each_mix_of_card_cupy_and_paddle(monkeypatch, engine, ranks):
    monkeypatch.setenv("PADDLE_TRAINERS_NUM", str(ranks))
    for card, cupy, paddle, visible in product(CARDS, [False, True], RUNS_ON, [None, ""]):
        by_cupy, by_paddle = cupy and card != "V100", card in RUNS_ON[paddle]
        works = {"fused": by_cupy, "auto": by_cupy or by_paddle, "program": by_paddle}[engine]
        works = works and (ranks == 1 or by_paddle) and visible is None
        mix, expected = (card, cupy, paddle, visible), "gpu" if works else "cpu"
        with monkeypatch.context() as patch:
            opened = mock_host(patch, [card] * 2, cupy, paddle, visible)
            if ranks > 1:
                assert choose_device_for_ranks("auto", engine, ranks) == expected, mix
            assert choose_device("cpu", engine) == "cpu"
            assert not opened, mix
            assert choose_device("auto", engine) == expected, mix
            if ranks == 1 and by_cupy and engine != "program":
                assert "Paddle" not in opened, mix


@pytest.mark.parametrize(
    ("host", "engine", "message"),
    [
        ({"cards": ["H100"], "paddle": "2.6"}, "program", r"no code for the H100.*install.* 3\.3"),
        ({"cards": ["H100"], "paddle": "cpu"}, "auto", "CuPy is not installed.*CPUs only"),
        ({"cards": ["H100"], "cupy": True}, "program", "Paddle is not installed"),
        ({"cards": ["H100"], "paddle": "3.3", "visible": ""}, "program", "DEVICES='' leaves no"),
        ({"cupy": True, "paddle": "3.3"}, "auto", "but this host has no NVIDIA driver. The"),
    ],
)
def test_a_refusal_names_the_cause(monkeypatch, host, engine, message):
    mock_host(monkeypatch, **host)
    with pytest.raises(UserError, match=message):
        choose_device("gpu", engine)


@pytest.mark.parametrize(
    ("cards", "visible", "warns"), [(["A100"], None, True), (["A100"], "", False), (None,) * 3]
)
def test_an_idle_card_is_warned_of_unless_hidden(monkeypatch, caplog, cards, visible, warns):
    mock_host(monkeypatch, cards, paddle="cpu", visible=visible)
    assert choose_device("auto") == "cpu"
    assert ("THE GPU IS NOT USED" in caplog.text) == bool(warns)


def test_a_launcher_counts_the_cards_and_checks_each_that_it_takes(monkeypatch):
    mock_host(monkeypatch, ["A100", "H100", "L4"], paddle="2.6", visible="0,2,1")
    assert choose_device_for_ranks("gpu", "program", 2) == "gpu"
    assert choose_device_for_ranks("auto", "program", 3) == "cpu"
    with pytest.raises(UserError, match="no code for the H100"):
        choose_device_for_ranks("gpu", "program", 3)


@pytest.mark.parametrize("wanted", ["auto", "gpu"])
def test_more_ranks_than_usable_cards_are_refused(monkeypatch, wanted):
    mock_host(monkeypatch, ["A100"] * 2, paddle="3.3")
    with pytest.raises(UserError, match="Use --ranks 2, or set device=cpu"):
        choose_device_for_ranks(wanted, "program", 4)
    assert choose_device_for_ranks("cpu", "program", 4) == "cpu"


@pytest.mark.older_stack
def test_the_trial_finds_zeros_and_a_missing_library(monkeypatch):
    paddle, trial = import_paddle(), paddle_build.trial_obstacle.__wrapped__
    monkeypatch.setattr(paddle, "CUDAPlace", lambda number: paddle.CPUPlace())
    assert trial() is None
    monkeypatch.setattr(paddle, "matmul", lambda x, y: x * 0)
    assert "wrong values" in trial()

    def no_library(x, y):
        raise RuntimeError("libcublas.so: cannot open\nshared object file")

    monkeypatch.setattr(paddle, "matmul", no_library)
    assert "libcublas.so: cannot open shared" in trial()
    assert ("libcudnn.so" in trial()) == paddle.__version__.startswith("2.")


@pytest.mark.parametrize(
    ("host", "code", "lines"),
    [
        (
            {"cards": ["H100"], "cupy": True},
            0,
            [
                "ok      NVIDIA driver: runs CUDA up to 12.4",
                "ok      cards: H100 (sm_90)",
                "ok      CuPy: cupy-cuda12x 13.4",
                "absent  Paddle",
                "ok      fused engine on a GPU: engine=fused device=gpu",
                "absent  2 ranks",
            ],
        ),
        (
            {"cards": ["H100"] * 2, "paddle": "3.3"},
            0,
            ["absent  CuPy", "CUDA 12.6, sm_70, sm_80, sm_90", "ok      NCCL: 2.25.1"],
        ),
        (
            {"cards": ["H100"] * 2, "paddle": "2.6"},
            1,
            ["FAILED  Paddle: Paddle 2.6.2 has no code", "FAILED  NCCL"],
        ),
    ],
)
def test_doctor_reports_the_host(monkeypatch, cli, host, code, lines):
    mock_host(monkeypatch, **host)
    wheels = [SimpleNamespace(name="cupy-cuda12x", version="13.4")] if host.get("cupy") else []
    monkeypatch.setattr(doctor.metadata, "distributions", lambda: wheels)
    monkeypatch.setattr(doctor, "_train", lambda *words: " ".join(words))
    status, out, _ = cli("doctor")
    assert (status, [line for line in lines if line not in out]) == (code, []), out

"""A test that takes `device` or `gpu` runs on the emulator, and on a card if there is one."""

import platform

import pytest

from pgl_dist.devices import cuda
from tests.cuda.emulator import EmulatedDevice, plug_in

REAL = pytest.param(None, marks=pytest.mark.cupy, id="card")


def _device(emulated):
    if emulated is None:
        return cuda.open_device()
    if platform.machine() != "x86_64":
        pytest.skip("the emulator's fibers are written for x86-64")
    return EmulatedDevice(*emulated)


@pytest.fixture(
    params=[("forward", 90), ("backward", 75), ("shuffled", 90), REAL],
    ids=lambda emulated: "-sm_".join(map(str, emulated)),
)
def device(request):
    """A Device, with its threads in each order. The older card has less shared memory."""
    return _device(request.param)


@pytest.fixture(params=[pytest.param(("shuffled", 90), id="emulated"), REAL])
def gpu(request, monkeypatch):
    """The Device that whole jobs with device=gpu run on."""
    return plug_in(monkeypatch, _device(request.param))


@pytest.fixture
def emulated(monkeypatch):
    """The same, for tests that read the emulator's log or set its limits."""
    return plug_in(monkeypatch, _device(("forward", 90)))

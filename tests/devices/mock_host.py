"""A host with any driver, cards, CuPy and Paddle build, as the package would find them."""

import ctypes
import os
from importlib import metadata
from types import SimpleNamespace

from pgl_dist.devices import choose, cuda, host, paddle_build, paddle_import

CARDS = {"V100": 70, "A100": 80, "L4": 89, "H100": 90}
BUILDS = {
    "cpu": ("paddlepaddle", "3.3.1", {}),
    "2.6": ("paddlepaddle-gpu", "2.6.2", {"cuda": lambda: "11.8", "cudnn": lambda: "8.6.0"}),
    "3.3": (
        "paddlepaddle-gpu",
        "3.3.1",
        {"cuda": lambda: "12.6", "cuda_archs": lambda: [70, 80, 90], "nccl": lambda: "22501"},
    ),
}


class Driver:
    """The calls of libcuda.so.1 that we make."""

    def __init__(self, cards):
        visible = os.environ.get("CUDA_VISIBLE_DEVICES")
        numbers = range(len(cards)) if visible is None else filter(None, visible.split(","))
        self.cards = [cards[int(number)] for number in numbers]

    def cuInit(self, flags):
        return 0 if self.cards else 100

    def cuDriverGetVersion(self, answer):
        answer._obj.value = 12040

    def cuDeviceGetCount(self, answer):
        answer._obj.value = len(self.cards)

    def cuDeviceGet(self, answer, number):
        answer._obj.value = number

    def cuDeviceGetName(self, name, length, device):
        name.value = self.cards[device].encode()

    def cuDeviceGetAttribute(self, answer, attribute, device):
        answer._obj.value = divmod(CARDS[self.cards[device]], 10)[(75, 76).index(attribute)]


def mock_host(monkeypatch, cards=None, cupy=False, paddle=None, visible=None):
    """`cards=None` is a host without a driver. Returns a list that notes each card opened."""
    opened, load = [], ctypes.CDLL
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    if visible is not None:
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)

    def library(name, *more, **options):
        if name == "libcuda.so.1" and cards is not None:
            return Driver(cards)
        return load(
            "absent.so" if name in ("libcuda.so.1", "libnccl.so") else name, *more, **options
        )

    def open_device():
        if not (seen := Driver(cards).cards[host.own_gpu() :]):
            raise RuntimeError("cudaErrorNoDevice")
        opened.append("CuPy")
        card = SimpleNamespace(name=seen[0], capability=CARDS[seen[0]])
        return SimpleNamespace(card=card, launcher=lambda source, kernel: None)

    wheel, number, facts = BUILDS.get(paddle, (None, None, {}))
    build = SimpleNamespace(
        __version__=number,
        version=SimpleNamespace(**facts),
        is_compiled_with_cuda=lambda: paddle != "cpu",
    )
    version = metadata.version

    def wheel_version(name):
        return number if name == wheel else version("absent" if "paddle" in name else name)

    monkeypatch.setattr(ctypes, "CDLL", library)
    monkeypatch.setattr(metadata, "version", wheel_version)
    monkeypatch.setattr(cuda, "open_device", open_device)
    monkeypatch.setattr(choose, "trial_obstacle", lambda: opened.append("Paddle"))
    for module in (cuda, choose):
        monkeypatch.setattr(module, "find_spec", lambda name: cupy or None)
    for module in (paddle_build, paddle_import):
        monkeypatch.setattr(module, "import_paddle", lambda: build)
    return opened

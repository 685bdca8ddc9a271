"""This rank's CUDA device. CuPy is imported only on a host that has a driver."""

from functools import cache
from importlib.util import find_spec
from typing import TYPE_CHECKING

from pgl_dist.devices.host import has_nvidia_driver, home_with, own_gpu

if TYPE_CHECKING:
    from pgl_dist.devices.device import Device

OLDEST_CARD = 75
_TRIAL_SOURCE = 'extern "C" __global__ void trial() {}'


def obstacle() -> str | None:
    """Why our kernels cannot run on this rank's GPU, or None if they can."""
    if not has_nvidia_driver():
        return "this host has no NVIDIA driver"
    if find_spec("cupy") is None:
        return "CuPy is not installed (add the extra cuda12 or cuda13)"
    try:
        device = open_device()
        card = device.card
        if card.capability < OLDEST_CARD:
            return f"the {card.name} is sm_{card.capability}, and our kernels need sm_{OLDEST_CARD}"
        device.launcher(_TRIAL_SOURCE, "trial")  # CuPy looks for NVRTC only when it first compiles
    except Exception as error:  # CuPy's errors share no narrower class
        return f"CuPy cannot use GPU {own_gpu()} ({str(error).strip()})"
    return None


@cache
def open_device() -> "Device":
    with home_with(".cupy/kernel_cache"):  # which CuPy's import finds and makes
        from pgl_dist.devices.cupy_device import CupyDevice

    return CupyDevice(own_gpu())


def peak_bytes() -> int:
    """The most that our own kernels' arrays have taken, or 0 if they never ran."""
    return open_device().usage.peak if open_device.cache_info().currsize else 0


def release_memory() -> None:
    """Gives back what is kept of freed arrays, for whatever else uses the card after a job."""
    if open_device.cache_info().currsize:
        open_device().release()

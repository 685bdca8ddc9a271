"""Asks the NVIDIA driver which cards there are. It needs no CuPy or Paddle, and no GPU memory."""

import ctypes
from typing import NamedTuple

from pgl_dist.devices.host import has_nvidia_driver

_LIBRARY = "libcuda.so.1"
_CAPABILITY_MAJOR, _CAPABILITY_MINOR = 75, 76  # of the driver's CUdevice_attribute


class Gpu(NamedTuple):
    name: str
    capability: int  # 90 for sm_90

    def __str__(self) -> str:
        return f"{self.name} (sm_{self.capability})"


def driver_version() -> str | None:
    """The newest CUDA that the driver runs, such as "12.4", or None without a driver."""
    if not has_nvidia_driver():
        return None
    version = _ask("cuDriverGetVersion")
    return f"{version // 1000}.{version % 1000 // 10}"


def visible_gpus() -> list[Gpu]:
    """The cards that CUDA_VISIBLE_DEVICES leaves, in the order that CUDA numbers them."""
    if not has_nvidia_driver() or ctypes.CDLL(_LIBRARY).cuInit(0):
        return []
    return [_describe(_ask("cuDeviceGet", number)) for number in range(_ask("cuDeviceGetCount"))]


def _describe(device: int) -> Gpu:
    name = ctypes.create_string_buffer(256)
    ctypes.CDLL(_LIBRARY).cuDeviceGetName(name, len(name), device)
    major = _ask("cuDeviceGetAttribute", _CAPABILITY_MAJOR, device)
    minor = _ask("cuDeviceGetAttribute", _CAPABILITY_MINOR, device)
    return Gpu(name.value.decode(), 10 * major + minor)


def _ask(function: str, *arguments: int) -> int:
    """Calls a function of the driver that writes an int through its first argument."""
    answer = ctypes.c_int()
    if status := getattr(ctypes.CDLL(_LIBRARY), function)(ctypes.byref(answer), *arguments):
        raise OSError(f"The NVIDIA driver's {function} failed with CUDA error {status}")
    return answer.value

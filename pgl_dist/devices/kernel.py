"""Finds a kernel in csrc/cuda, and checks each launch against its signature."""

import re
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from pgl_dist.devices.device import Device, DeviceArray

WARP = 32
_TYPES = {
    "float": np.float32,
    "double": np.float64,
    "int": np.int32,
    "int32_t": np.int32,
    "int64_t": np.int64,
    "uint64_t": np.uint64,
    "uint8_t": np.uint8,
    "void": None,
}
_SIGNATURE = re.compile(r"^PGL_KERNEL\((\d+), \d+\)\s+(\w+)\(([^)]*)\)", re.M)
_PARAMETER = re.compile(r"\s*(?:const )?(\w+)(\*?)\s+(?:__restrict__\s+)?(\w+)\s*")


def source_folder() -> Path:
    here = Path(__file__).parent
    installed, in_clone = here / "kernel_files", here.parents[1] / "csrc"
    return installed if installed.is_dir() else in_clone


@cache
def kernel_source(file: str) -> str:
    """csrc/cuda/FILE with its includes written out, since CuPy's cache sees only this text."""
    included: set[str] = set()

    def text_of(name: str) -> str:
        if name in included:
            return ""
        included.add(name)
        text = (source_folder() / name).read_text(encoding="utf-8").replace("#pragma once", "")
        return re.sub(r'^#include "(.+)"$', lambda line: text_of(line[1]), text, flags=re.M)

    return text_of(f"cuda/{file}")


@cache
def signatures(source: str) -> dict[str, tuple[int, str]]:
    """By kernel: the threads of its blocks, and its parameters as they are written."""
    plain = re.sub(r"//.*", "", source)
    return {name: (int(threads), rest) for threads, name, rest in _SIGNATURE.findall(plain)}


class Kernel:
    """Arguments go by name. Those given here are kept for every launch, and None is nullptr."""

    def __init__(self, device: Device, file: str, name: str, **kept: Any) -> None:
        self._name, source = name, kernel_source(file)
        self.threads, parameters = signatures(source)[name]
        found = _PARAMETER.findall(parameters)
        self._types = {parameter: (_TYPES[kind], bool(star)) for kind, star, parameter in found}
        self._kept_alive = kept
        self._arguments = dict.fromkeys(self._types) | self._converted(kept)
        self._missing = self._types.keys() - kept.keys()
        self._launch = device.launcher(source, name)

    def launch(self, blocks: int, shared_bytes: int = 0, /, **given: Any) -> None:
        if missing := self._missing - given.keys():
            raise TypeError(f"The kernel {self._name} also needs: {', '.join(sorted(missing))}")
        if blocks:
            arguments: list[Any] = list((self._arguments | self._converted(given)).values())
            self._launch(blocks, self.threads, shared_bytes, arguments)

    def for_each(self, items: int, /, **given: Any) -> None:
        """Launches at least one thread for each item."""
        self.launch(-(-items // self.threads), **given)

    def _converted(self, arguments: dict[str, Any]) -> dict[str, np.generic]:
        return {name: self._convert(name, value) for name, value in arguments.items()}

    def _convert(self, name: str, value: Any) -> Any:
        kind, is_pointer = self._types[name]
        if not is_pointer and kind:
            return kind(value)
        if value is None:
            return np.uint64(0)
        if not isinstance(value, DeviceArray) or (kind and value.dtype != kind):
            raise TypeError(f"{self._name}: {name} must be a device array of {kind}, not {value!r}")
        return np.uint64(value.address)

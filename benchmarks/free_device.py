"""A CUDA device whose kernels take no time, so that a job on it shows the host's share.

Its memory is only addresses. A copy to or from pinned memory is free, since a card makes it by
itself. One with other memory costs the host a pass over it, as the driver's staging does.
"""

import copy
import ctypes
import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from typing import Any
from unittest.mock import patch

import numpy as np
from numpy.typing import DTypeLike

from pgl_dist.devices.device import Card, Device, DeviceArray, Event, Launcher
from pgl_dist.distributed.group import Group

CARD = Card("card with free kernels", 90, 132, 227 * 1024, 228 * 1024)
_STAGING_BYTES = 1 << 22
_NOISE = np.random.default_rng(0).random(_STAGING_BYTES // 4, np.float32)


class _Done:
    def synchronize(self) -> None:
        pass


class FreeDevice(Device):
    """Floats come back as noise, and integers as zeros."""

    def __init__(self, total_bytes: int = 80 << 30) -> None:
        super().__init__(CARD, lambda nbytes: (1 << 60, None))
        self._total_bytes = total_bytes
        self._staging = np.zeros(_STAGING_BYTES, np.uint8)
        self._pools: dict[np.dtype[Any], np.ndarray] = {}

    def pinned(self, shape: tuple[int, ...], dtype: DTypeLike) -> np.ndarray:
        """CuPy keeps pinned memory in a pool. Floats may share theirs, since all are noise."""
        count, kind = math.prod(shape), np.dtype(dtype)
        if kind.kind != "f":
            return np.zeros(count, kind).reshape(shape)
        if len(self._pools.get(kind, ())) < count:
            self._pools[kind] = np.empty(count, kind)
            _fill(self._pools[kind])
        return self._pools[kind][:count].reshape(shape)

    def receive(self, pinned: np.ndarray, source: DeviceArray) -> None:
        if pinned.base is None:  # pinned arrays are views
            _fill(pinned)

    def write(self, target: DeviceArray, values: np.ndarray) -> None:
        source = np.ascontiguousarray(values, target.dtype)
        for start in range(0, source.nbytes, _STAGING_BYTES):
            size = min(_STAGING_BYTES, source.nbytes - start)
            ctypes.memmove(self._staging.ctypes.data, source.ctypes.data + start, size)

    def launcher(self, source: str, kernel: str) -> Launcher:
        def launch(blocks: int, threads: int, shared: int, values: Sequence[np.generic]) -> None:
            pass

        return launch

    def second_queue(self) -> Device:
        return copy.copy(self)

    def record(self) -> Event:
        return _Done()

    def use_stream(self, address: int) -> None:
        pass

    def fill_bytes(self, target: DeviceArray, value: int) -> None:
        pass

    def _free_bytes(self) -> int:
        return self._total_bytes - self.usage.now

    def _copy(self, target: int, source: int, nbytes: int) -> None:
        pass

    _copy_on_second_stream = _copy


def _fill(array: np.ndarray) -> None:
    values = array.reshape(-1)
    noise = _NOISE[: len(values) + 1].astype(array.dtype, copy=False)
    for start in range(0, len(values), len(noise)):
        piece = values[start : start + len(noise)]
        piece[:] = noise[: len(piece)]


@contextmanager
def free_gpu() -> Iterator[None]:
    """Inside it, `device=gpu` takes a FreeDevice, whose exchanges are only counted."""
    device = FreeDevice()

    def exchange(
        group: Group, values: DeviceArray, sent: np.ndarray, got: np.ndarray
    ) -> DeviceArray:
        group.count_traffic(4 * int(sent.sum() - sent[group.rank]))
        return device.empty((int(got.sum()),), np.float32)

    with (
        patch("pgl_dist.devices.cuda.obstacle", return_value=None),
        patch("pgl_dist.devices.cuda.open_device", cache(lambda: device)),
        patch("pgl_dist.devices.tensor_memory.work_in_paddle"),
        patch("pgl_dist.models.skipgram.cuda.engine._check_device"),
        patch("pgl_dist.tables.cuda.exchange_on_device", exchange),
        patch("pgl_dist.distributed.joint_upload.exchange_on_device", exchange),
        patch("pgl_dist.distributed.device_split.exchange_on_device", exchange),
    ):
        yield

"""Paddle's state in this process: its device, its threads and its mode."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from pgl_dist.devices.host import own_gpu
from pgl_dist.devices.paddle_import import import_paddle
from pgl_dist.devices.paddle_private import set_threads


def gpu_count() -> int:
    return int(import_paddle().device.cuda.device_count())


def use_paddle(device: str, threads: int | None = None) -> Any:
    """Makes this rank's device Paddle's current one, and returns its place."""
    paddle = import_paddle()
    if threads:
        set_threads(threads)  # fleetrun sets OMP_NUM_THREADS=1
    return paddle.set_device(f"gpu:{own_gpu()}" if device == "gpu" else "cpu")


def peak_device_mb(device: str) -> float:
    if device != "gpu" or "paddle" not in sys.modules:
        return 0.0
    return float(import_paddle().device.cuda.max_memory_allocated()) / 2**20


@contextmanager
def static_mode() -> Iterator[None]:
    """Everything else in the package, and a user's own code, stays in dynamic mode."""
    paddle = import_paddle()
    was_dynamic = paddle.in_dynamic_mode()
    paddle.enable_static()
    try:
        yield
    finally:
        if was_dynamic:
            paddle.disable_static()


# The Executor would run operators on four threads, whatever `threads` says, and free their outputs
# on a fifth. On a CPU that is slower, and takes twice the memory.
_ONE_THREAD = {"FLAGS_new_executor_serial_run": True, "FLAGS_eager_delete_tensor_gb": -1.0}


@contextmanager
def operators_in_turn() -> Iterator[None]:
    """Wrap the runs of a static program on a CPU in this."""
    paddle = import_paddle()
    before = paddle.get_flags(list(_ONE_THREAD))
    paddle.set_flags(_ONE_THREAD)
    try:
        yield
    finally:
        paddle.set_flags(before)

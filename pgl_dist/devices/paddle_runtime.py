"""Paddle's state in this process: its device, its threads and its mode."""

import logging
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from pgl_dist.devices.host import has_nvidia_driver, paddle_wheels
from pgl_dist.devices.paddle_import import import_paddle
from pgl_dist.devices.paddle_private import set_threads
from pgl_dist.errors import UserError

log = logging.getLogger(__name__)

_GPU_INSTALL = "The README says how to install a GPU build."


def choose_device(wanted: str) -> str:
    """Settles the `device` key to "cpu" or "gpu"."""
    if wanted == "cpu":
        return "cpu"
    if set(paddle_wheels()) == {"paddlepaddle"} or not import_paddle().is_compiled_with_cuda():
        if wanted == "gpu":
            raise UserError(f"device=gpu, but this Paddle is built for CPUs only. {_GPU_INSTALL}")
        if has_nvidia_driver():
            log.warning(
                "THE GPU IS NOT USED: this host has an NVIDIA driver, but Paddle is built for "
                "CPUs only. %s Set device=cpu to silence this.",
                _GPU_INSTALL,
            )
        return "cpu"
    if gpu_count():
        return "gpu"
    if wanted == "gpu":
        raise UserError("device=gpu, but Paddle sees no GPU. Check CUDA_VISIBLE_DEVICES.")
    log.warning("Paddle is built for CUDA but sees no GPU, so the job runs on the CPU.")
    return "cpu"


def gpu_count() -> int:
    return int(import_paddle().device.cuda.device_count())


def use_paddle(device: str, threads: int | None = None) -> Any:
    """Makes this rank's device Paddle's current one, and returns its place."""
    paddle = import_paddle()
    if threads:
        set_threads(threads)  # fleetrun sets OMP_NUM_THREADS=1
    own_gpu = os.environ.get("FLAGS_selected_gpus", "0").split(",")[0]  # noqa: SIM112
    return paddle.set_device(f"gpu:{own_gpu}" if device == "gpu" else "cpu")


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

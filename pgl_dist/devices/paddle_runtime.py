"""Imports Paddle, and chooses the device and the number of threads."""

import gc
import logging
import os
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

from pgl_dist.devices.host import has_nvidia_driver, is_amd_with_avx2, paddle_wheels
from pgl_dist.errors import UserError

log = logging.getLogger(__name__)

_GPU_INSTALL = "The README says how to install a GPU build."


@cache
def import_paddle() -> Any:
    """Paddle takes over a second and 280 MB to import, so only code that needs it calls this."""
    os.environ.setdefault("GLOG_minloglevel", "2")
    if is_amd_with_avx2():
        # Paddle's MKL otherwise takes its SSE code on these CPUs, at a third of the speed.
        os.environ.setdefault("MKL_DEBUG_CPU_TYPE", "5")
    # The import switches on INFO for the root logger, which belongs to the application.
    root = logging.getLogger()
    level, handlers = root.level, list(root.handlers)
    collecting = gc.isenabled()
    gc.disable()  # collections find nothing, and take a quarter of the import's time
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", message="No ccache found")
            import paddle
    except ModuleNotFoundError as error:
        if error.name != "paddle":
            raise
        raise UserError("This job needs Paddle: pip install 'paddlepaddle==3.3.*'") from None
    finally:
        if collecting:
            gc.enable()
    root.setLevel(level)
    root.handlers[:] = handlers
    return paddle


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
        paddle.base.core.set_num_threads(threads)  # fleetrun sets OMP_NUM_THREADS=1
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

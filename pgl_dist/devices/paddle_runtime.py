"""Paddle's state in this process: its device, threads, mode and random generator."""

import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from functools import cache
from typing import Any

import numpy as np

from pgl_dist.devices import cuda
from pgl_dist.devices.host import is_amd_with_avx2, own_gpu, variable_restored
from pgl_dist.devices.paddle_import import import_paddle
from pgl_dist.devices.paddle_private import get_threads, set_host_generator, set_threads
from pgl_dist.errors import UserError

_INT32_MAX = 2**31 - 1
# Where the next `use_paddle` notes how to undo its changes. None once it has, and outside a job.
_undo: ContextVar[ExitStack | None] = ContextVar("undo", default=None)


@contextmanager
def paddle_state_restored() -> Iterator[None]:
    """Gives the caller back whatever `use_paddle` changes inside. It does not import Paddle."""
    with ExitStack() as undo:
        undo.callback(_undo.reset, _undo.set(undo))
        yield


def use_paddle(device: str, threads: int | None = None) -> Any:
    """Makes this rank's device Paddle's current one, and returns its place."""
    paddle = import_paddle()
    if undo := _undo.get():
        _undo.set(None)
        _take_over(paddle, undo)
    if threads:
        set_threads(threads)  # Paddle starts with one
    place = paddle.set_device(f"gpu:{own_gpu()}" if device == "gpu" else "cpu")
    if device == "cpu" and paddle.in_dynamic_mode():
        _choose_mkl_code()
    return place


def _take_over(paddle: Any, undo: ExitStack) -> None:
    """Sets what our code assumes, whatever the caller had: dynamic mode, float32 and gradients."""
    undo.callback(paddle.set_device, paddle.get_device())
    undo.callback(set_threads, get_threads())
    if not paddle.in_dynamic_mode():
        undo.callback(paddle.enable_static)
        paddle.disable_static()
    undo.callback(paddle.set_default_dtype, paddle.get_default_dtype())
    paddle.set_default_dtype("float32")
    undo.enter_context(paddle.enable_grad())


@cache
def _choose_mkl_code() -> None:
    """On AMD, Paddle's MKL takes its SSE code, at a third of the speed, unless this variable is
    set during its first product."""
    if is_amd_with_avx2():
        with variable_restored("MKL_DEBUG_CPU_TYPE"):
            os.environ.setdefault("MKL_DEBUG_CPU_TYPE", "5")
            square = import_paddle().ones([2, 2], "float32")
            square.matmul(square)


def peak_device_mb(device: str) -> float:
    """Of Paddle's tensors or of our kernels' arrays, which on several ranks are among those."""
    if device != "gpu":
        return 0.0
    in_use = "paddle" in sys.modules and import_paddle().is_compiled_with_cuda()
    of_paddle = import_paddle().device.cuda.max_memory_allocated() if in_use else 0
    return float(max(of_paddle, cuda.peak_bytes())) / 2**20


def index_dtype(rows: int, width: int) -> str:
    """For indices into such a tensor. GPU kernels multiply a row by the width in that type."""
    return "int32" if rows * width <= _INT32_MAX else "int64"


@contextmanager
def seeded(key: int) -> Iterator[None]:
    """Inside, Paddle's random operators follow `key`. Its generators then go on as before.

    An operator's own `seed` argument would be slow on a GPU, where it builds a generator for each
    element.
    """
    paddle = import_paddle()
    on_host = paddle.get_rng_state("cpu")
    on_gpus = paddle.get_cuda_rng_state()
    paddle.seed(key % _INT32_MAX + 1)
    try:
        yield
    finally:
        paddle.set_cuda_rng_state(on_gpus)
        set_host_generator(on_host)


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


def refuse_onednn() -> None:
    """With it, a static program runs without an error and computes wrong values."""
    for flag in ("FLAGS_use_mkldnn", "FLAGS_use_onednn"):
        if os.environ.get(flag, "0").lower() not in ("0", "false"):
            raise UserError(f"engine=program gives wrong results with {flag} set. Unset it.")


def persistable_like(name: str, array: Any) -> Any:
    """A variable of the program that is being built. Its scope must be given `array`, which is
    NumPy's or a tensor that holds a table."""
    paddle = import_paddle()
    dtype = array.dtype.name if isinstance(array, np.ndarray) else "float32"
    start = paddle.nn.initializer.Constant(0)  # which is never run
    variable = paddle.static.create_parameter(
        list(array.shape), dtype, name=name, default_initializer=start
    )
    variable.stop_gradient = True
    return variable

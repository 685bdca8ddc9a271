"""Lets our kernels and Paddle's collectives work on the same memory, in one order."""

from typing import Any

from pgl_dist.devices.device import Device
from pgl_dist.devices.paddle_import import import_paddle
from pgl_dist.devices.paddle_private import current_cuda_stream
from pgl_dist.devices.paddle_runtime import use_paddle


def work_in_paddle(device: Device) -> None:
    """From now on, an array's `memory.handle` is a float32 tensor of Paddle's current device."""
    use_paddle("gpu")
    device.use_stream(current_cuda_stream())
    device.allocate = _allocate_tensor
    device.release = _empty_pool


def _empty_pool() -> None:
    paddle = import_paddle()
    if paddle.is_compiled_with_cuda():
        paddle.device.cuda.empty_cache()


def _allocate_tensor(nbytes: int) -> tuple[int, Any]:
    tensor = import_paddle().empty([-(-nbytes // 4)], "float32")
    return tensor.data_ptr(), tensor

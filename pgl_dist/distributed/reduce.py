"""Sums Paddle tensors over the ranks without leaving the device."""

from typing import Any

from pgl_dist.devices.paddle_import import import_paddle
from pgl_dist.distributed.group import Group


def all_reduce_tensor(group: Group, tensor: Any) -> Any:
    """Sums a float32 tensor in place, and returns it."""
    if group.size > 1:
        with group.communicating(group.reduce_cost(4 * int(tensor.size))):
            import_paddle().distributed.all_reduce(tensor)
    return tensor


def begin_all_reduce(group: Group, tensor: Any) -> Any:
    """The same beside the work that is queued next. Later work follows the result's `wait()`."""
    with group.communicating(group.reduce_cost(4 * int(tensor.size))):
        return import_paddle().distributed.all_reduce(tensor, sync_op=False)

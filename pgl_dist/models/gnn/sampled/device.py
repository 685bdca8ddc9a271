"""Features and graphs in a GPU's memory, or in pinned host memory that it reads (`uva`).

Only `place` needs a GPU: the rest runs on any device.
"""

import numpy as np

from pgl_dist.devices.memory import require_memory
from pgl_dist.devices.paddle_import import import_paddle
from pgl_dist.devices.paddle_private import pinned_tensor
from pgl_dist.devices.paddle_runtime import seeded
from pgl_dist.models.gnn.ops.interface import Tensor
from pgl_dist.sampling.blocks import Block, arcs_into, offsets_of
from pgl_dist.sampling.neighbors import Hop

# Later batches may be larger than the first, and CUDA's own memory is not counted.
_SHARE_OF_FREE_MEMORY = 0.75


def place(array: np.ndarray, where: str) -> Tensor:
    """A tensor on the current device, or for `uva` in pinned memory."""
    paddle = import_paddle()
    if where != "uva":
        return paddle.to_tensor(array)
    needs = {"the array": array.nbytes, "its pinned copy": array.nbytes}
    require_memory(needs, "Set data_device and graph_device to cpu, not uva.")
    return pinned_tensor(np.ascontiguousarray(array), int(paddle.get_device().partition(":")[2]))


def device_bytes() -> int:
    return int(import_paddle().device.cuda.get_device_properties().total_memory)


def free_device_bytes() -> int:
    """What a cache may take, once a step has shown what training needs."""
    free = device_bytes() - import_paddle().device.cuda.max_memory_reserved()
    return max(0, int(free * _SHARE_OF_FREE_MEMORY))


class DeviceSampler:
    """Draws neighbours on the device. A draw follows the key and the row's place in the batch.

    `paddle.geometric.sample_neighbors` is not used: on a GPU its seed is always 0, so each step
    would make the same draws.
    """

    def __init__(self, whole: Block, where: str) -> None:
        self._offsets = whole.offsets
        self._sources = place(whole.sources, where)
        self._weights = None if whole.weights is None else place(whole.weights, where)

    def sample(self, rows: np.ndarray, fan_out: int, key: int) -> Hop:
        paddle, starts = import_paddle(), self._offsets[rows]
        degrees = self._offsets[rows + 1] - starts
        counts = degrees if fan_out < 0 else degrees.clip(max=fan_out)
        offsets = offsets_of(counts)
        scale = (degrees.clip(min=1) / counts.clip(min=1)).astype(np.float32)
        if not counts.any():  # Paddle's operators refuse to return nothing
            weights = None if self._weights is None else np.empty(0, np.float32)
            return Hop(rows, offsets, np.empty(0, np.int32), weights, scale)
        if np.array_equal(counts, degrees):
            arcs = paddle.to_tensor(arcs_into(self._offsets, rows)[1])
        else:
            arcs = _draw_arcs(starts, degrees, fan_out, key)
        weights = None if self._weights is None else paddle.gather(self._weights, arcs).numpy()
        return Hop(rows, offsets, paddle.gather(self._sources, arcs).numpy(), weights, scale)


def _draw_arcs(starts: np.ndarray, degrees: np.ndarray, count: int, key: int) -> Tensor:
    """Up to `count` distinct arcs of each row, row after row, by Floyd's algorithm."""
    paddle = import_paddle()
    with seeded(key):
        chances = paddle.rand([count, len(starts), 1], "float64")
    first, degree = (paddle.to_tensor(values[:, None]) for values in (starts, degrees))
    # A shorter row is drawn as if it had `count` arcs, and the ones that it lacks are dropped.
    newest = paddle.to_tensor(degrees.clip(min=count)[:, None] - count)
    chosen = None
    for chance in chances.unbind():
        drawn = paddle.minimum((chance * (newest + 1).astype("float64")).astype("int64"), newest)
        if chosen is not None:
            taken = (chosen == drawn).any(axis=1, keepdim=True)
            drawn = paddle.concat([chosen, paddle.where(taken, newest, drawn)], axis=1)
        chosen, newest = drawn, newest + 1
    return paddle.masked_select(first + chosen, chosen < degree)

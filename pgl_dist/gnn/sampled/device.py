"""Features and graphs in a GPU's memory, or in pinned host memory that it reads (`uva`).

Only `place` needs a GPU: the rest runs on any device.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from pgl_dist.devices.paddle_import import import_paddle
from pgl_dist.devices.paddle_private import pinned_tensor
from pgl_dist.gnn.feature_store import HotRows, Store
from pgl_dist.sampling.blocks import Block
from pgl_dist.sampling.neighbors import Hop

# Later batches may be larger than the first, and CUDA's own memory is not counted.
_SHARE_OF_FREE_MEMORY = 0.75


def place(array: np.ndarray, where: str) -> Any:
    """A tensor on the current device, or for `uva` in pinned memory."""
    paddle = import_paddle()
    if where != "uva":
        return paddle.to_tensor(array)
    # The tensor pins this copy's pages, and keeps it alive.
    return pinned_tensor(np.array(array), int(paddle.get_device().partition(":")[2]))


def device_bytes() -> int:
    return int(import_paddle().device.cuda.get_device_properties().total_memory)


def free_device_bytes() -> int:
    """What a cache may take, once a step has shown what training needs."""
    free = device_bytes() - import_paddle().device.cuda.max_memory_reserved()
    return max(0, int(free * _SHARE_OF_FREE_MEMORY))


@dataclass(frozen=True)
class Fetched:
    """What the host contributes to one read of a `DeviceCache`."""

    slots: np.ndarray  # int32 [rows], -1 for a miss
    missed: np.ndarray  # int64 [misses]: places in `slots`
    values: np.ndarray  # float32 [misses, width]


class DeviceCache:
    """Hot rows in a tensor. `fetch` may run ahead on any thread, and `tensor` completes it."""

    def __init__(self, behind: Store, hot: HotRows, values: Any) -> None:
        self._behind, self._hot, self._values = behind, hot, values

    def fetch(self, rows: np.ndarray) -> Fetched:
        slots, missed = self._hot.find(rows)
        return Fetched(slots, missed, self._behind.read(rows[missed]))

    def tensor(self, fetched: Fetched) -> Any:
        paddle = import_paddle()
        if len(fetched.missed) == len(fetched.slots):
            return paddle.to_tensor(fetched.values)
        found = paddle.gather(self._values, paddle.to_tensor(fetched.slots.clip(min=0)))
        if not len(fetched.missed):
            return found
        missed, values = paddle.to_tensor(fetched.missed), paddle.to_tensor(fetched.values)
        return paddle.scatter_(found, missed, values)


class DeviceSampler:
    """Samples with `paddle.geometric`, whose draws no seed controls."""

    def __init__(self, whole: Block, where: str) -> None:
        self._whole = whole
        self._sources = place(whole.sources.astype(np.int64), where)
        self._offsets = place(whole.offsets, "gpu")
        weighted = whole.weights is not None
        self._arcs = place(np.arange(len(whole.sources)), where) if weighted else None

    def sample(self, rows: np.ndarray, fan_out: int, key: int) -> Hop:
        paddle, whole = import_paddle(), self._whole
        degrees = whole.offsets[rows + 1] - whole.offsets[rows]
        counts = degrees if fan_out < 0 else degrees.clip(max=fan_out)
        sources, arcs = np.empty(0, np.int32), np.empty(0, np.int64)
        if counts.any():  # the operator refuses to return nothing
            drawn = paddle.geometric.sample_neighbors(
                self._sources,
                self._offsets,
                paddle.to_tensor(rows.astype(np.int64)),
                sample_size=int(counts.max()),  # its own -1 aborts the process on a CPU
                eids=self._arcs,
                return_eids=self._arcs is not None,
            )
            sources = drawn[0].astype("int32").numpy()
            arcs = arcs if self._arcs is None else drawn[2].numpy()
        offsets = np.concatenate([[0], np.cumsum(counts)])
        scale = (degrees.clip(min=1) / counts.clip(min=1)).astype(np.float32)
        weights = None if whole.weights is None else whole.weights[arcs]
        return Hop(rows, offsets, sources, weights, scale)

"""The cache of input rows, on the host or on a device, and the choice of its rows."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from pgl_dist.devices.memory import require_memory
from pgl_dist.devices.paddle_import import import_paddle
from pgl_dist.distributed.group import Group
from pgl_dist.models.gnn.inference import read_runs
from pgl_dist.models.gnn.layouts import Layout
from pgl_dist.models.gnn.node_rows import listed
from pgl_dist.models.gnn.ops.interface import Tensor
from pgl_dist.models.gnn.sampled.batches import Batch
from pgl_dist.models.gnn.sampled.device import device_bytes, place
from pgl_dist.storage.chunks import Rows

_PRESAMPLED_EPOCHS = 2
_MOST_PRESAMPLED_STEPS = 200
_MISS, _NOT_CACHEABLE = -1, -2  # in place of a slot


class CacheFetch(NamedTuple):
    """The host's share of one read."""

    slots: np.ndarray  # int32 [rows], negative for a row that is not held
    missed: np.ndarray  # int64: the places of those in `slots`
    values: np.ndarray  # float32 [len(missed), width]


class RowCache:
    """Holds `rows` of the rows `behind`. Each fetch makes one read of those.

    With `where="cpu"` it is read as `Rows`. On a device, `fetch` may run ahead on any thread, and
    `tensor` completes it.
    """

    def __init__(
        self, behind: Rows, rows: np.ndarray, layout: Layout, group: Group, where: str
    ) -> None:
        self._behind, self.where = behind, where
        self.shape, self.dtype = behind.shape, behind.dtype
        size = 4 * len(rows) * self.shape[1]
        if where == "gpu" and group.device == "gpu":
            advice = "Set data_device=cpu, and cache=auto."
            require_memory({"input rows": size}, advice, device_bytes())
        advice = "Set data_device=cpu, and cache to a smaller size."
        require_memory({"a copy of input rows": size}, advice)
        self._slots = np.full(layout.num_nodes, _NOT_CACHEABLE, np.int32)
        self._slots[layout.cacheable_rows()] = _MISS
        self._slots[rows] = np.arange(len(rows))
        values = np.empty((len(rows), self.shape[1]), np.float32)
        for run in read_runs(behind, len(rows), group):
            values[run] = behind.read(rows[run])
        self._values = values if where == "cpu" else place(values, where)
        self.last_misses = (0, 0)  # of the latest fetch: the misses, and the cacheable rows

    def fetch(self, rows: np.ndarray) -> CacheFetch:
        slots = self._slots.take(rows)
        self.last_misses = int((slots == _MISS).sum()), int((slots != _NOT_CACHEABLE).sum())
        missed = np.flatnonzero(slots < 0)
        return CacheFetch(slots, missed, self._behind.read(rows[missed]))

    def read(self, rows: slice | np.ndarray) -> np.ndarray:
        slots, missed, values = self.fetch(listed(rows, self.shape[0]))
        if len(missed) == len(slots):
            return values
        found: np.ndarray = self._values.take(slots, axis=0, mode="clip")
        found[missed] = values
        return found

    def tensor(self, fetched: CacheFetch) -> Tensor:
        paddle = import_paddle()
        slots, missed, values = fetched
        if len(missed) == len(slots):
            return paddle.to_tensor(values)
        slots = slots.clip(min=0).astype(np.int64)  # times the width, it may pass 2^31
        found = paddle.gather(self._values, paddle.to_tensor(slots))
        if not len(missed):
            return found
        return paddle.scatter_(found, paddle.to_tensor(missed), paddle.to_tensor(values))


def read_counts(batches: Iterable[Batch], num_nodes: int) -> np.ndarray:
    """For each row, the number of batches that read it."""
    counts = np.zeros(num_nodes, np.int32)
    for batch in batches:
        counts[batch.rows] += 1
    return counts


def hottest_first(
    policy: str | None, layout: Layout, make: Callable[[int], Batch], steps_per_epoch: int
) -> np.ndarray:
    """The cacheable rows, by out-degree or by a short sampling pass whose ties go by degree."""
    rows = layout.cacheable_rows()
    keys = [-layout.out_degree[rows]]
    if policy == "presample":
        # Negative step numbers give batches like those of training, but not the same ones.
        steps = range(-min(_PRESAMPLED_EPOCHS * steps_per_epoch, _MOST_PRESAMPLED_STEPS), 0)
        keys.append(-read_counts(map(make, steps), layout.num_nodes)[rows])
    return rows[np.lexsort(keys)]

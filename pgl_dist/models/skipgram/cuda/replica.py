"""`sharding: replicated` on GPUs: the copies merge as in ../replica.py, on the device."""

import numpy as np

from pgl_dist.devices.device import DeviceArray
from pgl_dist.devices.kernel import WARP, Kernel
from pgl_dist.distributed.group import Group
from pgl_dist.distributed.reduce import all_reduce_tensor
from pgl_dist.models.skipgram.replica import merge_rule, touched_anywhere
from pgl_dist.models.skipgram.tables import context_table
from pgl_dist.sampling.tiles import TileLayout
from pgl_dist.tables.cuda import CudaTables

_MERGE_BYTES = 2**26  # in one collective: enough to hide its latency


class CudaReplica:
    def __init__(self, tables: CudaTables, layout: TileLayout, group: Group) -> None:
        self._tables, self._layout, self._group = tables, layout, group
        device = self._device = tables.device
        self._marks = [device.zeros((tables.num_rows,), np.uint8) for _ in tables.tables]
        self._merged = {name: device.empty(a.shape, a.dtype) for name, a in tables.arrays.items()}
        self._mark_rows = Kernel(device, "merge.cu", "mark_rows")
        self._take_changes = Kernel(device, "merge.cu", "take_changes")
        self._merge_changes = Kernel(device, "merge.cu", "merge_changes")

    def begin(self) -> None:
        """Call it before the first step, when all copies are equal."""
        for name, merged in self._merged.items():
            self._device.copy(merged, self._tables.arrays[name])

    def mark(self, nodes: DeviceArray) -> None:
        tiles, all_columns = nodes.shape
        for table, marks in zip(self._tables.tables, self._marks, strict=True):
            columns = all_columns if table is context_table(self._tables) else self._layout.walk_len
            size = {"tiles": tiles, "node_columns": all_columns, "columns": columns}
            self._mark_rows.for_each(tiles * columns, nodes=nodes, marks=marks, **size)

    def merge(self) -> None:
        """It waits for the device, since the collectives' sizes depend on the marks."""
        for table, marks in zip(self._tables.tables, self._marks, strict=True):
            touched = touched_anywhere(self._device.download(marks), self._group)
            rows = self._device.upload(touched)
            self._device.fill_bytes(marks, 0)
            for name, array in table.arrays().items():
                length = max(1, _MERGE_BYTES // (4 * array.shape[1]))
                for first in range(0, len(rows), length):
                    self._merge_rows(name, array, rows[first : first + length])

    def _merge_rows(self, name: str, array: DeviceArray, rows: DeviceArray) -> None:
        count, pitch = len(rows), array.shape[1]
        changes = self._device.empty((count, pitch + 1), np.float32)
        given = {"table": array, "merged": self._merged[name], "pitch": pitch}
        given |= {"rows": rows, "count": count, "changes": changes}
        given["is_half"] = array.dtype == np.float16
        self._take_changes.for_each(count * WARP, **given)
        all_reduce_tensor(self._group, changes.memory.handle)
        rule = merge_rule(name)
        scale = 1 / self._group.size if rule == "mean" else 1
        self._merge_changes.for_each(count * WARP, scale=scale, shrink=rule == "combine", **given)

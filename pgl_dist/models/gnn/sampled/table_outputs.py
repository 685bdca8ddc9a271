"""A model's outputs in a layout's table, as a task scores them."""

from collections.abc import Iterator

import numpy as np

from pgl_dist.distributed.group import Group
from pgl_dist.models.gnn.feature_store import Store
from pgl_dist.models.gnn.inference import read_runs
from pgl_dist.models.gnn.layouts.layout import Layout
from pgl_dist.models.gnn.tasks.task import LabelledNodes


class TableOutputs:
    def __init__(self, table: Store, layout: Layout, group: Group) -> None:
        self._table, self._layout, self._group = table, layout, group

    def labelled(self, role: int) -> Iterator[LabelledNodes]:
        split = self._layout.own_split
        rows = (split.train, split.valid, split.test)[role]
        for run in read_runs(self._table, len(rows), self._group) or [slice(0)]:
            yield LabelledNodes(
                rows[run], self._table.read(rows[run]), self._layout.labels(rows[run])
            )

    def on_first(self) -> np.ndarray:
        rows = np.arange(0 if self._group.rank else self._layout.num_nodes, dtype=np.int32)
        whole = np.empty((len(rows), self._table.width), np.float32)
        for run in read_runs(self._table, len(rows), self._group):
            whole[run] = self._table.read(rows[run])
        return whole

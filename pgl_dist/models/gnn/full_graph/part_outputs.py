"""A model's outputs for one rank's nodes, as a task scores them."""

from collections.abc import Iterator

import numpy as np

from pgl_dist.distributed.exchange import all_to_all
from pgl_dist.distributed.group import Group
from pgl_dist.models.gnn.full_graph.local_graph import LocalGraph
from pgl_dist.models.gnn.tasks.task import LabelledNodes


class PartOutputs:
    def __init__(self, values: np.ndarray, local_graph: LocalGraph, group: Group) -> None:
        self._values, self._local_graph, self._group = values, local_graph, group
        self._rows = local_graph.region.block.destination_rows

    def labelled(self, role: int) -> Iterator[LabelledNodes]:
        places, targets = self._local_graph.labelled(role)
        yield LabelledNodes(self._rows[places], self._values[places], targets)

    def on_first(self) -> np.ndarray:
        counts = np.array([len(self._rows), *[0] * (self._group.size - 1)])
        rows, values = (all_to_all(self._group, a, counts) for a in (self._rows, self._values))
        return values[np.argsort(rows)]

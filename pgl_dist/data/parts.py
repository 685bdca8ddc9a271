"""Joins the parts of a graph. Each is spooled as it comes, so at most two are held at once."""

from collections.abc import Iterable
from itertools import islice

import numpy as np
import pyarrow as pa

from pgl_dist.data.id_columns import IdColumns
from pgl_dist.data.raw import RawGraph
from pgl_dist.storage.chunks import row_runs
from pgl_dist.storage.spool import Spool


def concatenate(parts: Iterable[RawGraph]) -> RawGraph:
    """The edges and nodes of all parts. If some have weights, the others' edges weigh 1.

    Relations and times are kept if every part has them. A lone part is given back as it is.
    """
    joined, parts = _Joined(), iter(parts)
    first_two = list(islice(parts, 2))
    if len(first_two) == 1:
        return first_two[0]
    while first_two:
        joined.add(first_two.pop(0))
    for part in parts:
        joined.add(part)
    return joined.finish()


class _Joined:
    def __init__(self) -> None:
        self._ends, self._directed = IdColumns(2), False
        self._nodes: list[pa.Array] = []
        self._weights, self._weighted, self._unweighed = Spool(np.float32), False, 0
        self._relations: IdColumns | None = IdColumns(1)
        self._times: Spool | None = Spool(np.float64)

    def add(self, part: RawGraph) -> None:
        self._ends.append([part.sources, part.targets])
        self._nodes += part.nodes
        self._directed |= part.directed
        if part.weights is None:
            self._unweighed += len(part.sources)
        else:
            self._weigh_by_one()
            self._weighted = True
            self._weights.append(part.weights)
        if part.relations is None:
            self._relations = None
        elif self._relations:
            self._relations.append([part.relations])
        if part.times is None:
            self._times = None
        elif self._times:
            self._times.append(part.times)

    def finish(self) -> RawGraph:
        if self._weighted:
            self._weigh_by_one()
        sources, targets = self._ends.finish()
        return RawGraph(
            sources,
            targets,
            self._weights.array() if self._weighted else None,
            self._directed,
            self._nodes,
            relations=self._relations.finish()[0] if self._relations else None,
            times=self._times.array() if self._times else None,
        )

    def _weigh_by_one(self) -> None:
        for run in row_runs(self._unweighed, 4):
            self._weights.append(np.ones(run.stop - run.start, np.float32))
        self._unweighed = 0

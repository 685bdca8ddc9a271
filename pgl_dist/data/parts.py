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


class _Filled:
    """A number for each edge, which only some parts may have. The other edges get `filler`."""

    def __init__(self, filler: float) -> None:
        self._filler, self._values = filler, Spool(np.float32)
        self._is_used, self._lacking = False, 0

    def add(self, values: np.ndarray | None, edges: int) -> None:
        if values is None:
            self._lacking += edges
            return
        self._fill()
        self._values.append(values)
        self._is_used = True

    def finish(self) -> np.ndarray | None:
        if not self._is_used:
            return None
        self._fill()
        return self._values.array()

    def _fill(self) -> None:
        for run in row_runs(self._lacking, 4):
            self._values.append(np.full(run.stop - run.start, self._filler, np.float32))
        self._lacking = 0


class _Joined:
    def __init__(self) -> None:
        self._ends, self._directed = IdColumns(2), False
        self._nodes: list[pa.Array] = []
        self._weights, self._ratings = _Filled(1), _Filled(np.nan)
        self._relations: IdColumns | None = IdColumns(1)
        self._times: Spool | None = Spool(np.float64)
        self._spec: dict[str, object] = {}

    def add(self, part: RawGraph) -> None:
        self._ends.append([part.sources, part.targets])
        self._nodes += part.nodes
        self._directed |= part.directed
        self._spec |= part.spec
        self._weights.add(part.weights, len(part.sources))
        self._ratings.add(part.ratings, len(part.sources))
        if part.relations is None:
            self._relations = None
        elif self._relations:
            self._relations.append([part.relations])
        if part.times is None:
            self._times = None
        elif self._times:
            self._times.append(part.times)

    def finish(self) -> RawGraph:
        sources, targets = self._ends.finish()
        return RawGraph(
            sources,
            targets,
            self._weights.finish(),
            self._directed,
            self._nodes,
            relations=self._relations.finish()[0] if self._relations else None,
            times=self._times.array() if self._times else None,
            ratings=self._ratings.finish(),
            spec=self._spec,
        )

"""Draws negatives."""

import numpy as np

from pgl_dist._native.sampling import Distribution
from pgl_dist.errors import UserError
from pgl_dist.graph.graph import Graph, out_weight

DEGREE_POWER = 0.75
_HEAVY = 100  # times the median node's weight
_MOST_DRAWS = 0.75


def capped(weights: np.ndarray, power: float) -> np.ndarray:
    """Nodes' weights, for draws by `weights ** power`.

    A few very heavy edges would take nearly all draws, and leave the other nodes untrained. Their
    nodes' weights are then capped. All other weights stay as they are.
    """
    linked = weights[weights > 0].astype(np.float64)
    if not len(linked):
        return weights
    limit = _HEAVY * float(np.median(linked))
    if (linked[linked > limit] ** power).sum() <= _MOST_DRAWS * (linked**power).sum():
        return weights
    return np.asarray(weights.clip(max=limit))


def node_weights(graph: Graph, power: float, rows: range | None = None) -> np.ndarray:
    """The out-degrees of all nodes or of `rows`, as `capped` sums of weights if there are any."""
    sums = out_weight(graph)
    if rows is not None:
        sums = sums[rows.start : rows.stop]
    return capped(sums, power) if graph.weighted else sums


def by_weight(weights: np.ndarray) -> Distribution:
    if not weights.any():
        raise UserError("Every edge has weight 0. Set weighted=false to ignore weights.")
    return Distribution.weighted(weights.astype(np.float32))


class NegativeSampler:
    """Draws among all rows, or among a run of `rows`, such as those of one type."""

    def __init__(self, graph: Graph, kind: str, rows: range | None = None) -> None:
        if rows is None:
            rows = range(graph.num_nodes)
        self._rows = rows
        self._nodes: Distribution | None = None
        if kind == "average":
            self._nodes = Distribution(len(rows))
        elif kind == "outdegree":
            self._nodes = by_weight(node_weights(graph, DEGREE_POWER, rows) ** DEGREE_POWER)
        elif kind != "inbatch":
            raise UserError(f"neg_sample_type '{kind}' is not average, outdegree or inbatch.")

    def alias(self) -> np.ndarray | None:
        """The alias table, for a GPU to draw by. None if the draws are uniform."""
        table = None if self._nodes is None else self._nodes.alias()
        return table if table is not None and len(table) else None

    def draw(self, batch: np.ndarray, items: np.ndarray, each: int, key: int) -> np.ndarray:
        """int32 [len(items), each] rows. `batch` holds the batch's walks, padded with -1."""
        if self._nodes is not None:
            return self._nodes.draw(items, each, key) + np.int32(self._rows.start)
        visited = batch[(batch >= self._rows.start) & (batch < self._rows.stop)]
        if not len(visited):  # then no pair asks for such a negative
            return np.full((len(items), each), -1, np.int32)
        return visited[Distribution(len(visited)).draw(items, each, key)]

    def draw_batches(
        self, walks: np.ndarray, items: np.ndarray, each: int, key: int, batch_size: int
    ) -> np.ndarray:
        """The same for each walk of several batches that follow each other."""
        step = batch_size if self._nodes is None else len(walks)
        batches = (slice(start, start + step) for start in range(0, len(walks), step))
        return np.concatenate([self.draw(walks[b], items[b], each, key) for b in batches])

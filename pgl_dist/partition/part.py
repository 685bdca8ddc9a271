"""One rank's share of a graph, and how a graph is cut into such parts."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from pgl_dist.graph.features import FeatureColumns, Matrix
from pgl_dist.graph.graph import Graph
from pgl_dist.graph.ids import NodeIds
from pgl_dist.graph.node_data import Labels, Split
from pgl_dist.sampling.blocks import arcs_into, offsets_of, whole_graph_block


@dataclass(frozen=True, eq=False, repr=False)
class Part:
    """A part's own nodes, their data, and all arcs into them. Arrays may be read-only maps.

    A node has a *row* in the whole graph and a *number*, which counts part by part. Within a part
    it has a *column*: own nodes come first, by row, and then the halo, by number. The halo is the
    other parts' nodes that have an arc into this one.
    """

    index: int
    starts: np.ndarray  # int64 [parts + 1]: each part's first number
    directed: bool
    offsets: np.ndarray  # int64 [size + 1]
    neighbors: np.ndarray  # int32 [arcs]: each arc's source column, in the order of their rows
    weights: np.ndarray | None  # float32 [arcs]
    halo: np.ndarray  # int32 [halo]: numbers
    rows: np.ndarray  # int32 [columns]
    in_degree: np.ndarray  # float32 [columns]: summed weights in the whole graph
    out_degree: np.ndarray  # float32 [columns]
    roles: np.ndarray  # int8 [columns]: 0 to train, 1 to validate, 2 to test, or -1
    ids: NodeIds  # [size]
    features: Matrix | None  # [size, width]
    labels: Labels | None  # [size]
    feature_columns: FeatureColumns | None = None  # [size]

    @property
    def size(self) -> int:
        return len(self.offsets) - 1

    @property
    def num_nodes(self) -> int:
        """Of the whole graph."""
        return int(self.starts[-1])

    def owners(self, numbers: np.ndarray) -> np.ndarray:
        return np.searchsorted(self.starts[1:], numbers, side="right")


def split_of(roles: np.ndarray) -> Split:
    return Split(*(np.flatnonzero(roles == role).astype(np.int32) for role in range(3)))


def roles_of(graph: Graph) -> np.ndarray:
    roles = np.full(graph.num_nodes, -1, np.int8)
    if graph.split:
        for role, rows in enumerate((graph.split.train, graph.split.valid, graph.split.test)):
            roles[rows] = role
    return roles


def whole_part(graph: Graph) -> Part:
    """The graph as its own only part. Nothing large is copied, unless it is directed."""
    block = whole_graph_block(graph)
    return Part(
        index=0,
        starts=offsets_of([graph.num_nodes]),
        directed=graph.directed,
        offsets=block.offsets,
        neighbors=block.sources,
        weights=block.weights,
        halo=np.empty(0, np.int32),
        rows=block.rows,
        in_degree=block.in_degree,
        out_degree=block.out_degree,
        roles=roles_of(graph),
        ids=graph.ids,
        features=graph.feature_matrix,
        feature_columns=graph.feature_columns,
        labels=graph.labels,
    )


def cut_parts(whole: Part, owners: np.ndarray, parts: int) -> Iterator[Part]:
    """`owners` has the part of each row. One part is made at a time."""
    starts = offsets_of(np.bincount(owners, minlength=parts))
    row_of = np.argsort(owners, kind="stable").astype(np.int32)  # by number
    column_of = np.empty(whole.size, np.int32)  # by row
    for index in range(parts):
        own = row_of[starts[index] : starts[index + 1]]
        offsets, places = arcs_into(whole.offsets, own)
        sources = whole.neighbors[places]
        outside = np.zeros(whole.size, bool)
        outside[sources] = True
        outside[own] = False
        halo = np.flatnonzero(outside[row_of]).astype(np.int32)
        rows = np.concatenate([own, row_of[halo]])
        column_of[rows] = np.arange(len(rows))
        yield replace(
            whole,
            index=index,
            starts=starts,
            offsets=offsets,
            neighbors=column_of[sources],
            weights=None if whole.weights is None else whole.weights[places],
            halo=halo,
            rows=rows,
            in_degree=whole.in_degree[rows],
            out_degree=whole.out_degree[rows],
            roles=whole.roles[rows],
            ids=whole.ids.take(own),
            features=None if whole.features is None else whole.features[own],
            feature_columns=whole.feature_columns and whole.feature_columns.take(own),
            labels=whole.labels and replace(whole.labels, values=whole.labels.values[own]),
        )

"""The graph that every job starts from."""

import os
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from pgl_dist._native.graph import count_loops
from pgl_dist.errors import UserError
from pgl_dist.graph.adjacency import build_csr
from pgl_dist.graph.arrays import GraphArrays
from pgl_dist.graph.features import dense, is_sparse
from pgl_dist.graph.ids import NodeIds
from pgl_dist.graph.store import read_store, write_store


@dataclass(frozen=True, eq=False, repr=False, init=False)
class Graph(GraphArrays):
    """A graph in CSR form. Make one with `load_graph` or `generate_graph`.

    Every array is indexed by row, and `ids[row]` is that node's original id. The arcs out of a
    row lead to `neighbors[offsets[row]:offsets[row + 1]]`, ascending and without repeats. An
    undirected edge is stored as two arcs, and a loop as one. Arrays may be read-only maps.

    Attributes:
        ids: The original id of each row, as `NodeIds`.
        offsets: int64 [nodes + 1].
        neighbors: int32 [arcs].
        weights: float32 [arcs], or None on an unweighted graph.
        directed: Whether an edge leads one way only.
        labels: The nodes' labels, or None.
        split: The `train`, `valid` and `test` rows, or None.
        types: The nodes' types, or None.

    Example:
        >>> graph = pgl_dist.load_graph([("ann", "bob"), ("bob", "cy")])
        >>> (bob,) = graph.ids.rows_of(["bob"])
        >>> list(graph.ids.take(graph.neighbors[graph.offsets[bob] : graph.offsets[bob + 1]]))
        ['ann', 'cy']
    """

    def __init__(self, *arrays: Any, **fields: Any) -> None:
        if "features" in fields:  # as in dataclasses.replace(graph, features=array)
            fields |= {"feature_matrix": fields.pop("features"), "feature_columns": None}
        super().__init__(*arrays, **fields)

    @cached_property
    def features(self) -> np.ndarray | None:
        """float32 [nodes, columns]: the numeric features, with NaN for a blank.

        Large sparse features are made dense by the first use of this. `feature_matrix` has them
        as they are held, which is then a SciPy CSR matrix.
        """
        if self.feature_matrix is None or not is_sparse(self.feature_matrix):
            return self.feature_matrix
        values = dense(self.feature_matrix)
        values.flags.writeable = False  # training reads the sparse matrix, and would miss an edit
        return values

    @property
    def num_nodes(self) -> int:
        """All nodes, those without edges too."""
        return len(self.ids)

    @cached_property
    def num_edges(self) -> int:
        """Distinct edges. An undirected edge and a loop each count once."""
        if self.directed:
            return len(self.neighbors)
        return (len(self.neighbors) + count_loops(self.offsets, self.neighbors)) // 2

    @property
    def weighted(self) -> bool:
        """Whether the edges have `weights`."""
        return self.weights is not None

    @property
    def nodes(self) -> np.ndarray:
        """All rows: 0, 1, ..., num_nodes - 1."""
        return np.arange(self.num_nodes, dtype=np.int32)

    def outdegree(self) -> np.ndarray:
        """Counts the arcs out of each node, whatever their weights.

        Returns:
            int64 [nodes].

        Example:
            >>> pgl_dist.load_graph([("ann", "bob"), ("bob", "cy")]).outdegree().tolist()
            [1, 2, 1]
        """
        return np.diff(self.offsets)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes a new folder, which `load_graph` and `dataset=` open at the speed of the disk.

        Args:
            path: The folder to make. It holds the node data too.

        Example:
            >>> pgl_dist.generate_graph(nodes=50).save("my-graph")
            >>> pgl_dist.load_graph("my-graph").num_nodes
            50
        """
        write_store(self, self.num_edges, Path(path).expanduser())

    def to_pgl(self) -> Any:
        """As a `pgl.Graph` whose node i is row i. An undirected edge becomes two arcs.

        Returns:
            A copy, with the node features `feat` and `label` and the edge feature `weight`, where
            this graph has them.

        Raises:
            UserError: If the package pgl is not installed.

        Example:
            >>> pgl_dist.generate_graph(nodes=50).to_pgl().num_nodes  # doctest: +SKIP
            50
        """
        try:
            import pgl
        except ImportError as error:
            raise UserError(
                f"to_pgl needs the package pgl, which installs on Python 3.10 only ({error}). "
                "There, run: pip install pgl"
            ) from None
        edges = np.column_stack([np.repeat(self.nodes, self.outdegree()), self.neighbors])
        by_node = {"feat": self.features, "label": self.labels.values if self.labels else None}
        return pgl.Graph(
            edges=edges.astype(np.int64),
            num_nodes=self.num_nodes,
            node_feat={name: np.array(a) for name, a in by_node.items() if a is not None},
            edge_feat={} if self.weights is None else {"weight": np.array(self.weights)},
        )

    def __repr__(self) -> str:
        return (
            f"Graph(nodes={self.num_nodes}, edges={self.num_edges}, "
            f"directed={self.directed}, weighted={self.weighted})"
        )


def build_graph(
    ids: NodeIds,
    sources: np.ndarray,
    targets: np.ndarray,
    weights: np.ndarray | None = None,
    *,
    directed: bool = False,
) -> Graph:
    """From edges between rows, in any order. Repeated edges are merged."""
    offsets, neighbors, weights, loops = build_csr(
        np.ascontiguousarray(sources, np.int32),
        np.ascontiguousarray(targets, np.int32),
        None if weights is None else np.ascontiguousarray(weights, np.float32),
        len(ids),
        directed,
    )
    graph = Graph(ids, offsets, neighbors, weights, directed)
    return with_num_edges(graph, len(neighbors) if directed else (len(neighbors) + loops) // 2)


def open_graph(folder: Path, *, trusted: bool = False) -> Graph:
    """The graph that `Graph.save` wrote. A `trusted` one is not read to check its checksums."""
    arrays, num_edges = read_store(folder, trusted)
    return with_num_edges(Graph(**vars(arrays)), num_edges)


def with_num_edges(graph: Graph, num_edges: int) -> Graph:
    """The same graph, which now need not count its edges. That would read every page."""
    vars(graph)["num_edges"] = num_edges
    return graph


def out_weight(graph: Graph) -> np.ndarray:
    """The summed weight of each row's arcs, which is its out-degree on an unweighted graph."""
    sums = graph.outdegree().astype(np.float64)
    if graph.weights is not None and len(graph.weights):
        linked = sums > 0
        sums[linked] = np.add.reduceat(graph.weights, graph.offsets[:-1][linked], dtype=np.float64)
    return sums


def pair_keys(sources: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """One int64 for each pair of rows. They sort as the pairs do."""
    return sources.astype(np.int64) << 32 | targets


def link_keys(first: np.ndarray, second: np.ndarray, *, ordered: bool = False) -> np.ndarray:
    """`pair_keys`, which unless the rows are `ordered` are the same either way round."""
    if ordered:
        return pair_keys(first, second)
    return pair_keys(np.minimum(first, second), np.maximum(first, second))


def arc_sources(graph: Graph) -> np.ndarray:
    return np.repeat(graph.nodes, graph.outdegree())


def with_arcs(graph: Graph, kept: np.ndarray) -> Graph:
    """`kept` is a mask of the arcs. The graph's records stay as they are."""
    offsets = np.concatenate([[0], np.cumsum(kept)]).astype(np.int64)[graph.offsets]
    weights = None if graph.weights is None else graph.weights[kept]
    return replace(graph, offsets=offsets, neighbors=graph.neighbors[kept], weights=weights)


def has_arcs(graph: Graph, sources: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """A mask of the pairs of rows that an arc joins."""
    return arc_places(graph, sources, targets)[1]


def arc_places(
    graph: Graph, sources: np.ndarray, targets: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Where in `neighbors` each pair's arc is or would be, and whether it is there.

    It bisects all the sources' lists at once, so memory follows the pairs and not the graph.
    """
    places, ends = graph.offsets[sources], graph.offsets[sources + 1]
    if not len(graph.neighbors):
        return places, np.zeros(len(sources), bool)
    sought = np.flatnonzero(places < ends)
    low, high = places[sought], ends[sought]
    while len(sought):
        middle = (low + high) >> 1
        goes_right = graph.neighbors[middle] < targets[sought]
        low, high = np.where(goes_right, middle + 1, low), np.where(goes_right, high, middle)
        places[sought] = low
        is_open = low < high
        sought, low, high = sought[is_open], low[is_open], high[is_open]
    return places, (places < ends) & (graph.neighbors.take(places, mode="clip") == targets)

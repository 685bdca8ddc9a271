"""The arcs that one GNN layer aggregates over."""

from dataclasses import dataclass

import numpy as np

from pgl_dist.graph.graph import Graph, build_graph, out_weight


@dataclass(frozen=True, eq=False)
class Block:
    """Arcs from sources to destinations, in CSR form by destination.

    A layer takes one input row for each source and gives one output row for each destination.
    Sources and destinations are numbered within the block, and destination i is also source i.
    Its arcs come from `sources[offsets[i]:offsets[i + 1]]`. A loop is here only if the graph has
    it. Degrees are those of the whole graph, whatever was sampled.
    """

    offsets: np.ndarray  # int64 [destinations + 1]
    sources: np.ndarray  # int32 [arcs], numbered within the block
    weights: np.ndarray | None  # float32 [arcs]
    rows: np.ndarray  # int32 [sources]: the graph's row of each source, destinations first
    in_degree: np.ndarray  # float32 [destinations]: the summed weight of all arcs into it
    out_degree: np.ndarray  # float32 [sources]: the summed weight of all arcs out of it
    # float32 [destinations]: its arcs in the graph over its arcs here, which makes a sampled sum
    # unbiased. None if nothing was left out.
    scale: np.ndarray | None = None

    @property
    def num_destinations(self) -> int:
        return len(self.offsets) - 1

    @property
    def num_sources(self) -> int:
        return len(self.rows)

    @property
    def destination_rows(self) -> np.ndarray:
        return self.rows[: self.num_destinations]


def reverse_graph(graph: Graph) -> Graph:
    """Lists each row's arcs in, not out. An undirected graph is its own reverse."""
    if not graph.directed:
        return graph
    sources = np.repeat(graph.nodes, graph.outdegree())
    return build_graph(graph.ids, graph.neighbors, sources, graph.weights, directed=True)


def whole_graph_block(graph: Graph) -> Block:
    """Every node is a source and a destination. An undirected graph's arrays are not copied."""
    reverse = reverse_graph(graph)
    out_degree = out_weight(graph).astype(np.float32)
    in_degree = out_weight(reverse).astype(np.float32) if graph.directed else out_degree
    return Block(
        reverse.offsets, reverse.neighbors, reverse.weights, graph.nodes, in_degree, out_degree
    )


def offsets_of(sizes: np.ndarray | list[int]) -> np.ndarray:
    """Where each of consecutive runs begins, and then where the last ends."""
    return np.concatenate([[0], np.cumsum(sizes)]).astype(np.int64)


def arcs_into(offsets: np.ndarray, nodes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The offsets of a CSR that holds only `nodes`, and each of its arcs' old place."""
    firsts = offsets[nodes]
    degrees = offsets[nodes + 1] - firsts
    kept = offsets_of(degrees)
    places = np.repeat(firsts - kept[:-1], degrees)
    places += np.arange(len(places))
    return kept, places

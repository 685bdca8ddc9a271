"""From a list of edges to the arrays of a graph, in bounded memory wherever spools may spill."""

import numpy as np

from pgl_dist._native.graph import RowBuilder
from pgl_dist.devices.host import default_threads
from pgl_dist.devices.memory import host_memory, require_memory
from pgl_dist.progress import phase
from pgl_dist.storage.spool import Spool, can_spill

# Each run of rows costs one more pass over all edges, so runs are as long as is safe.
SHARE_OF_MEMORY = 1 / 16


def build_csr(
    sources: np.ndarray, targets: np.ndarray, weights: np.ndarray | None, nodes: int, directed: bool
) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
    """The offsets, neighbours and weights. Repeated edges are merged as csrc/graph/csr.h says."""
    with phase("Counting each node's edges"):
        builder = RowBuilder(sources, targets, weights, nodes, directed, default_threads())
    arc_bytes = 4 if weights is None else 8
    most_arcs = int(host_memory() * SHARE_OF_MEMORY) // arc_bytes
    offsets = np.zeros(nodes + 1, np.int64)
    if builder.arcs <= most_arcs or not can_spill():
        require_memory(
            {"the graph": builder.arcs * arc_bytes + 24 * nodes},
            "Load it from files with the cache on, so that it is built on the disk.",
            alone=True,
        )
        with phase("Sorting the edges"):
            offsets[1:], neighbors, weights = builder.build(0, nodes)
        return np.cumsum(offsets, out=offsets), neighbors, weights

    all_neighbors, all_weights, begin = Spool(np.int32), Spool(np.float32), 0
    with phase("Sorting the edges", nodes) as progress:
        while begin < nodes:
            end = builder.run_end(begin, most_arcs)
            offsets[begin + 1 : end + 1], neighbors, merged = builder.build(begin, end)
            all_neighbors.append(neighbors)
            if merged is not None:
                all_weights.append(merged)
            del neighbors, merged  # before the next run's are made
            progress.advance(end - begin)
            begin = end
    weights = None if weights is None else all_weights.array()
    return np.cumsum(offsets, out=offsets), all_neighbors.array(), weights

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
) -> tuple[np.ndarray, np.ndarray, np.ndarray | None, int]:
    """The offsets, neighbours, weights and number of loops. csrc/graph/csr.h merges repeats."""
    run_bytes = int(host_memory() * SHARE_OF_MEMORY)
    with phase("Counting the edges"):
        builder = RowBuilder(
            sources, targets, weights, nodes, directed, run_bytes, default_threads()
        )
    if builder.bytes <= run_bytes or not can_spill():
        require_memory(
            {"the graph": builder.bytes + 24 * nodes},
            "Load it from files with the cache on, so that it is built on the disk.",
            alone=True,
        )
        with phase("Sorting the edges"):
            neighbors, weights = builder.build_all()
        return builder.offsets, neighbors, weights, builder.loops

    all_neighbors, all_weights = Spool(np.int32), Spool(np.float32)
    with phase("Sorting the edges", nodes) as progress:
        while builder.rows_built < nodes:
            neighbors, merged = builder.build_run()
            all_neighbors.append(neighbors)
            if merged is not None:
                all_weights.append(merged)
            del neighbors, merged  # before the next run's are made
            progress.done = builder.rows_built
    weights = None if weights is None else all_weights.array()
    return builder.offsets, all_neighbors.array(), weights, builder.loops

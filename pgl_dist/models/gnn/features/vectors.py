"""The vectors that stand in for features, as a run stores them and as another graph gets them."""

import logging
from collections.abc import Callable
from pathlib import Path

import numpy as np

from pgl_dist.errors import UserError
from pgl_dist.graph.graph import Graph
from pgl_dist.partition.part import arcs_into

log = logging.getLogger(__name__)

VECTORS_FILE = "input_vectors.npy"


def stored_vectors(folder: Path) -> np.ndarray:
    try:
        return np.asarray(np.load(folder / VECTORS_FILE, mmap_mode="r"))
    except (OSError, ValueError, EOFError) as error:
        raise UserError(
            f"{folder / VECTORS_FILE} is missing or damaged ({error}). Restore it from a copy."
        ) from None


def carried_vectors(
    vectors: np.ndarray,
    old_rows: Callable[[np.ndarray], np.ndarray],
    graph: Graph,
    rows: np.ndarray,
) -> np.ndarray:
    """For `rows` of a graph. `old_rows` gives the row of `vectors` for any of them, or -1.

    Vectors made anew would have other axes than the model learned. So a known node keeps its
    vector, and a new one takes the mean of the known nodes that its edges lead to.
    """
    old = old_rows(rows)
    carried = vectors[old]
    if len(new := np.flatnonzero(old < 0)):
        from scipy import sparse

        offsets, places = arcs_into(graph.offsets, rows[new])
        neighbors, columns = np.unique(old_rows(graph.neighbors[places]), return_inverse=True)
        known = (neighbors >= 0)[columns].astype(np.float32)
        arcs = sparse.csr_matrix((known, columns, offsets), (len(new), len(neighbors)))
        counts = np.asarray(arcs.sum(axis=1))
        carried[new] = arcs @ vectors[neighbors] / np.maximum(counts, 1)
        if lost := int((counts == 0).sum()):
            log.warning(
                "The model learned from vectors of its training graph. %d new node(s) have no "
                "neighbour from that graph, and so only their degrees to go by.",
                lost,
            )
    return carried

"""Where a sampled trainer finds the graph. Every row here is a row of the whole graph."""

from typing import Protocol

import numpy as np

from pgl_dist.models.gnn.layouts.requests import OwnedRows
from pgl_dist.models.gnn.node_rows import HostRows
from pgl_dist.runs.folder import RunFolder
from pgl_dist.sampling.neighbors import Hop
from pgl_dist.storage.chunks import Rows

# The ranks fill them together: each writes its `own_rows`, and then all seal them.
WritableRows = HostRows | OwnedRows


class Layout(Protocol):
    """If `collective`, then `sample`, `arcs` and each `Rows.read` talk to the other ranks.

    All ranks then call them equally often, from the main thread, with no rows if need be.
    """

    collective: bool
    num_nodes: int
    num_arcs: int
    in_degree: np.ndarray  # float32 [nodes], summed weights
    out_degree: np.ndarray
    features: Rows
    classes: tuple[str, ...]  # empty without labels
    own_weights: np.ndarray | None  # of some arcs; the ranks' shares are disjoint, and cover all
    num_train: int  # over all ranks
    own_split: list[np.ndarray]  # by role, the labelled rows that this rank alone scores
    own_rows: np.ndarray  # int32, ascending: the rows that this rank computes in inference
    own_arc_counts: np.ndarray  # the number of arcs into each of `own_rows`

    def own_seeds(self, batch: np.ndarray) -> np.ndarray:
        """This rank's int32 rows of a batch. `batch` indexes the sorted training rows."""

    def labels(self, rows: np.ndarray) -> np.ndarray:
        """`Labels.values` of this rank's seeds, or of rows in `own_split`."""

    def arcs(self, batch: np.ndarray) -> np.ndarray:
        """int32 [2, len(batch)], sources and destinations, on every rank.

        Arcs are numbered by destination, and then by source.
        """

    def sample(self, rows: np.ndarray, fan_out: int, key: int) -> Hop:
        """What `NeighborSampler.sample` gives on the whole graph."""

    def cacheable_rows(self) -> np.ndarray:
        """The int32 rows that are worth a place in this rank's cache."""

    def new_rows(self, width: int) -> WritableRows:
        """Every rank calls this."""

    def write_outputs(self, folder: RunFolder, embeddings: Rows) -> None:
        """Writes the nodes, the labels and the embeddings. Every rank calls this."""

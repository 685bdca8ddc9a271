"""The layout in which a rank holds only its own part's arcs, features and labels."""

import logging
from functools import cached_property

import numpy as np

from pgl_dist.distributed.exchange import all_to_all
from pgl_dist.distributed.group import Group
from pgl_dist.graph.features import Matrix
from pgl_dist.models.gnn.layouts.requests import OwnedRows, Router, by_row
from pgl_dist.models.gnn.node_rows import ArrayRows
from pgl_dist.partition.part import Part, arcs_into, offsets_of
from pgl_dist.runs.folder import RunFolder
from pgl_dist.sampling.neighbors import Hop, NeighborSampler
from pgl_dist.storage.chunks import Rows
from pgl_dist.training.part_outputs import write_run_outputs

log = logging.getLogger(__name__)


class DistributedLayout:
    """A rank trains on the nodes that it owns. Of the others, it knows the owner and degrees."""

    collective = True

    def __init__(
        self, part: Part, features: Matrix, roles: np.ndarray, group: Group, threads: int
    ) -> None:
        """`features` are the own nodes' input rows, and `roles` is from `labelled_roles`."""
        self._part = part
        self._group, self._router = group, Router(part, group)
        self.num_nodes = part.num_nodes
        self.num_arcs = int(sum(group.gather_json(len(part.neighbors))))
        self.own_rows, self.own_arc_counts = part.rows[: part.size], np.diff(part.offsets)
        self.in_degree = by_row(part, part.in_degree[: part.size], group)
        self.out_degree = by_row(part, part.out_degree[: part.size], group)
        self.own_weights = part.weights
        self._sources = part.rows.take(part.neighbors)
        self._sampler = NeighborSampler(part.offsets, self._sources, part.weights, threads)
        self.features: Rows = (
            OwnedRows(features, self._router) if group.size > 1 else ArrayRows(features)
        )

        self.classes = part.labels.classes if part.labels else ()
        self.own_split = [self.own_rows[roles == role] for role in range(3)]
        self._train = np.flatnonzero(by_row(part, (roles == 0).astype(np.int32), group))
        self.num_train = len(self._train)
        sizes = ", ".join(f"{size:,}" for size in np.diff(part.starts))
        log.info("The ranks own %s nodes, and %s arcs in all.", sizes, f"{self.num_arcs:,}")

    def own_seeds(self, batch: np.ndarray) -> np.ndarray:
        rows = self._train[batch].astype(np.int32)
        return rows[self._router.locate(rows)[0] == self._group.rank]

    def labels(self, rows: np.ndarray) -> np.ndarray:
        assert self._part.labels
        return np.asarray(self._part.labels.values[self._router.locate(rows)[1]])

    def arcs(self, batch: np.ndarray) -> np.ndarray:
        destinations = np.searchsorted(self._offsets, batch, side="right") - 1
        owners, columns = self._router.locate(destinations)
        own = owners == self._group.rank
        places = batch[own] - self._offsets[destinations[own]] + self._part.offsets[columns[own]]
        sources = np.zeros(len(batch), np.int32)
        sources[own] = self._sources[places]
        self._group.all_reduce(sources)
        return np.stack([sources, destinations.astype(np.int32)])

    def sample(self, rows: np.ndarray, fan_out: int, key: int) -> Hop:
        request = self._router.ask(*self._router.locate(rows), own_too=True)
        wanted = self.own_rows[request.columns]
        drawn = self._sampler.sample(wanted, fan_out, key, lists=request.columns)

        # Floats travel beside the integers as their bits, which halves the number of exchanges.
        counts = np.diff(drawn.offsets).astype(np.int32)
        heads = request.answer(np.column_stack([counts, drawn.scale.view(np.int32)]))
        offsets = offsets_of(heads[:, 0])
        weights = [] if drawn.weights is None else [drawn.weights.view(np.int32)]
        arcs = all_to_all(
            self._group,
            np.column_stack([drawn.sources, *weights]),
            np.diff(drawn.offsets[np.cumsum(request.owed)], prepend=0),
            np.diff(offsets[np.cumsum(request.asked)], prepend=0),
        )

        answer_of = np.empty(len(rows), np.int64)
        answer_of[request.places] = np.arange(len(rows))
        offsets, places = arcs_into(offsets, answer_of)
        return Hop(
            rows,
            offsets,
            arcs[:, 0][places],
            arcs[:, 1][places].view(np.float32) if weights else None,
            heads[:, 1][answer_of].view(np.float32),
        )

    def cacheable_rows(self) -> np.ndarray:
        rows = np.arange(self.num_nodes, dtype=np.int32)
        return rows[self._router.locate(rows)[0] != self._group.rank]

    def new_rows(self, width: int) -> OwnedRows:
        return OwnedRows(np.empty((self._part.size, width), np.float32), self._router)

    def write_outputs(self, folder: RunFolder, embeddings: Rows) -> None:
        assert isinstance(embeddings, OwnedRows)
        write_run_outputs(folder, self._part, embeddings.array, self._group)

    @cached_property
    def _offsets(self) -> np.ndarray:
        """Those of the whole graph's in-arcs. The first use is a collective."""
        return offsets_of(by_row(self._part, self.own_arc_counts, self._group))

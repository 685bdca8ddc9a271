"""A region with its inputs: all that a pass over the graph, or over a subgraph, needs."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from pgl_dist.devices.paddle_import import import_paddle
from pgl_dist.distributed.group import Group
from pgl_dist.graph.features import DENSEST, is_sparse
from pgl_dist.models.gnn.buffers import empty_floats
from pgl_dist.models.gnn.full_graph.region import Boundary, Region, subgraph
from pgl_dist.models.gnn.keys import ResolvedFullGraph
from pgl_dist.models.gnn.neighbor_sum import aggregate_inputs, aggregated_width
from pgl_dist.models.gnn.network import Network
from pgl_dist.models.gnn.ops.interface import Tensor
from pgl_dist.models.gnn.sparse_rows import SparseRows
from pgl_dist.models.gnn.tasks.task import LabelledNodes
from pgl_dist.partition.part import Part
from pgl_dist.sampling.blocks import Block
from pgl_dist.training.part_outputs import to_first

# Exchanging a few columns at a time avoids holding all of the boundary's features at once.
_COLUMNS_PER_EXCHANGE = 32


class LocalGraph:
    """Holds the nodes of the roles up to `last_role`, or all nodes if that is None."""

    def __init__(
        self,
        config: ResolvedFullGraph,
        model: Network,
        part: Part,
        roles: np.ndarray,
        whole: Region,
        group: Group,
        last_role: int | None = None,
    ) -> None:
        """`roles` is from `labelled_roles`. A split's unlabelled nodes still pass messages."""
        assert part.features is not None
        self._config, self._model, self._group = config, model, group
        self.region = whole
        own: slice | np.ndarray = slice(part.size)
        if last_role is not None:
            chosen = (part.roles >= 0) & (part.roles <= last_role)
            self.region, own = subgraph(whole, chosen, group), np.flatnonzero(chosen[: part.size])
        self._roles = roles[own]
        self._labels = part.labels.values[own] if part.labels else roles[:0]
        features = part.features[own]
        sparse = is_sparse(features) or (
            model.ops.engine == "native"
            and config.built_in
            and not config.preprocess
            and self._is_sparse(features)
        )
        group.wait()
        if config.preprocess and config.sums_neighbors:
            features = self._aggregated(features)
        elif config.preprocess:
            features = self.region.extend(group, features)
        if sparse:
            self._inputs = SparseRows.of(features, self.region.block.destination_rows)
        else:
            self._inputs = model.ops.tensor(features)
        group.wait()

    def labelled(self, role: int) -> tuple[np.ndarray, np.ndarray]:
        """The destinations that have this role and a label, and their labels."""
        rows = np.flatnonzero(self._roles == role)
        return rows, self._labels[rows]

    def in_training(self, region: Region, boundary: Boundary, step: int) -> Tensor:
        """`region` is our own, or one with a sampled boundary."""
        blocks, exchange = self._begin(region, boundary)
        return self._model.in_training(blocks, self._inputs, step, region.block.rows, exchange)

    def outputs(self, boundary: Boundary) -> "LocalOutputs":
        """Of this rank's nodes, in evaluation."""
        blocks, exchange = self._begin(self.region, boundary)
        with import_paddle().no_grad():
            outputs = self._model.outputs(blocks, self._inputs, exchange)
        array = self._model.ops.array
        return LocalOutputs(array(outputs.final), array(outputs.embeddings), self, self._group)

    def _begin(
        self, region: Region, boundary: Boundary
    ) -> tuple[list[Block | None], Boundary | None]:
        config = self._config
        blocks: list[Block | None] = [boundary.begin(region).block] * config.graph_layers
        if config.preprocess:
            blocks[0] = None if config.sums_neighbors else self.region.block
        return blocks, boundary if self._group.size > 1 else None

    def _is_sparse(self, features: np.ndarray) -> bool:
        """Judged over all ranks, since it decides what the first layer exchanges."""
        own = [features.size, int(np.count_nonzero(features))]
        sizes, filled = zip(*self._group.gather_json(own), strict=True)
        return bool(min(sizes) > 0 and sum(filled) <= DENSEST * sum(sizes))

    def _aggregated(self, features: np.ndarray) -> np.ndarray:
        config, columns = self._config, features.shape[1]
        aggregate = partial(aggregate_inputs, config, self.region.block, threads=config.threads)
        if self._group.size == 1:
            return aggregate(features)
        size, copies = len(features), aggregated_width(config, 1)
        out = empty_floats(size, copies, columns)
        for start in range(0, columns, _COLUMNS_PER_EXCHANGE):
            run = slice(start, start + _COLUMNS_PER_EXCHANGE)
            rows = self.region.extend(self._group, features[:, run])
            out[:, :, run] = aggregate(rows).reshape(size, copies, rows.shape[1])
        return out.reshape(size, copies * columns)


@dataclass(frozen=True)
class LocalOutputs:
    """An `EvaluatedModel`, from the outputs for each rank's own nodes."""

    final: np.ndarray
    embeddings: np.ndarray
    graph: LocalGraph
    group: Group

    def labelled(self, role: int) -> Iterator[LabelledNodes]:
        places, targets = self.graph.labelled(role)
        yield LabelledNodes(self.graph.region.block.rows[places], self.final[places], targets)

    def on_first(self) -> np.ndarray:
        rows = to_first(self.graph.region.block.destination_rows, self.group)
        return to_first(self.final, self.group)[np.argsort(rows)]

"""What a reader hands over, and how it becomes a Graph."""

import logging
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa

from pgl_dist.errors import UserError
from pgl_dist.graph.graph import Graph, build_graph
from pgl_dist.graph.ids import number_nodes
from pgl_dist.graph.node_data import Labels, Split

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class ByNode:
    """`values[i]` belongs to the node whose original id is `ids[i]`."""

    ids: pa.Array
    values: np.ndarray


@dataclass(frozen=True)
class RawGraph:
    """A graph in its original ids."""

    sources: pa.Array
    targets: pa.Array
    weights: np.ndarray | None = None
    directed: bool = False
    nodes: list[pa.Array] = field(default_factory=list)  # ids that may have no edges
    features: ByNode | None = None
    labels: ByNode | None = None  # class names; an id is repeated for each of its classes
    split: ByNode | None = None  # 0 to train, 1 to validate, 2 to test


def assemble(raw: RawGraph, where: str) -> Graph:
    if not len(raw.sources):
        raise UserError(f"{where}: there are no edges. Each row needs a source and a target.")
    described = [part.ids for part in (raw.features, raw.labels, raw.split) if part]
    ids, (sources, targets, *_) = number_nodes([raw.sources, raw.targets, *raw.nodes, *described])
    graph = build_graph(ids, sources, targets, raw.weights, directed=raw.directed)

    if merged := len(sources) - graph.num_edges:
        log.info("%s: merged %s repeated or reversed edges.", where, f"{merged:,}")
    linked = graph.outdegree() > 0
    linked[targets] = True
    if len(lone := np.flatnonzero(~linked)):
        count = "1 node has" if len(lone) == 1 else f"{len(lone):,} nodes have"
        log.info("%s: %s no edges, such as '%s'.", where, count, ids[lone[0]])

    if raw.features:
        features = np.zeros((len(ids), raw.features.values.shape[1]), np.float32)
        features[ids.rows_of(raw.features.ids)] = raw.features.values
        graph = replace(graph, features=features)
    if raw.labels:
        rows = ids.rows_of(raw.labels.ids)
        graph = replace(graph, labels=Labels.from_pairs(rows, raw.labels.values, len(ids)))
    if raw.split:
        rows = ids.rows_of(raw.split.ids)
        parts = (np.sort(rows[raw.split.values == part]) for part in range(3))
        graph = replace(graph, split=Split(*parts))
    return graph

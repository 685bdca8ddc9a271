"""All that a graph consists of, which is also all that its store holds."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from pgl_dist.graph.edge_records import EdgeRecords
from pgl_dist.graph.features import FeatureColumns, Matrix
from pgl_dist.graph.ids import NodeIds
from pgl_dist.graph.node_data import Labels, NodeTypes, Split
from pgl_dist.graph.sets import Sets


class SourceRun(NamedTuple):
    path: str
    identity: str  # changes when the run is trained again
    learned_labels: bool = False


@dataclass(frozen=True, eq=False, repr=False)
class GraphArrays:
    ids: NodeIds
    offsets: np.ndarray  # int64 [nodes + 1]
    neighbors: np.ndarray  # int32 [arcs]
    weights: np.ndarray | None  # float32 [arcs]
    directed: bool
    feature_matrix: Matrix | None = None
    labels: Labels | None = None
    split: Split | None = None
    types: NodeTypes | None = None
    records: EdgeRecords | None = None  # only if the edges have relations or times
    feature_columns: FeatureColumns | None = None  # only if the features came as a table
    dislikes: np.ndarray | None = None  # int32 [n, 2]: pairs rated low, which are not edges
    # How the files were read, as JSON by role ("edges", "features" and so on). Later files of a
    # run are read by it.
    spec: dict[str, Any] = field(default_factory=dict)
    source_runs: tuple[SourceRun, ...] = ()  # the runs whose vectors are among the features
    sets: Sets | None = None  # related tables, whose targets are this graph's nodes

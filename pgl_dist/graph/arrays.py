"""All that a graph consists of, which is also all that its store holds."""

from dataclasses import dataclass

import numpy as np

from pgl_dist.graph.edge_records import EdgeRecords
from pgl_dist.graph.features import FeatureColumns, Matrix
from pgl_dist.graph.ids import NodeIds
from pgl_dist.graph.node_data import Labels, NodeTypes, Split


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

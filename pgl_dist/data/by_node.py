"""Node data as a reader hands it over, in the original ids."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa

from pgl_dist.graph.arrays import SourceRun
from pgl_dist.graph.arrow import from_numbers
from pgl_dist.graph.features import FeatureColumns


@dataclass(frozen=True)
class ByNode:
    """`values[i]` belongs to the node whose original id is `ids[i]`."""

    ids: pa.Array
    values: Any  # a NumPy array; features may also be a SciPy CSR matrix
    where: str = ""  # the user's file, if this came apart from the edges
    classes: tuple[str, ...] | None = None  # if set, labels are as in `Labels`, and not names
    by_position: bool = False  # row i is node id i, and every node must have a row
    adds_nodes: bool = True  # an id that has no edges becomes a node; if not, it is dropped
    node_type: str | None = None  # it speaks of the nodes of this type only
    columns: FeatureColumns | None = None  # of a feature table, with codes for each of `ids`
    source_run: SourceRun | None = None  # the run whose vectors these are
    zero_if_absent: bool = False  # a node with no row gets zeros, and not blanks
    id_title: str = ""  # what a table of features calls its ids
    column_names: tuple[str, ...] = ()  # the columns that labels were read from
    spec: dict[str, Any] = field(default_factory=dict)  # the keys that read later files alike

    @classmethod
    def rows(cls, values: Any, where: str = "", classes: tuple[str, ...] | None = None) -> "ByNode":
        ids = from_numbers(np.arange(values.shape[0], dtype=np.int64))
        return cls(ids, values, where, classes, by_position=True)


@dataclass(frozen=True)
class NodeData:
    features: ByNode | None = None
    labels: ByNode | None = None  # class names; an id is repeated for each of its classes
    split: ByNode | None = None  # 0 to train, 1 to validate, 2 to test

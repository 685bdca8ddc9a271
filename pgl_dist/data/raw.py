"""What a reader hands over."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa

from pgl_dist.graph.arrow import from_numbers


@dataclass(frozen=True)
class ByNode:
    """`values[i]` belongs to the node whose original id is `ids[i]`."""

    ids: pa.Array
    values: Any  # a NumPy array; features may also be a SciPy CSR matrix
    where: str = ""  # the user's file, if this came apart from the edges
    classes: tuple[str, ...] | None = None  # if set, labels are as in `Labels`, and not names
    by_position: bool = False  # row i is node id i, and every node must have a row
    adds_nodes: bool = True  # an id that has no edges becomes a node; if not, it is dropped

    @classmethod
    def rows(cls, values: Any, where: str = "", classes: tuple[str, ...] | None = None) -> "ByNode":
        ids = from_numbers(np.arange(values.shape[0], dtype=np.int64))
        return cls(ids, values, where, classes, by_position=True)


@dataclass(frozen=True)
class NodeData:
    features: ByNode | None = None
    labels: ByNode | None = None  # class names; an id is repeated for each of its classes
    split: ByNode | None = None  # 0 to train, 1 to validate, 2 to test


@dataclass(frozen=True)
class RawGraph:
    """A graph in its original ids. A column of ids holds integers or text, or is a dictionary."""

    sources: pa.Array
    targets: pa.Array
    weights: np.ndarray | None = None
    directed: bool = False
    nodes: list[pa.Array] = field(default_factory=list)  # ids that may have no edges
    features: ByNode | None = None
    labels: ByNode | None = None
    split: ByNode | None = None

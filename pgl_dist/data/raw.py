"""What a reader hands over."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa

from pgl_dist.graph.arrow import from_numbers
from pgl_dist.graph.features import FeatureColumns
from pgl_dist.graph.ids import number_nodes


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
    types: tuple[str, ...] = ()  # if there are any, every id is `type:id`


def concatenate(parts: Sequence[RawGraph]) -> RawGraph:
    """The edges and nodes of all parts. If some have weights, the others' edges weigh 1."""
    if len(parts) == 1:
        return parts[0]
    weights = None
    if any(part.weights is not None for part in parts):
        each = [
            np.ones(len(part.sources), np.float32) if part.weights is None else part.weights
            for part in parts
        ]
        weights = np.concatenate(each)
    ends = [part.sources for part in parts] + [part.targets for part in parts]
    ids, rows = number_nodes(ends)
    sources, targets = (
        coded(np.concatenate(side), ids.values) for side in (rows[: len(parts)], rows[len(parts) :])
    )
    nodes = [some for part in parts for some in part.nodes]
    return RawGraph(sources, targets, weights, any(part.directed for part in parts), nodes)


def coded(places: np.ndarray, values: pa.Array) -> pa.Array:
    """The column `values[places]`, as a dictionary."""
    return pa.DictionaryArray.from_arrays(from_numbers(places), values, safe=False)

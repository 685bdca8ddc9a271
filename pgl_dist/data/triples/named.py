"""What a reader of triples hands over."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from pgl_dist.graph.ids import NodeIds

Layout = Mapping[str, Any]


@dataclass(frozen=True)
class NamedTriples:
    """A column holds integers or text, or is a dictionary that has only its own kind of names."""

    where: str
    heads: pa.Array
    relations: pa.Array
    tails: pa.Array
    weights: np.ndarray | None = None
    # How the table was read, as JSON: `places` from 1 and `names` of the head, the relation, the
    # tail and any weight, its `width`, and the key `comment`. Or `rdf`.
    layout: dict[str, Any] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.heads)


class Earlier(NamedTuple):
    """The dataset that a later file belongs to. The file is read by it, and checked against it."""

    layout: Layout
    entities: NodeIds
    relations: NodeIds

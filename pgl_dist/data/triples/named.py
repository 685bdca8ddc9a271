"""What a reader of triples hands over."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa


@dataclass(frozen=True)
class NamedTriples:
    """A column holds integers or text, or is a dictionary that has only its own kind of names."""

    where: str
    heads: pa.Array
    relations: pa.Array
    tails: pa.Array
    weights: np.ndarray | None = None
    # How the table was read, as JSON: `places` from 1 and `names` of the head, the relation, the
    # tail and any weight, and its `width`. Or `rdf`. Later files of a run are read by it.
    layout: dict[str, Any] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.heads)

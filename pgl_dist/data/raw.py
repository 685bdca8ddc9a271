"""What a reader hands over."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pyarrow as pa

from pgl_dist.data.by_node import ByNode
from pgl_dist.errors import UserError
from pgl_dist.graph.arrow import from_numbers, from_texts, to_numbers
from pgl_dist.graph.ids import MAX_ID_BYTES, NodeIds, gathered, number_nodes
from pgl_dist.storage.chunks import row_runs
from pgl_dist.storage.spool import spooled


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
    relations: pa.Array | None = None  # a dictionary of just the names that the edges have
    times: np.ndarray | None = None  # float64
    # By attribute, other spellings of the ids in the dictionary of `sources`.
    other_ids: dict[str, list[str]] = field(default_factory=dict)
    made_up_ids: bool = False  # the program that wrote the file chose the ids, and not its user
    ratings: np.ndarray | None = None  # float32, and NaN where an edge has none
    dislikes: tuple[pa.Array, ...] = ()  # the sources and the targets of pairs that are no edges
    spec: dict[str, Any] = field(default_factory=dict)  # what the reader settled: see data/spec.py

    def numbered_ends(self) -> tuple[NodeIds, np.ndarray, np.ndarray]:
        """Ids in any order, and each end as places among them. A shared dictionary has those."""
        sources, targets = self.sources, self.targets
        are_coded = pa.types.is_dictionary(sources.type) and sources.type == targets.type
        if are_coded and sources.dictionary.equals(targets.dictionary):
            ids = NodeIds(sources.dictionary)
            return ids, to_numbers(sources.indices), to_numbers(targets.indices)
        ids, rows = number_nodes([sources, targets])
        return ids, rows[0], rows[1]

    def take(self, edges: np.ndarray) -> "RawGraph":
        """With only the edges at these places, and without the ids that only the others have."""
        return replace(
            self,
            sources=taken(self.sources, edges),
            targets=taken(self.targets, edges),
            weights=None if self.weights is None else self.weights[edges],
            relations=None if self.relations is None else taken(self.relations, edges),
            times=None if self.times is None else self.times[edges],
            ratings=None if self.ratings is None else self.ratings[edges],
        )


def taken(column: pa.Array, places: np.ndarray) -> pa.Array:
    column = column.take(from_numbers(places))
    return compacted(column) if pa.types.is_dictionary(column.type) else column


def as_dictionary(column: pa.Array) -> pa.Array:
    """A dictionary of just the column's own values. A reader's may hold other columns' too."""
    return compacted(column) if pa.types.is_dictionary(column.type) else column.dictionary_encode()


def coded(places: np.ndarray, values: pa.Array) -> pa.Array:
    """The column `values[places]`, as a dictionary."""
    return pa.DictionaryArray.from_arrays(from_numbers(places), values, safe=False)


def coded_texts(texts: Iterable[str]) -> pa.Array:
    """As a dictionary, whose values come in the order of their first use."""
    places: dict[str, int] = {}
    codes = np.array([places.setdefault(text, len(places)) for text in texts], np.int32)
    return coded(codes, from_texts(places))


def repeated(text: str, count: int) -> pa.Array:
    zeros = (np.zeros(run.stop - run.start, np.int32) for run in row_runs(count, 4))
    return coded(spooled(zeros, np.int32), from_texts([text]))


def compacted(column: pa.Array) -> pa.Array:
    """The dictionary without the values that it does not use, such as those of other columns."""
    codes, used = to_numbers(column.indices), np.zeros(len(column.dictionary), bool)
    used[codes] = True
    if used.all():
        return column
    places = np.cumsum(used, dtype=np.int32) - 1
    return coded(
        gathered(places, codes), column.dictionary.take(from_numbers(np.flatnonzero(used)))
    )


def as_ids(nodes: Iterable[object], where: str) -> pa.Array:
    texts = list(map(str, nodes))
    for text in texts:
        size = len(text.encode(errors="ignore"))
        if not 0 < size <= MAX_ID_BYTES or "\n" in text or "\r" in text or size < len(text):
            raise UserError(
                f"{where}: {text!r:.100} is no id: one line of 1 to {MAX_ID_BYTES} bytes."
            )
    return from_texts(texts)

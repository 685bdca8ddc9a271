"""What a graph may know about its edges beyond its adjacency: their relations and their times."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

import numpy as np

from pgl_dist.errors import UserError, suggestion

_ARRAYS = ("sources", "targets", "weights", "relations", "times")


@dataclass(frozen=True, eq=False)
class EdgeRecords:
    """The edges as they were listed, before repeats were merged. `Graph.records` holds them.

    The adjacency has one edge for a pair of nodes. Here a user who clicked an item twice and then
    bought it has three records. Each leads from its listed source to its listed target, also in an
    undirected graph. Their order is that of the files.

    Attributes:
        sources: int32 rows of the graph.
        targets: int32 rows of the graph.
        weights: float32, or None if the graph has no weights.
        relations: int32 places in `relation_names`, or None if edges have no relations.
        relation_names: The names of the relations, sorted.
        times: float64, or None without `time_column`. Dates are seconds since 1970, in UTC.

    Example:
        >>> bought = graph.records.take(graph.records.in_relations(["buy"]))
    """

    sources: np.ndarray
    targets: np.ndarray
    weights: np.ndarray | None = None
    relations: np.ndarray | None = None
    relation_names: tuple[str, ...] = ()
    times: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.sources)

    def take(self, chosen: np.ndarray) -> "EdgeRecords":
        """The records that `chosen`, a mask or an array of places, picks."""
        arrays = {name: getattr(self, name) for name in _ARRAYS}
        return replace(self, **{k: a[chosen] for k, a in arrays.items() if a is not None})

    def in_relations(self, names: Iterable[str], key: str = "relation") -> np.ndarray:
        """A mask of the records that have one of these relations. `key` is named in an error."""
        known, chosen = self.relation_names, np.zeros(len(self.relation_names), bool)
        for name in names:
            if name not in known:
                shown = ", ".join(known[:20]) + (", ..." if len(known) > 20 else "")
                raise UserError(
                    f"{key}: the graph has no relation '{name}'.{suggestion(name, known)} "
                    f"Its relations are: {shown or 'none'}."
                )
            chosen[known.index(name)] = True
        return np.zeros(len(self), bool) if self.relations is None else chosen[self.relations]

    def to_arrays(self) -> dict[str, np.ndarray]:
        """The arrays, by the names that they have in a graph store."""
        arrays = {f"record_{name}": getattr(self, name) for name in _ARRAYS}
        return {name: array for name, array in arrays.items() if array is not None}

    @classmethod
    def from_arrays(
        cls, arrays: Mapping[str, np.ndarray], relation_names: Iterable[str]
    ) -> "EdgeRecords | None":
        """From all the arrays of a graph store. None if it has no records."""
        own = {name: arrays[f"record_{name}"] for name in _ARRAYS if f"record_{name}" in arrays}
        return cls(**own, relation_names=tuple(relation_names)) if own else None

"""Node sets and edge sets: a graph whose kinds of nodes each have their own rows and columns."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Any, Literal

import numpy as np

from pgl_dist.graph.arrow import from_numbers, from_utf8, to_numbers, to_utf8
from pgl_dist.graph.ids import NodeIds
from pgl_dist.storage.versions import NewerFormat

SETS_FORMAT = 1


@dataclass(frozen=True)
class Column:
    """What a column holds, and how it is spelled. Later tables are read by it.

    Numbers are float32, and dates float64 seconds since 1970, both with NaN for a blank. A category
    is an int32 place in `categories`, -1 for a blank, or one past the last for any other value.
    """

    name: str
    kind: Literal["number", "date", "category"]
    categories: list[str] = field(default_factory=list)
    unit: str = ""
    decimal: str | None = None
    date_order: str | None = None


@dataclass(frozen=True, eq=False)
class NodeSet:
    """The rows of one table."""

    name: str
    size: int
    keys: NodeIds | None = None
    # float64: a row is seen only after its time. That may be -inf or inf. None: always seen.
    times: np.ndarray | None = None
    date_order: str | None = None  # of the times
    columns: tuple[Column, ...] = ()
    values: tuple[np.ndarray, ...] = ()  # for each column
    listed: bool = True  # or it has no table, and its rows are whatever the links name


@dataclass(frozen=True, eq=False)
class EdgeSet:
    """The edges of one relation, from one node set to another or to itself."""

    relation: str  # for a link, its column
    source: str
    target: str
    sources: np.ndarray  # int32 rows: of the node sets, or of a typed graph, which joins them
    targets: np.ndarray

    @property
    def name(self) -> str:
        return "-".join(filter(None, (self.source, self.relation, self.target)))


@dataclass(frozen=True, eq=False)
class Targets:
    """Rows of one node set, each asked about at a time."""

    table: str
    rows: np.ndarray  # int32; -1 for a key that nothing links to, in a set that is not `listed`
    times: np.ndarray  # float64
    date_order: str | None = None  # of the times

    def __len__(self) -> int:
        return len(self.rows)


@dataclass(frozen=True, eq=False)
class Sets:
    """Related tables. The graph that holds them has a node for each of the `targets`."""

    nodes: dict[str, NodeSet]
    edges: tuple[EdgeSet, ...]
    targets: Targets
    dated: bool  # whether times are seconds since 1970, and no counter of another kind

    def to_arrays(self) -> dict[str, np.ndarray]:
        """The arrays, by the names that they have in a graph store."""
        arrays = {"target_rows": self.targets.rows, "target_times": self.targets.times}
        for number, nodes in enumerate(self.nodes.values()):
            own = {f"column{k}": values for k, values in enumerate(nodes.values)}
            if nodes.times is not None:
                own["times"] = nodes.times
            if nodes.keys is not None and nodes.keys.are_integers:
                own["keys"] = to_numbers(nodes.keys.values)
            elif nodes.keys is not None:
                own["key_offsets"], own["key_bytes"] = to_utf8(nodes.keys.values)
            arrays |= {f"nodes{number}_{name}": array for name, array in own.items()}
        for number, edges in enumerate(self.edges):
            arrays[f"edges{number}_sources"] = edges.sources
            arrays[f"edges{number}_targets"] = edges.targets
        return arrays

    def facts(self) -> dict[str, Any]:
        """What a graph store keeps as JSON."""
        nodes = [
            {
                "name": each.name,
                "size": each.size,
                "date_order": each.date_order,
                "listed": each.listed,
                "columns": list(map(asdict, each.columns)),
            }
            for each in self.nodes.values()
        ]
        return {
            "format": SETS_FORMAT,
            "nodes": nodes,
            "edges": [[each.relation, each.source, each.target] for each in self.edges],
            "targets": {"table": self.targets.table, "date_order": self.targets.date_order},
            "dated": self.dated,
        }

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray], facts: Mapping[str, Any]) -> "Sets":
        if facts["format"] > SETS_FORMAT:
            raise NewerFormat("The stored tables have a newer format. Upgrade pgl-dist.")
        nodes = [_node_set(arrays, f"nodes{k}_", each) for k, each in enumerate(facts["nodes"])]
        edges = tuple(
            EdgeSet(relation, source, target, *(arrays[f"edges{k}_{end}"] for end in _ENDS))
            for k, (relation, source, target) in enumerate(facts["edges"])
        )
        rows, times = arrays["target_rows"], arrays["target_times"]
        targets = Targets(rows=rows, times=times, **facts["targets"])
        return cls({each.name: each for each in nodes}, edges, targets, facts["dated"])


_ENDS = ("sources", "targets")


def _node_set(arrays: Mapping[str, np.ndarray], prefix: str, facts: Mapping[str, Any]) -> NodeSet:
    own = {name.removeprefix(prefix): arrays[name] for name in arrays if name.startswith(prefix)}
    keys = None
    if "keys" in own:
        keys = NodeIds(from_numbers(own["keys"]))
    elif "key_bytes" in own:
        keys = NodeIds(from_utf8(own["key_offsets"], own["key_bytes"]))
    columns = tuple(Column(**column) for column in facts["columns"])
    values = tuple(own[f"column{k}"] for k in range(len(columns)))
    return NodeSet(
        **{**facts, "columns": columns}, keys=keys, times=own.get("times"), values=values
    )

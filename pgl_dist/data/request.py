"""The data keys of one load, with the node data that they name."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

from pgl_dist.config.data import DataKeys
from pgl_dist.data.assemble import assemble
from pgl_dist.data.cache.graphs import cached_graph
from pgl_dist.data.nodes.files import read_features, read_labels, read_nodes, read_split
from pgl_dist.data.nodes.join import attach, normalized
from pgl_dist.data.raw import ByNode, NodeData, RawGraph
from pgl_dist.data.typed import check_typed, typed_edges, typed_rows
from pgl_dist.errors import UserError
from pgl_dist.graph.graph import Graph

NODE_KEYS = ("nodes", "features", "labels", "split")
# The keys that apply to any graph whose rows are still to be settled.
EDGE_KEYS = ("directed", "nodes", "node_types")


@dataclass(frozen=True)
class Request:
    keys: DataKeys
    objects: dict[str, Any] = field(default_factory=dict)  # node data that Python code passed

    @property
    def sources(self) -> dict[str, Any]:
        """The path or the object of each of NODE_KEYS that has one."""
        values = {name: getattr(self.keys, name) for name in NODE_KEYS}
        files = {k: Path(v).expanduser() for k, v in values.items() if v and isinstance(v, str)}
        return files | self.objects

    @property
    def edge_keys(self) -> DataKeys:
        """The keys for the reader of the edges. Given `labels`, `label_column` is theirs."""
        given = "labels" in self.sources
        return self.keys.changed(label_column=None) if given else self.keys

    def refuse_unused(self, what: str, *used: str, graph: Graph | None = None) -> None:
        """Refuses every key that is neither `used` nor of use to the node data."""
        allowed = {"dataset", "features", "labels", "split", "label_type", "normalize_features"}
        allowed.add("task")
        if self.sources:
            allowed |= {"id_column", "comment", "encoding", "decimal"}
        if "labels" in self.sources:
            allowed.add("label_column")
        # A key may state what is so already.
        facts = {"weighted": False, "header": False}
        facts |= {"directed": graph.directed, "weighted": graph.weighted} if graph else {}
        for name in DataKeys.model_fields:
            value = True if name in self.objects else getattr(self.keys, name)
            if name not in allowed and name not in used and value not in (None, facts.get(name)):
                raise UserError(f"The key '{name}' does not apply to {what}.")

    def cached(self, source: Any, inputs: list[Path], read: Callable[[], Graph]) -> Graph:
        if self.objects:
            return read()
        request = {name: getattr(self.keys, name) for name in DataKeys.model_fields}
        request |= {"dataset": source, "split": None}  # fractions are applied afterwards
        request |= {name: str(path.resolve()) for name, path in self.sources.items()}
        return cached_graph(request, [*inputs, *self.sources.values()], read)

    def build(self, raw: RawGraph, where: str) -> Graph:
        keys = self.keys
        if keys.node_types:
            raw = replace(typed_edges(raw, *keys.node_types), types=tuple(keys.node_types))
        if keys.directed is not None:
            raw = replace(raw, directed=keys.directed)
        if "nodes" in self.sources:
            listed = read_nodes(self.sources["nodes"], keys)
            if raw.types:
                check_typed(listed, raw.types, keys.nodes or "nodes")
            raw = replace(raw, nodes=[*raw.nodes, listed])
        data = self._node_data(raw.types)
        raw = replace(
            raw,
            features=data.features or raw.features,
            labels=data.labels or raw.labels,
            split=data.split or raw.split,
        )
        graph = assemble(raw, where)
        return normalized(graph) if keys.normalize_features else graph

    def describe(self, graph: Graph) -> Graph:
        """Applies the node data to a graph whose rows are settled."""
        graph = attach(graph, self._node_data(graph.types.names if graph.types else ()))
        return normalized(graph) if self.keys.normalize_features else graph

    def _node_data(self, types: tuple[str, ...]) -> NodeData:
        keys, sources = self.keys, self.sources
        readers: dict[str, Callable[[Any, DataKeys], ByNode]]
        shared = _same(sources.get("features"), sources.get("labels"))
        features = partial(read_features, has_labels=shared)
        readers = {"features": features, "labels": read_labels, "split": read_split}
        parts = {
            name: read(sources[name], keys) for name, read in readers.items() if name in sources
        }
        if keys.label_type and not (types and parts):
            raise UserError(
                "The key 'label_type' needs a typed graph (see relations and node_types), and a "
                "file of labels, features or a split."
            )
        for name, part in parts.items():
            if keys.label_type and part.adds_nodes:  # the ids of a run have their types already
                parts[name] = typed_rows(part, keys.label_type, types)
            elif types:
                check_typed(part.ids, types, part.where)
        return NodeData(**parts)


def _same(one: Any, other: Any) -> bool:
    if isinstance(one, Path) and isinstance(other, Path):
        return one.resolve() == other.resolve()
    return one is other

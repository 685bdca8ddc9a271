"""The data keys of one load, with the node data that they name.

The readers of node data are imported only if there is some.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from pgl_dist.config.data import DataKeys
from pgl_dist.data.assemble import assemble
from pgl_dist.data.cache.graphs import cached_graph
from pgl_dist.data.ratings import without_dislikes
from pgl_dist.data.raw import RawGraph
from pgl_dist.data.spec import edge_spec
from pgl_dist.data.typed import check_typed, settle_types, typed_edges
from pgl_dist.errors import UserError
from pgl_dist.graph.graph import Graph

NODE_KEYS = ("nodes", "features", "labels", "split")
# The keys that apply to any graph whose rows are still to be settled.
EDGE_KEYS = ("directed", "nodes", "node_types", "dislike_relations")


@dataclass(frozen=True)
class Request:
    keys: DataKeys
    objects: dict[str, Any] = field(default_factory=dict)  # node data that Python code passed
    relations: Mapping[str, Any] | None = None  # in place of the key's, if some are tables

    @property
    def sources(self) -> dict[str, Any]:
        """The path or the object of each of NODE_KEYS that has one."""
        values = {name: getattr(self.keys, name) for name in NODE_KEYS}
        files: dict[str, Any]
        files = {k: Path(v).expanduser() for k, v in values.items() if v and isinstance(v, str)}
        if isinstance(by_type := self.keys.features, dict):
            files["features"] = {name: Path(file).expanduser() for name, file in by_type.items()}
        return files | self.objects

    @property
    def edge_keys(self) -> DataKeys:
        """The keys for the reader of the edges. Given `labels`, `label_column` is theirs."""
        given = "labels" in self.sources
        return self.keys.changed(label_column=None) if given else self.keys

    def refuse_unused(self, what: str, *used: str, graph: Graph | None = None) -> None:
        """Refuses every key that is neither `used` nor of use to the node data."""
        allowed = {"dataset"} | _keys_in_use(self.sources)
        if self.keys.time_column:
            allowed.add("date_order")
        # A key may state what is so already.
        facts: dict[str, object] = {"weighted": False, "header": False, "exact_ids": True}
        facts |= {"node_types": [], "rating_column": "none", "dislike_relations": []}
        facts |= {"directed": graph.directed, "weighted": graph.weighted} if graph else {}
        for name in DataKeys.model_fields:
            value = True if name in self.objects else getattr(self.keys, name)
            if name not in allowed and name not in used and value not in (None, facts.get(name)):
                raise UserError(f"The key '{name}' does not apply to {what}.")

    def cached(self, source: object, inputs: list[Path], read: Callable[[], Graph]) -> Graph:
        if self.objects or self.relations:
            return read()
        request = {name: getattr(self.keys, name) for name in DataKeys.model_fields}
        request |= {"dataset": source, "needs_kinds": self.keys.needs_kinds}
        # Shares, their seed and the scaling are applied afterwards.
        request["split"] = isinstance(self.keys.split, list)
        request |= {"split_seed": None, "normalize_features": None}
        files = {}
        if self.sources:
            from pgl_dist.data.nodes.files import source_files

            files = {name: source_files(source) for name, source in self.sources.items()}
        request["files"] = {name: [str(p.resolve()) for p in some] for name, some in files.items()}
        request |= {name: None for name in files if isinstance(request[name], str)}
        return cached_graph(request, [*inputs, *(p for some in files.values() for p in some)], read)

    def build(self, raw: RawGraph, where: str) -> Graph:
        keys = self.keys
        types = settle_types(raw, keys, where)
        if types:
            raw = typed_edges(raw, *types)
        if keys.directed is not None:
            raw = replace(raw, directed=keys.directed)
        raw = without_dislikes(raw, keys, where)
        raw = replace(raw, spec=edge_spec(raw, keys, types))
        # `label_type` without node data is refused there.
        if self.sources or keys.label_type or raw.other_ids:
            raw = self._with_node_data(raw, where)
        return assemble(raw, where)

    def _with_node_data(self, raw: RawGraph, where: str) -> RawGraph:
        from pgl_dist.data.nodes.files import read_node_data, read_nodes
        from pgl_dist.data.readers.markup import spelled_as

        keys = self.keys
        listed = [read_nodes(self.sources["nodes"], keys)] if "nodes" in self.sources else []
        if listed and raw.types:
            check_typed(listed[0], raw.types, keys.nodes or "nodes")
        data = read_node_data(self.sources, self._node_keys(raw.types), raw.types)
        raw = spelled_as(raw, [*listed, *(part.ids for part in vars(data).values() if part)], where)
        return replace(
            raw,
            nodes=[*raw.nodes, *listed],
            features=data.features or raw.features,
            labels=data.labels or raw.labels,
            split=data.split or raw.split,
        )

    def describe(self, graph: Graph) -> Graph:
        """Applies the node data to a graph whose rows are settled."""
        from pgl_dist.data.nodes.files import read_node_data
        from pgl_dist.data.nodes.join import attach

        types = graph.types.names if graph.types else ()
        keys = self._node_keys(graph.spec.get("edges", {}).get("node_types") or ())
        return attach(graph, read_node_data(self.sources, keys, types))

    def _node_keys(self, ends: Sequence[str]) -> DataKeys:
        """A recommender's features are its items'. `ends` are the types of the edges' two ends."""
        keys, features = self.keys, self.sources.get("features")
        if not keys.needs_kinds or len(ends) != 2 or features is None:
            return keys
        is_by_type = isinstance(features, Mapping) and set(features) <= set(ends)
        return keys if is_by_type or keys.label_type else keys.changed(label_type=ends[1])


def _keys_in_use(sources: Mapping[str, Any]) -> set[str]:
    """The keys that have an effect on these `sources` of node data."""
    used = {"features", "labels", "split", "split_seed", "label_type", "normalize_features", "task"}
    if sources:
        used |= {"id_column", "comment", "encoding", "decimal"}
    if "features" in sources:
        used |= {"feature_columns", "category_columns", "missing_features", "date_order"}
    if "labels" in sources:
        used |= {"label_column", "exact_classes"}
    return used

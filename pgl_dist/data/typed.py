"""Graphs of several kinds of nodes. The id of a node is `type:id`."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np
import pyarrow as pa

from pgl_dist.config.data import DataKeys
from pgl_dist.data.by_node import ByNode
from pgl_dist.data.notes import note, warn
from pgl_dist.data.raw import RawGraph, as_dictionary
from pgl_dist.data.tabular.names import side_of
from pgl_dist.errors import UserError, suggestion
from pgl_dist.graph.arrow import from_texts, held_values, to_flags
from pgl_dist.graph.ids import NodeIds
from pgl_dist.graph.node_data import NodeTypes


def settle_types(raw: RawGraph, keys: DataKeys, where: str) -> list[str]:
    """The types of a table's two ends, or none. Under userId,movieId user 7 is not movie 7."""
    if keys.node_types is not None or raw.types or "places" not in raw.spec:
        return keys.node_types or []
    kinds: list[str] | None = raw.spec["kinds"]
    is_rating_log = raw.ratings is not None and not raw.spec["names"]  # as MovieLens's u.data is
    if not (kinds or keys.needs_kinds or is_rating_log) or not len(raw.sources):
        return []
    types, shared = kinds or ["user", "item"], _id_at_both_ends(raw)
    if shared is None:
        are_two = keys.needs_kinds
    elif keys.needs_kinds and shared.isdecimal():
        are_two = bool(kinds)
    else:
        are_two = bool(kinds) and {side_of(kind) for kind in types} == {"user", "item"}
    if are_two:
        note(f"{where}: its ends are two kinds of node, as with node_types=[{','.join(types)}].")
        return types
    if shared is not None and shared.isdecimal() and (kinds or not raw.spec["names"]):
        raise UserError(
            f"{where}: the id {shared} stands at both ends. Set node_types=[{','.join(types)}] if "
            "the ends are two kinds of thing, or node_types=[] if they are one."
        )
    return []


def _id_at_both_ends(raw: RawGraph) -> str | None:
    ids, sources, targets = raw.numbered_ends()
    is_source, is_target = np.zeros((2, len(ids)), bool)
    is_source[sources] = is_target[targets] = True
    both = np.flatnonzero(is_source & is_target)
    return ids[int(both[0])] if len(both) else None


def typed_edges(raw: RawGraph, source_type: str, target_type: str) -> RawGraph:
    """The first column's ids get one type, and the second's the other."""
    if raw.features or raw.labels:
        warn(
            "The features and labels that came with the edges have no node type, and are left "
            "out. Give them as features= and labels=, with label_type=."
        )
    return RawGraph(
        prefixed(raw.sources, source_type),
        prefixed(raw.targets, target_type),
        raw.weights,
        raw.directed,
        types=(source_type, target_type),
        relations=raw.relations,
        times=raw.times,
        ratings=raw.ratings,
        spec=raw.spec,
    )


def typed_rows(part: ByNode, name: str, names: Iterable[str]) -> ByNode:
    if name not in names:
        raise UserError(
            f"label_type={name} is not a type of this graph.{suggestion(name, names)} "
            f"The types are: {', '.join(names)}."
        )
    return replace(part, ids=prefixed(part.ids, name), node_type=name)


def check_typed(ids: pa.Array, names: Iterable[str], where: str) -> None:
    ids = held_values(ids)
    if len(stray := np.flatnonzero(_types(ids, tuple(names)) < 0)):
        raise UserError(
            f"{where}: the id '{ids[int(stray[0])].as_py()}' has no type, and this graph has the "
            f"types {', '.join(names)}. Write it as type:id, or set label_type= to the type that "
            "the file's ids have."
        )


def node_types(ids: NodeIds, names: Iterable[str]) -> NodeTypes:
    ordered = tuple(sorted(set(names), key=lambda name: f"{name}:"))
    return NodeTypes(_types(ids.values, ordered), ordered)


def _types(ids: pa.Array, names: tuple[str, ...]) -> np.ndarray:
    import pyarrow.compute as pc

    values, text = np.full(len(ids), -1, np.int32), ids.cast(pa.large_string())
    for index, name in enumerate(names):
        values[to_flags(pc.starts_with(text, f"{name}:"))] = index
    return values


def prefixed(ids: pa.Array, name: str) -> pa.Array:
    import pyarrow.compute as pc

    coded = as_dictionary(ids)
    prefix, colon = from_texts([name, ":"])
    text = pc.binary_join_element_wise(prefix, coded.dictionary.cast(pa.large_string()), colon)
    return pa.DictionaryArray.from_arrays(coded.indices, text, safe=False)

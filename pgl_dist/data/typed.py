"""Graphs of several kinds of nodes. The id of a node is `type:id`."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np
import pyarrow as pa

from pgl_dist.data.by_node import ByNode
from pgl_dist.data.notes import warn
from pgl_dist.data.raw import RawGraph, compacted
from pgl_dist.errors import UserError, suggestion
from pgl_dist.graph.arrow import from_texts, to_numbers
from pgl_dist.graph.ids import NodeIds
from pgl_dist.graph.node_data import NodeTypes


def typed_edges(raw: RawGraph, source_type: str, target_type: str) -> RawGraph:
    """The first column's ids get one type, and the second's the other."""
    if raw.features or raw.labels:
        warn(
            "The features and labels that came with the edges have no node type, and are left "
            "out. Give them as features= and labels=, with label_type=."
        )
    sources, targets = _prefixed(raw.sources, source_type), _prefixed(raw.targets, target_type)
    return RawGraph(
        sources, targets, raw.weights, raw.directed, relations=raw.relations, times=raw.times
    )


def typed_rows(part: ByNode, name: str, names: Iterable[str]) -> ByNode:
    if name not in names:
        raise UserError(
            f"label_type={name} is not a type of this graph.{suggestion(name, names)} "
            f"The types are: {', '.join(names)}."
        )
    return replace(part, ids=_prefixed(part.ids, name), node_type=name)


def check_typed(ids: pa.Array, names: Iterable[str], where: str) -> None:
    ids = ids.dictionary if pa.types.is_dictionary(ids.type) else ids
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
        values[to_numbers(pc.starts_with(text, f"{name}:").cast(pa.int8())) > 0] = index
    return values


def _prefixed(ids: pa.Array, name: str) -> pa.Array:
    import pyarrow.compute as pc

    # A dictionary may hold the other column's ids too.
    coded = compacted(ids) if pa.types.is_dictionary(ids.type) else pc.dictionary_encode(ids)
    prefix, colon = from_texts([name, ":"])
    text = pc.binary_join_element_wise(prefix, coded.dictionary.cast(pa.large_string()), colon)
    return pa.DictionaryArray.from_arrays(coded.indices, text, safe=False)

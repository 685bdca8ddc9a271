"""Reads all the node data that one load names."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pgl_dist.config.data import DataKeys
from pgl_dist.data.by_node import ByNode, NodeData
from pgl_dist.data.nodes.features import check_categories, side_by_side
from pgl_dist.data.nodes.files import read_features, read_inner_split, read_labels, read_split
from pgl_dist.data.nodes.parts import table_files
from pgl_dist.data.typed import check_typed, typed_rows
from pgl_dist.errors import UserError, suggestion


def read_node_data(
    sources: Mapping[str, Any], keys: DataKeys, types: tuple[str, ...], has_split: bool
) -> NodeData:
    """`sources` has a path or an object for each key. `has_split`: the graph came with one."""
    features, labels = sources.get("features"), sources.get("labels")
    by_type = isinstance(features, Mapping) and (
        isinstance(keys.features, dict) or bool(set(types) & set(features))
    )
    parts: dict[str, ByNode] = {}
    if features is not None and not by_type:
        parts["features"] = read_features(features, keys, has_labels=_same(features, labels))
    if labels is not None:
        parts["labels"] = read_labels(labels, keys)
    if "split" in sources:
        parts["split"] = read_split(sources["split"], keys)
    elif not (has_split or keys.feature_columns == "numbers"):
        tables = [labels] if by_type or _same(features, labels) else [labels, features]
        if split := next(filter(None, (read_inner_split(one, keys) for one in tables)), None):
            parts["split"] = split
    if keys.label_type and not (types and (parts or by_type)):
        raise UserError(
            "The key 'label_type' needs a typed graph (see relations and node_types), and a "
            "file of labels, features or a split."
        )
    for name, part in parts.items():
        if keys.label_type and part.adds_nodes:  # the ids of a run have their types already
            parts[name] = typed_rows(part, keys.label_type, types)
        elif types:
            check_typed(part.ids, types, part.where)
    if by_type:
        parts["features"] = _features_by_type(sources["features"], labels, keys, types)
    if "features" in parts:
        check_categories(parts["features"], keys)
    return NodeData(**parts)


def source_files(source: Path | Mapping[str, Path]) -> list[Path]:
    """The files and folders whose change makes a cached graph stale."""
    paths = source.values() if isinstance(source, Mapping) else [source]
    return [file for path in paths for file in ([path] if path.is_dir() else table_files(path))]


def _features_by_type(
    sources: Mapping[str, Any], labels: Any, keys: DataKeys, types: tuple[str, ...]
) -> ByNode:
    parts = {}
    for name in sorted(sources, key=str):
        if name not in types:
            known = f"The types are: {', '.join(types)}." if types else "Set node_types=."
            raise UserError(
                f"features has a table for '{name}', which is not a type of this graph."
                f"{suggestion(str(name), types)} {known}"
            )
        source = sources[name]
        source = Path(source).expanduser() if isinstance(source, str | os.PathLike) else source
        part = read_features(source, keys, has_labels=_same(source, labels))
        if not part.adds_nodes:
            raise UserError(f"{part.where} is a run, which has all types. Set features= to it.")
        typed = len(part.ids) and str(part.ids[0].as_py()).startswith(f"{name}:")
        parts[name] = part if typed else typed_rows(part, name, types)
        check_typed(parts[name].ids, [name], part.where)
    return side_by_side(parts, types)


def _same(one: Any, other: Any) -> bool:
    if isinstance(one, Path) and isinstance(other, Path):
        return one.resolve() == other.resolve()
    return one is other

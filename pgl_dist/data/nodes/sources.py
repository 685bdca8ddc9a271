"""Reads all the node data that one load names."""

import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from pgl_dist.config.data import DataKeys
from pgl_dist.data.by_node import ByNode, NodeData
from pgl_dist.data.nodes.features import check_categories, side_by_side
from pgl_dist.data.nodes.files import read_features, read_inner_split, read_labels, read_split
from pgl_dist.data.nodes.layout import is_id_name
from pgl_dist.data.nodes.parts import table_files
from pgl_dist.data.spelling import whole_ids
from pgl_dist.data.typed import check_typed, typed_rows
from pgl_dist.errors import UserError, suggestion

_FEATURE_KEYS = (
    "id_column",
    "label_type",
    "feature_columns",
    "missing_features",
    "decimal",
    "date_order",
)


def keys_in_use(sources: Mapping[str, Any], keys: DataKeys) -> set[str]:
    """The keys that have an effect on these `sources` of node data."""
    used = {"features", "labels", "split", "split_seed", "label_type", "normalize_features", "task"}
    if sources:
        used |= {"id_column", "comment", "encoding", "decimal"}
    if "features" in sources:
        used |= {"feature_columns", "category_columns", "missing_features", "date_order"}
    if "labels" in sources:
        used |= {"label_column", "exact_classes"}
    return used


def read_node_data(sources: Mapping[str, Any], keys: DataKeys, types: tuple[str, ...]) -> NodeData:
    """`sources` has a path or an object for each key."""
    features: Any = sources.get("features")
    labels: Any = sources.get("labels")
    if _is_column_of(labels, features):  # its index may not be the ids, but the table has them
        features = features.copy(deep=False)
        features[labels.name] = labels
        keys, labels = keys.changed(label_column=str(labels.name)), features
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
    elif keys.split is None:
        tables = [labels] if by_type or _same(features, labels) else [labels, features]
        if split := next(filter(None, (read_inner_split(one, keys) for one in tables)), None):
            parts["split"] = split
    if keys.label_type and not (types and (parts or by_type)):
        raise UserError(
            "The key 'label_type' needs a typed graph (see relations and node_types), and a "
            "file of labels, features or a split."
        )
    for name, part in parts.items():
        if not keys.exact_ids and part.adds_nodes:
            parts[name] = part = replace(part, ids=whole_ids(part.ids, part.where))
        if keys.label_type and not _is_typed(part, types):
            parts[name] = typed_rows(part, keys.label_type, types)
        elif types:
            check_typed(part.ids, types, part.where)
    if by_type:
        parts["features"] = _features_by_type(sources["features"], labels, keys, types)
    if "features" in parts:
        check_categories(parts["features"], keys)
        stated = {name: getattr(keys, name) for name in _FEATURE_KEYS}
        spec = parts["features"].spec | {k: v for k, v in stated.items() if v is not None}
        zeros = keys.missing_features == "zero"
        parts["features"] = replace(parts["features"], spec=spec, zero_if_absent=zeros)
    return NodeData(**parts)


def source_files(source: Path | Mapping[str, Path]) -> list[Path]:
    """The files and folders whose change makes a cached graph stale."""
    paths = source.values() if isinstance(source, Mapping) else [source]
    return [file for path in paths for file in ([path] if path.is_dir() else table_files(path))]


def _features_by_type(
    sources: Mapping[str, Any], labels: object, keys: DataKeys, types: tuple[str, ...]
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
        if not keys.exact_ids:
            part = replace(part, ids=whole_ids(part.ids, part.where))
        parts[name] = part if _is_typed(part, (name,)) else typed_rows(part, name, types)
        check_typed(parts[name].ids, [name], part.where)
    return side_by_side(parts, types)


def _is_typed(part: ByNode, types: tuple[str, ...]) -> bool:
    prefixes = tuple(f"{name}:" for name in types)
    return bool(len(part.ids)) and str(part.ids[0].as_py()).startswith(prefixes)


def _is_column_of(series: Any, frame: Any) -> bool:
    """Whether pandas would align them: the series came from the frame, or from its source."""
    if not (hasattr(series, "to_frame") and hasattr(frame, "iloc") and frame.ndim == 2):
        return False
    if series.name in frame.columns:
        return bool(series.index.equals(frame.index))
    has_ids = any(is_id_name(str(name)) for name in frame.columns)
    return has_ids and series.name is not None and series.index.is_(frame.index)


def _same(one: object, other: object) -> bool:
    if isinstance(one, Path) and isinstance(other, Path):
        return one.resolve() == other.resolve()
    return one is other

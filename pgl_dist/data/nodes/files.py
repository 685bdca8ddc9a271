"""Reads what the keys `features`, `labels`, `split` and `nodes` name: a file, or an object."""

import os
import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, cast

import numpy as np
import pyarrow as pa

from pgl_dist.config.data import DataKeys
from pgl_dist.data.by_node import ByNode, NodeData
from pgl_dist.data.cache.exports import exported_from
from pgl_dist.data.matrices import feature_rows, label_rows, read_npy, read_sparse
from pgl_dist.data.nodes import layout, mappings
from pgl_dist.data.nodes.features import check_categories, features_of, side_by_side
from pgl_dist.data.nodes.labels import (
    asked_labels,
    in_role,
    labels_of,
    named_labels,
    note_measurements,
    target_rows,
)
from pgl_dist.data.nodes.layout import is_id_name
from pgl_dist.data.nodes.parts import PartedTable, is_pattern, table_files
from pgl_dist.data.nodes.splits import inner_split, split_of, split_rows
from pgl_dist.data.raw import as_ids, coded_texts
from pgl_dist.data.spelling import whole_ids
from pgl_dist.data.tabular import names
from pgl_dist.data.tabular.dialect import Hints
from pgl_dist.data.tabular.frames import as_arrow
from pgl_dist.data.tabular.opening import hints_for_any_file, open_table
from pgl_dist.data.tabular.source import inner_suffix
from pgl_dist.data.tabular.table import Table, plain_name
from pgl_dist.data.tabular.text import TextTable
from pgl_dist.data.typed import check_typed, typed_rows
from pgl_dist.errors import UserError, suggestion
from pgl_dist.graph.features import FeatureColumns, FeatureTable
from pgl_dist.graph.run_vectors import (
    FRAME_KIND,
    FRAME_SOURCE,
    read_run_vectors,
    run_behind,
    source_run,
)

_FEATURE_KEYS = (
    "id_column",
    "label_type",
    "feature_columns",
    "missing_features",
    "decimal",
    "date_order",
)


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
            if keys.needs_kinds:
                refuse_other_kind(part, keys.label_type, types)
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


def refuse_other_kind(part: ByNode, item_type: str, types: tuple[str, ...]) -> None:
    """A recommender takes bare ids for items'. Users' ids would become items that do not exist."""
    title = part.id_title
    is_other = any(names.names_type(title, kind) for kind in types if kind != item_type)
    if is_other or (names.side_of(title), names.side_of(item_type)) == ("user", "item"):
        raise UserError(
            f"{part.where}: its ids are in the column '{title}', and only features of the type "
            f"{item_type} place new items. Give the table of those."
        )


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


def read_features(source: object, keys: DataKeys, *, has_labels: bool = False) -> ByNode:
    """`has_labels` says that `source` gives the labels too."""
    if isinstance(source, Path) and source.name == "embeddings.npy":
        # As the run, the vectors have their ids, and what they were trained on is known.
        source = source.parent if (source.parent / "run.json").is_file() else source
    if isinstance(source, Path) and (source / "run.json").is_file():
        if keys.feature_columns is not None:
            raise UserError(
                f"{source} is a run, whose vectors are used whole. Remove feature_columns."
            )
        ids, vectors = read_run_vectors(source)
        run = source_run(source)
        columns = FeatureColumns.of_numbers(FeatureTable(vectors.shape[1], from_run=True), len(ids))
        return ByNode(
            ids.values, vectors, run.path, adds_nodes=False, columns=columns, source_run=run
        )
    origin = run_behind(source) or exported_from(source)
    return replace(_features_in(source, keys, has_labels), source_run=origin)


def _features_in(source: object, keys: DataKeys, has_labels: bool) -> ByNode:
    content, where = open_source(source, "features", keys, has_labels)
    is_word2vec = isinstance(content, TextTable) and _is_word2vec(content)

    def reopen() -> Table:
        if is_word2vec:
            return TextTable(
                Path(where), replace(_hints(keys), skip_lines=1, header=False, comment="")
            )
        return cast(Table, open_source(source, "features", keys, has_labels)[0])

    if isinstance(content, Table):
        table = reopen() if is_word2vec else content
        return features_of(table, reopen, keys, has_labels=has_labels)
    read = mappings.mapped_features if isinstance(content, Mapping) else feature_rows
    part = read(content, where)
    if keys.feature_columns is None:
        return part
    width = part.values.shape[1]
    if not all(number in range(1, width + 1) for number in keys.feature_columns):
        raise UserError(f"{where} is not a table, so feature_columns takes numbers, 1 to {width}.")
    return replace(part, values=part.values[:, np.array(keys.feature_columns) - 1], columns=None)


def read_labels(source: object, keys: DataKeys) -> ByNode:
    content, where = open_source(source, "labels", keys, has_labels=True)
    regression = keys.task == "regression"
    chosen = regression or keys.label_column is not None
    if isinstance(content, TextTable) and not chosen and _lists_labels(content):
        columns = TextTable(Path(where), replace(_hints(keys), ragged=True)).read_ragged("t")
        return named_labels(columns.ids[0], columns.texts[0], where, keys)
    if isinstance(content, Table):
        return labels_of(content, keys)
    if keys.label_column is not None:
        raise UserError(f"The key 'label_column' does not apply to {where}, which is not a table.")
    if isinstance(content, Mapping):
        if regression and any(np.ndim(value) for value in content.values()):
            return mappings.mapped_targets(content, where)
        return in_role(mappings.mapped_labels(content, where, keys), keys)
    values = content.toarray() if hasattr(content, "toarray") else content
    if regression:
        return target_rows(values, where)
    if values.dtype.kind == "f" and (np.modf(values)[0] ** 2 > 0).any():
        note_measurements(where)
        return target_rows(values, where)
    if values.dtype.kind in "OU" and values.ndim == 1:
        texts = coded_texts("" if name is None else str(name) for name in values)
        part = named_labels(ByNode.rows(values).ids, texts, where, keys)
        return in_role(replace(part, by_position=True), keys)
    if values.dtype.kind in "if" and values.ndim == 1 and set(np.unique(values)) == {-1, 1}:
        return ByNode.rows((values > 0).astype(np.int32), where, ("-1", "1"))
    return in_role(label_rows(values, where), keys)


def read_split(source: object, keys: DataKeys) -> ByNode:
    content, where = open_source(source, "split", keys)
    if isinstance(content, Table):
        return split_of(content, keys)
    if isinstance(content, Mapping):
        return mappings.mapped_split(content, where)
    return split_rows(content, where)


def read_inner_split(source: object, keys: DataKeys) -> ByNode | None:
    """The split that a table of features or labels holds beside them, if it holds one."""
    if isinstance(source, Path):
        if inner_suffix(source) in (".npy", ".npz", ".json") or (source / "run.json").is_file():
            return None
    elif not (isinstance(source, pa.Table) or hasattr(source, "iloc")):
        return None
    table, _ = open_source(source, "split", keys)
    return inner_split(table, keys) if table.names and table.sample else None


def read_nodes(source: object, keys: DataKeys) -> pa.Array:
    content, where = open_source(source, "nodes", keys)
    if not isinstance(content, Table):
        return as_ids(content, where)
    if isinstance(content, TextTable) and keys.id_column is None and _has_only_ids(content):
        # An id may hold spaces and commas, so each line is one cell.
        dialect = content.dialect
        first = dialect.titles[0] if dialect.titles else dialect.header or dialect.rows[0]
        header = bool(names.NODE_ID.fullmatch(plain_name(first.text))) or None
        content = TextTable(Path(where), replace(_hints(keys), separator="", header=header))
    if not content.sample:
        raise UserError(f"{where}: there are no ids in it.")
    ids = content.read({layout.id_column(content, keys): "i"}).ids[0]
    return ids if keys.exact_ids else whole_ids(ids, where)


def read_listed_nodes(source: object, key: str, title: str | None) -> pa.Array:
    """As `read_nodes`, but a column that is called `title` has the ids, wherever it stands."""
    keys = DataKeys()
    if isinstance(source, Path) and not source.exists():
        raise UserError(f"{key}: the file {source} does not exist.")
    content, _ = open_source(source, "nodes", keys)
    if isinstance(content, Table) and title:
        first = content.names or (content.sample[0] if content.sample else [])
        if found := [name for name in first if plain_name(name) == plain_name(title)]:
            keys = keys.changed(id_column=found[0])
    return read_nodes(source if isinstance(content, Table) else content, keys)


def _hints(keys: DataKeys) -> Hints:
    return replace(hints_for_any_file(keys), node_table=True)


def open_source(
    source: object, key: str, keys: DataKeys, has_labels: bool = False
) -> tuple[Any, str]:
    """A table, a mapping or an array, and its name for messages."""
    if not isinstance(source, Path):
        return _object(source, key), key
    if source.is_dir() or is_pattern(source):
        return PartedTable(source, lambda part: open_table(part, _hints(keys))), str(source)
    if not source.exists():
        raise UserError(f"{key}: the file {source} does not exist.")
    suffix = inner_suffix(source)
    if suffix in (".npy", ".npz"):
        return (read_npy if suffix == ".npy" else read_sparse)(source), str(source)
    if suffix == ".json":
        return mappings.read_json(source, keys.encoding), str(source)
    table = open_table(source, _hints(keys))
    by_name = [keys.id_column, *(asked_labels(keys) if has_labels else ())]
    if table.names is None and any(isinstance(n, str) and not n.isdecimal() for n in by_name):
        table = open_table(source, replace(_hints(keys), header=True))
    return table, str(source)


def _object(source: Any, key: str) -> Any:
    source = as_arrow(source)
    if isinstance(source, Mapping) or hasattr(source, "tocsr"):
        return source
    if isinstance(source, pa.Table) or hasattr(source, "iloc"):
        from pgl_dist.data.tabular.columnar import ArrowTable

        if isinstance(source, pa.Table):
            return ArrowTable(source, key)
        if key == "nodes" and source.ndim == 1:
            return source.tolist()
        frame = source.to_frame() if source.ndim == 1 else source
        if FRAME_SOURCE in frame.attrs and FRAME_KIND in frame.columns:
            ids = [
                f"{kind}:{node}" for kind, node in zip(frame[FRAME_KIND], frame.index, strict=True)
            ]
            frame = frame.drop(columns=FRAME_KIND).set_axis(ids)
        keyed = (frame.iloc[:, k] for k, name in enumerate(frame) if layout.is_id_name(str(name)))
        unnamed = not any(column.is_unique for column in keyed)
        no_ids = unnamed and frame.dtypes.iloc[0].kind == "f"
        no_ids |= frame.shape[1] == 1 and key != "nodes"
        if no_ids or frame.index.name or frame.index.dtype.kind not in "iu":
            frame = frame.reset_index(names=frame.index.name or "node", allow_duplicates=True)
        return ArrowTable.of_frame(frame, key)
    try:
        return np.asarray(list(source) if key == "nodes" else source)
    except (TypeError, ValueError) as error:
        raise UserError(
            f"{key}: it is not a file, an array, a table or a dict ({error})."
        ) from None


def _is_word2vec(table: TextTable) -> bool:
    first = table.dialect.header or next(iter(table.dialect.rows), None)
    rows = table.dialect.rows[1:]
    sizes = first and re.fullmatch(r"\d+ (\d+) *", first.text)
    return bool(sizes and rows and rows[0].width == int(sizes[1]) + 1 > 2)


def _lists_labels(table: TextTable) -> bool:
    """Rows of a node and any number of numbered classes."""
    rows = [row for row in table.dialect.rows if row.width > 1]
    if table.names or len({row.width for row in rows}) < 2:
        return False
    cells = [cell for row in rows for cell in row.cells[1 : row.width]]
    return all(cell.isdecimal() or cell == "" for cell in cells)


def _has_only_ids(table: TextTable) -> bool:
    if not table.sample or (table.names and table.width > 1 and table.dialect.separator != " "):
        return False
    numbered = table.width > 1 and all(row[0].isdecimal() and row[1] for row in table.sample)
    return not numbered

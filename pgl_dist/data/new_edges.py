"""Reads the rows of an update as the graph's own dataset was read."""

import os
import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from pgl_dist.config.data import DataKeys
from pgl_dist.config.keys import check_keys
from pgl_dist.data.notes import note
from pgl_dist.data.pairs import checked_keys, keys_for_table, read_raw
from pgl_dist.data.parts import concatenate
from pgl_dist.data.raw import RawGraph, as_dictionary, repeated
from pgl_dist.data.readers.edge_list import open_edges, read_edge_list
from pgl_dist.data.readers.formats import format_of
from pgl_dist.data.readers.objects import is_networkx, is_table
from pgl_dist.data.spec import Spec, table_keys
from pgl_dist.data.spelling import refuse_lost_zeros
from pgl_dist.data.tabular.frames import as_arrow
from pgl_dist.data.tabular.opening import is_parquet
from pgl_dist.data.typed import prefixed
from pgl_dist.errors import UserError, suggestion
from pgl_dist.graph.arrow import matches
from pgl_dist.graph.graph import Graph


def read_new_edges(
    source: Any, where: str, graph: Graph, types: list[str], given: Mapping[str, Any]
) -> RawGraph:
    """Every row, with typed ids, and with each fact that the graph's own edges have.

    `source` is a Path, edges in Python, or a dict of those by relation. `types` are those
    of the two ends, if nothing names others. The `given` keys come before the spec.
    """
    given = dict(given)
    relation = given.pop("relation", None)
    checked_keys(given)
    parts = _parts(as_arrow(source), graph.spec.get("edges", {}), relation)
    if len(parts) > 1:  # on some days a relation has no rows, and Spark writes empty parts
        parts = [part for part in parts if not _is_empty(part[1])] or parts
    raw = concatenate(
        _read_part(part, str(part) if isinstance(part, Path) else where, graph, types, name, given)
        for name, part in parts
    )
    if not len(raw.sources):
        raise UserError(f"{where}: there are no edges. Each row needs a source and a target.")
    return raw


def _parts(source: Any, spec: Spec, relation: str | None) -> list[tuple[str | None, Any]]:
    """Each file or table, with the name of its relation if that is known."""
    if isinstance(source, Mapping):
        return [part for name, one in source.items() for part in _parts(one, spec, str(name))]
    if isinstance(source, Graph):
        raise UserError("An update takes rows, and no loaded Graph. Give their file or table.")
    if not isinstance(source, str | os.PathLike):
        return [(relation, source)]
    path = Path(source).expanduser()
    by_name: dict[str, list[str]] = {}
    for name, file in spec.get("file_names", {}).items():
        by_name.setdefault(file, []).append(name)
    if path.is_file():
        named = by_name.get(path.name, [])
        return [(relation or (named[0] if len(named) == 1 else None), path)]
    from pgl_dist.data.readers import folders

    if path.is_dir():
        own = [(names[0], path / file) for file, names in by_name.items() if len(names) == 1]
        own = [(name, file) for name, file in own if file.is_file()]
        if own and not relation:
            note(f"{path}: reading {', '.join(file.name for _, file in own)}, and no other file.")
            return list(own)
        files = folders.folder_files(path)["edges"]
    elif set(str(path)) & set("*?["):
        files = folders.matching_files(str(path))
    else:
        raise UserError(f"{path} does not exist. Give a file of the new edges.")
    return [part for file in files for part in _parts(file, spec, relation)]


def _is_empty(source: Any) -> bool:
    if not isinstance(source, Path):
        return is_table(source) and not len(source)
    return _is_table_file(source, DataKeys()) and not open_edges(source, DataKeys()).sample


def _is_table_file(path: Path, keys: DataKeys) -> bool:
    return format_of(path, keys.format).read is read_edge_list


def _begins_with_a_node(path: Path, keys: DataKeys, graph: Graph, types: list[str]) -> bool:
    """Whether what looks like a header, as `ann,bob` does above `a1,b2`, has an id of the graph."""
    titles = open_edges(path, keys).names if _is_table_file(path, keys) else None
    ids = [prefix + title for title in titles or () for prefix in ("", *(f"{t}:" for t in types))]
    return bool(ids) and bool((graph.ids.rows_of(ids) >= 0).any())


def _read_part(
    source: Any,
    where: str,
    graph: Graph,
    types: list[str],
    name: str | None,
    given: Mapping[str, Any],
) -> RawGraph:
    spec = graph.spec.get("edges", {})
    files = spec.get("files", {})
    if name is None and len(files) > 1:
        raise UserError(
            f"{where}: the run has a file for each of {', '.join(files)}. Say which these rows "
            f"are, as in relation={next(iter(files))}, or give a folder of files that are named as "
            "the run's were."
        )
    name = name or next(iter(files), None)
    types, label = _types_and_label(name, graph, types, where)
    layout = {**files.get(name, {}), **spec}
    if files and name not in files:  # a new relation has none of another's columns
        layout["places"] = {}
    raw = read_raw(source, where, _reading_keys(source, graph, layout, types, given))
    if graph.directed and not raw.directed and "direction" in layout.get("places", {}):
        raw = concatenate([raw, replace(raw, sources=raw.targets, targets=raw.sources)])
    if label is not None and (raw.relations is None or label != name or not files):
        raw = replace(raw, relations=repeated(label, len(raw.sources)))
    raw = _with_facts_of(graph, raw, layout, where, given)
    ends = [raw.sources, raw.targets]
    if types:
        ends = [_typed(end, kind, graph) for end, kind in zip(ends, types, strict=True)]
    if not given.get("exact_ids"):
        for end in ends:
            refuse_lost_zeros(end, graph.ids, where, " If it is another node, set exact_ids=true.")
    return replace(raw, sources=ends[0], targets=ends[1], nodes=[])


def _types_and_label(
    name: str | None, graph: Graph, types: list[str], where: str
) -> tuple[list[str], str | None]:
    """From a relation's name: user-item, user-buy-item or buy."""
    if name is None:
        return types, None
    has_labels = graph.records is not None and graph.records.relations is not None
    label: str | None = name
    words = name.split("-")
    if graph.types and len(words) > 1:
        types, known = [words[0], words[-1]], graph.types.names
        for kind in set(types) - set(known):
            raise UserError(
                f"{where}: the run has no type '{kind}'.{suggestion(kind, known)} Its types are: "
                f"{', '.join(known)}. A new type needs a full run."
            )
        label = "-".join(words[1:-1]) or None
        if label is None and has_labels and name in graph.spec.get("edges", {}).get("files", {}):
            label = name  # as loading names the edges of a file without a relation
    if label is not None and not has_labels:
        raise UserError(f"{where}: the run's edges have no relations, such as '{label}'.")
    return types, label


def _reading_keys(
    source: Any, graph: Graph, layout: Spec, types: list[str], given: Mapping[str, Any]
) -> DataKeys:
    places = layout.get("places", {})
    if isinstance(source, Path) and not is_parquet(source):
        given = {**layout.get("dialect", {}), **given}
        if places and not layout.get("names") and "header" not in given:
            is_row = _begins_with_a_node(source, checked_keys(given), graph, types)
            given = {**given, "header": False} if is_row else given
    values = keys_for_table(layout, source, given)
    if values is None:
        values = dict(given)
    elif "columns" not in values and _unnamed_width(source) == layout.get("width"):
        ends_first = (places.get("source"), places.get("target")) == (1, 2)
        if ends_first or not layout.get("names"):
            values = table_keys(layout, None, layout["width"]) | dict(given)
    columns = values.get("columns") or ()
    if not graph.weighted or (places and "weight" not in places and len(columns) < 3):
        values.setdefault("weighted", False)
    if "direction" not in places:
        values["directed"] = graph.directed
    has_sides = not is_networkx(source)  # NetworkX's nodes have no side to take a type from
    return check_keys(DataKeys, {**values, "node_types": types if has_sides else []}, "keys")


def _unnamed_width(source: Any) -> int:
    """The columns of an array, a list of rows or a frame with numbered columns. Otherwise 0."""
    if isinstance(source, list) and source and isinstance(source[0], tuple | list):
        return len(source[0])
    titles = list(getattr(source, "columns", ())) if hasattr(source, "iloc") else None
    if isinstance(source, np.ndarray) or (titles and titles == list(range(len(titles)))):
        return int(source.shape[-1])
    return 0


def _with_facts_of(
    graph: Graph, raw: RawGraph, layout: Spec, where: str, given: Mapping[str, Any]
) -> RawGraph:
    """Drops what the graph's edges lack, and refuses rows that lack what they have."""

    def lacks(fact: str, advice: str) -> UserError:
        return UserError(
            f"{where}: the run's edges have {fact}, and these rows have none. {advice}"
        )

    records, places = graph.records, layout.get("places")
    if records is None or records.times is None:
        if given.get("time_column"):
            raise UserError(f"{where}: the run's edges have no times. Remove time_column.")
    elif raw.times is None:
        raise lacks("times", "Name their column in time_column=.")
    elif len(raw.times):
        _refuse_other_unit(float(records.times[-1]), float(raw.times[0]), where)
    if records is None or records.relations is None:
        raw = replace(raw, relations=None)
    elif raw.relations is None:
        raise lacks("relations", "Name their column in relation_column=, or set relation=.")
    if "rating" in (places or ()) and raw.ratings is None and "rating_column" not in given:
        raise lacks("ratings", "Name their column in rating_column=, or set it to none.")
    if not graph.weighted:
        if raw.weights is not None:
            raise UserError(f"{where}: the run's edges have no weights. Leave them out.")
    elif raw.weights is None:
        if given.get("weighted") is not False and (not places or "weight" in places):
            advice = "Set columns=[SOURCE,TARGET,WEIGHT], or weighted=false for a weight of 1 each."
            raise lacks("weights", advice)
        raw = replace(raw, weights=np.ones(len(raw.sources), np.float32))
    return raw


def _refuse_other_unit(old: float, new: float, where: str) -> None:
    """Unix times do not grow or shrink fiftyfold, unless they become milliseconds or days."""
    low, high = sorted([old, new])
    if high > 1e8 and 0 < low < high / 50:
        raise UserError(
            f"{where}: it has the time {new:.0f} where the run has times like {old:.0f}. Write "
            "them in the same unit. Dates count as seconds since 1970."
        )


def _typed(column: pa.Array, kind: str, graph: Graph) -> pa.Array:
    """Ids that are written as type:id stay so, unless the dataset's were written so too."""
    assert graph.types is not None
    column = as_dictionary(column)
    typed = prefixed(column, kind)
    has_type = f"({'|'.join(map(re.escape, graph.types.names))}):.*"
    if not matches(column.dictionary, has_type).all():
        return typed
    first = graph.ids[int(np.searchsorted(graph.types.values, graph.types.names.index(kind)))]
    return typed if re.fullmatch(has_type, first.partition(":")[2]) else column

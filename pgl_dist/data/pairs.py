"""Files that come after a run's dataset, and are read by its spec: test edges, pairs, new edges."""

import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from pgl_dist.config.data import DataKeys
from pgl_dist.config.keys import check_keys
from pgl_dist.data.load import edge_file
from pgl_dist.data.ratings import dislike_relations, disliked_rows, usual_threshold
from pgl_dist.data.raw import RawGraph
from pgl_dist.data.readers.edge_columns import ROLE_KEYS
from pgl_dist.data.readers.edge_list import edges_of, open_edges, read_edge_list
from pgl_dist.data.readers.formats import format_of
from pgl_dist.data.readers.objects import from_object, is_networkx, is_table
from pgl_dist.data.spec import CELL_KEYS, DIALECT_KEYS, Spec, layout_for, table_keys
from pgl_dist.data.tabular.frames import as_arrow
from pgl_dist.data.tabular.table import plain_name
from pgl_dist.data.typed import prefixed
from pgl_dist.errors import UserError
from pgl_dist.graph.arrow import decoded, to_numbers
from pgl_dist.graph.ids import NodeIds

_LAYOUT_KEYS = ("columns", "header", "weighted", *ROLE_KEYS.values(), *CELL_KEYS)
# The data keys that can say how to read a file of pairs.
PAIR_KEYS = (*_LAYOUT_KEYS, *DIALECT_KEYS)


def checked_keys(given: Mapping[str, Any]) -> DataKeys:
    for name in given:
        if name not in PAIR_KEYS:
            raise UserError(
                f"The key '{name}' has no use here. The keys that say how to read the pairs are: "
                f"{', '.join(PAIR_KEYS)}."
            )
    return check_keys(DataKeys, given, "keys")


class Rows(NamedTuple):
    """Each field has an entry for each row of the file, in its order."""

    sources: pa.Array
    targets: pa.Array
    times: np.ndarray | None
    in_relation: np.ndarray  # bool: false if the row states another relation than the one asked for
    liked: np.ndarray  # bool: false if the pair is rated low or disliked, by the dataset's rule
    weights: np.ndarray | None = None  # only if the file has the dataset's column of weights


def read_rows(
    source: object,
    spec: Spec,
    given: Mapping[str, Any],
    types: tuple[str | None, str | None],
    label: str | None = None,
) -> Rows:
    """From a file, or from what `load_graph` takes as edges. `spec` is the whole `Graph.spec`.

    The `given` keys come before the spec. `label` names the relation that is asked for.
    """
    checked_keys(given)
    source = as_arrow(source)
    layout = layout_for(spec.get("edges", {}), types, label)
    if isinstance(source, str | os.PathLike):
        source = Path(source).expanduser()
        if not source.is_file():
            raise UserError(f"{source} is not a file. Give a table of `source, target` rows.")
    where = str(source) if isinstance(source, Path) else "the pairs"
    values = keys_for_table(layout, source, given) or dict(given)
    if len(values.get("columns") or ()) < 3:
        values.setdefault("weighted", False)
    typed = all(types) and not is_networkx(source)
    values["node_types"] = list(types) if typed else []
    if isinstance(source, Path):
        values["directed"] = True  # whatever the file says of itself, each row is one pair
    keys = check_keys(DataKeys, values, "keys")
    raw = read_raw(source, where, keys)
    in_relation = np.ones(len(raw.sources), bool)
    if label is not None and raw.relations is not None:
        own = [str(name) == label for name in raw.relations.dictionary.to_pylist()]
        in_relation = np.array(own, bool)[to_numbers(raw.relations.indices)]
    threshold = layout.get("min_rating")
    if threshold is None:
        threshold = usual_threshold(raw.ratings, where)
    relations = dislike_relations(raw, layout.get("dislike_relations"))
    liked = ~disliked_rows(replace(raw, directed=True), threshold, relations)
    sources, targets = decoded(raw.sources), decoded(raw.targets)
    return Rows(sources, targets, raw.times, in_relation, liked, raw.weights)


def read_raw(source: object, where: str, keys: DataKeys) -> RawGraph:
    if not isinstance(source, Path):
        return from_object(source, where, keys)
    form = format_of(source, keys.format)
    if form.read is not read_edge_list:
        return form.read(source, keys)
    # A few pairs are too few to doubt their first row, or to look like a matrix.
    return edges_of(open_edges(source, keys), keys)


def later_keys(spec: Spec, source: object, given: Mapping[str, Any]) -> dict[str, Any]:
    """The keys with which `load_graph` reads another graph as the dataset of `spec` was read.

    `source` is what `load_graph` takes, and the `given` keys come before the spec.
    """
    layout = spec.get("edges", {})
    source = as_arrow(source)
    if isinstance(source, str | os.PathLike):
        source = None if given.get("relations") else edge_file(os.fspath(source))
    keys = keys_for_table(layout, source, given)
    if keys is not None:
        if keys.get("rating_column") not in (None, "none"):
            keys.setdefault("min_rating", layout.get("min_rating"))
        if layout.get("weighted") is False:
            keys.setdefault("weighted", False)
        if layout.get("dislike_relations") and "dislike_relations" not in keys:
            # The key may name only relations that this table has.
            reading = checked_keys({k: v for k, v in keys.items() if k in PAIR_KEYS})
            raw = read_raw(source, "the edges", reading)
            keys["dislike_relations"] = dislike_relations(raw, layout["dislike_relations"])
    keys = keys or dict(given)
    if layout.get("dislike_relations") == []:
        keys.setdefault("dislike_relations", [])
    is_unsettled = isinstance(source, Path) or is_table(source) or is_networkx(source)
    if is_unsettled and layout:
        keys.setdefault("node_types", layout["node_types"])
    if (is_unsettled or given.get("relations")) and layout:
        keys.setdefault("directed", layout["directed"])
    return keys


def keys_for_table(layout: Spec, source: Any, given: Mapping[str, Any]) -> dict[str, Any] | None:
    """The `given` keys over those of the spec. None if the source is not a table."""
    keys = {}
    if isinstance(source, Path):
        reading = checked_keys({name: given[name] for name in PAIR_KEYS if name in given})
        if format_of(source, reading.format).read is not read_edge_list:
            return None
        table = open_edges(source, reading)
        names, width = table.names, len(table.filled)
        own = {plain_name(name) for name in layout.get("names", {}).values()}
        if not names and table.sample and len(own & set(map(plain_name, table.sample[0]))) > 1:
            names, keys = table.sample[0], {"header": True}
    elif not is_table(source):
        return None
    elif hasattr(source, "columns"):
        titles = getattr(source, "column_names", None) or source.columns
        names, width = list(map(str, titles)), len(titles)
    else:  # an array or a list has its ends first, whatever the dataset was like
        names, width = None, 0
    keys |= table_keys(layout, names, width)
    if given.get("columns"):  # the spec's other columns may be among them
        keys = {name: value for name, value in keys.items() if names or "column" not in name}
    return keys | dict(given)


def rows_of_typed(ids: NodeIds, names: pa.Array, node_type: str | None) -> np.ndarray:
    """The row of each name, or -1. A name without a type stands for `node_type`:name."""
    rows = ids.rows_of(names)
    if node_type is None or (rows >= 0).all():
        return rows
    return np.where(rows >= 0, rows, ids.rows_of(prefixed(names, node_type)))

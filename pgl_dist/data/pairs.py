"""Pairs of ids that ask about a graph without being part of it: test edges, or pairs to score."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from pgl_dist.config.data import DataKeys
from pgl_dist.config.keys import check_keys
from pgl_dist.data.raw import RawGraph
from pgl_dist.data.readers.edge_list import edge_hints, edges_of
from pgl_dist.data.readers.ends import find_ends
from pgl_dist.data.readers.formats import format_of
from pgl_dist.data.readers.objects import from_object
from pgl_dist.data.tabular.names import names_type
from pgl_dist.data.tabular.opening import open_table
from pgl_dist.data.tabular.table import EdgeTable, plain_name
from pgl_dist.errors import UserError
from pgl_dist.graph.arrow import from_texts, to_numbers
from pgl_dist.graph.ids import NodeIds

# The data keys that can say how to read a file of pairs.
PAIR_KEYS = ("columns", "header", "separator", "skip_lines", "comment", "encoding", "format")


def checked_keys(given: Mapping[str, Any]) -> DataKeys:
    for name in given:
        if name not in PAIR_KEYS:
            raise UserError(
                f"The key '{name}' has no use here. The keys that say how to read the pairs are: "
                f"{', '.join(PAIR_KEYS)}."
            )
    return check_keys(DataKeys, given, "keys")


def reading_keys(keys: Mapping[str, Any]) -> DataKeys:
    """How to read a file of pairs that is laid out as the dataset of a run with these `keys`."""
    values = {name: keys.get(name) for name in (*PAIR_KEYS, "relation_column")}
    if values["columns"]:
        values["columns"] = values["columns"][:2]
    return check_keys(DataKeys, values, "keys")


def read_pairs(
    source: Any, keys: DataKeys, types: tuple[str | None, str | None], label: str | None = None
) -> tuple[pa.Array, pa.Array]:
    """The sources and the targets, in the order given, from a file or as `load_graph` takes edges.

    In a file, a column that is named after one of `types` is that end. With a `label`, rows
    that state another relation are left out.
    """
    raw = _read(source, keys, types, with_relations=label is not None)
    sources, targets = _decoded(raw.sources), _decoded(raw.targets)
    if label is None or raw.relations is None:
        return sources, targets
    if not (own := _has_relation(raw.relations, label)).true_count:
        raise UserError(f"{source}: no row has the relation '{label}', which is the one to score.")
    return sources.filter(own), targets.filter(own)


class History(NamedTuple):
    """Each field has an entry for each row of the log."""

    users: pa.Array
    items: pa.Array
    times: np.ndarray  # the row's number, if the log has no times
    in_relation: np.ndarray  # bool: false if the row states another relation than the one asked for


def read_history(
    source: Any,
    keys: DataKeys,
    types: tuple[str | None, str | None],
    label: str | None,
    run_keys: Mapping[str, Any],
) -> History:
    """As `read_pairs`, but a file's columns of times and relations are read too, if they have the
    names that `run_keys` give them."""
    wanted = ["time_column", "relation_column"] if label else ["time_column"]
    named = {key: name for key in wanted if isinstance(name := run_keys.get(key), str)}
    raw = _read(source, keys, types, with_relations=label is not None, if_present=named)
    count = len(raw.sources)
    own = np.ones(count, bool)
    if label is not None and raw.relations is not None:
        own = to_numbers(_has_relation(raw.relations, label).cast(pa.int8())).astype(bool)
    times = np.arange(count) if raw.times is None else raw.times
    return History(_decoded(raw.sources), _decoded(raw.targets), times, own)


def _read(
    source: Any,
    keys: DataKeys,
    types: tuple[str | None, str | None],
    *,
    with_relations: bool,
    if_present: Mapping[str, str] | None = None,
) -> RawGraph:
    """`if_present` has keys that name a column, and are set only if the file has it."""
    keys = keys.changed(weighted=False)
    if not isinstance(source, str | os.PathLike):
        return from_object(source, "the pairs", keys)
    if not (path := Path(source).expanduser()).is_file():
        raise UserError(f"{path} is not a file. Give a table of `source, target` rows.")
    if "columns" not in (form := format_of(path, keys.format)).keys or path.suffix == ".npy":
        return form.read(path, keys.changed(relation_column=None))
    table = open_table(path, edge_hints(keys))
    names = list(map(plain_name, table.names or []))
    keys = keys.changed(**{k: v for k, v in (if_present or {}).items() if plain_name(v) in names})
    if not with_relations or (keys.relation_column and len(table.filled) < 3):
        keys = keys.changed(relation_column="none")
    if not keys.columns and (ends := _ends_by_type(table, keys, types)):
        keys = keys.changed(columns=[column + 1 for column in ends])
    return edges_of(table, keys, is_part=True)


def _ends_by_type(
    table: EdgeTable, keys: DataKeys, types: tuple[str | None, str | None]
) -> tuple[int, int] | None:
    """The columns of the source and the target, if the header says which holds which type."""
    if not (table.names and table.sample and types[0] and types[1]) or types[0] == types[1]:
        return None
    sources, targets = (
        [column for column, name in enumerate(table.names) if names_type(name, one)]
        for one in (types[0], types[1])
    )
    if len(sources) == len(targets) == 1:
        return sources[0], targets[0]
    if len(sources) + len(targets) != 1:
        return None
    roles = {"time_column": keys.time_column, "relation_column": keys.relation_column}
    taken = {table.column(name, key) for key, name in roles.items() if name and name != "none"}
    first, second = find_ends(table, taken)
    return (second, first) if second in sources or first in targets else (first, second)


def _has_relation(relations: pa.Array, label: str) -> pa.Array:
    import pyarrow.compute as pc

    return pc.equal(_decoded(relations).cast(pa.large_string()), from_texts([label])[0])


def rows_of_typed(ids: NodeIds, names: pa.Array, node_type: str | None) -> np.ndarray:
    """The row of each name, or -1. A name without a type stands for `node_type`:name."""
    rows = ids.rows_of(names)
    if node_type is None or (rows >= 0).all():
        return rows
    import pyarrow.compute as pc

    prefix, colon = from_texts([node_type, ":"])
    typed = pc.binary_join_element_wise(prefix, names.cast(pa.large_string()), colon)
    return np.where(rows >= 0, rows, ids.rows_of(typed))


def _decoded(column: pa.Array) -> pa.Array:
    return column.dictionary_decode() if pa.types.is_dictionary(column.type) else column

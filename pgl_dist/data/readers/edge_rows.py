"""Reads the chosen columns of a table that has an edge in each row."""

from dataclasses import replace

import numpy as np
import pyarrow as pa

from pgl_dist.config.data import DataKeys
from pgl_dist.data.matrices import with_weights
from pgl_dist.data.notes import counted, note
from pgl_dist.data.parts import concatenate
from pgl_dist.data.ratings import read_ratings
from pgl_dist.data.raw import RawGraph, compacted, taken
from pgl_dist.data.readers.edge_columns import EdgeColumns, holds_attributes
from pgl_dist.data.spelling import BLANK, may_be_respelled, with_whole_ends, without_node
from pgl_dist.data.tabular import names
from pgl_dist.data.tabular.table import Table
from pgl_dist.data.tabular.times import read_times
from pgl_dist.graph.arrow import to_numbers


def read_edges(table: Table, chosen: EdgeColumns, keys: DataKeys) -> RawGraph:
    source, target, weight = chosen.source, chosen.target, chosen.weight
    node = _node_column(table, chosen)
    roles = dict.fromkeys(chosen.by_role.values(), "t") | {source: "i", target: "i"}
    if node is not None:  # its rows have no weights, so those are read as text
        roles[node] = "t"
    elif weight is not None and weight != chosen.rating:
        roles[weight] = "a" if holds_attributes(table, weight) else "w"
    table.blank_id = BLANK
    columns = table.read(roles)
    sources, targets = columns.ids if source < target else columns.ids[::-1]
    weights = columns.numbers[:, 0] if columns.numbers.shape[1] else None
    if weights is not None and "a" in roles.values():
        weights = np.abs(weights) if keys.weighted or weights.max() >= 0 else None  # -1: not given
    texts = sorted(column for column, role in roles.items() if role == "t")
    found = dict(zip(texts, columns.texts, strict=True))
    raw = RawGraph(sources, targets, weights)
    if node is not None:
        cells = found.pop(node)
        listed = np.array([cell != "" for cell in cells.dictionary.to_pylist()])
        raw = replace(raw, nodes=[taken(cells, np.flatnonzero(listed[to_numbers(cells.indices)]))])
    return with_other_columns(raw, table, chosen, found, keys)


def _node_column(table: Table, chosen: EdgeColumns) -> int | None:
    """The ids of rows that have no ends. Neo4j exports its nodes and edges as one table."""
    ends = (chosen.source, chosen.target)
    endless = [row for row in table.sample if not (row[ends[0]] or row[ends[1]])]
    named = [column for column in table.named(names.NODE_ID) if column not in ends]
    if named and len(endless) > 1 and endless == table.sample[: len(endless)]:
        return named[0] if all(row[named[0]] for row in endless) else None
    return None


def with_other_columns(
    raw: RawGraph, table: Table, chosen: EdgeColumns, found: dict[int, pa.Array], keys: DataKeys
) -> RawGraph:
    """`found` has the chosen columns that are still text, as dictionaries with a cell an edge."""
    where = table.where
    if may_be_respelled(raw, keys):
        kept = _rows_with_both_ends(raw, keys, where)
        raw, found = raw.take(kept), {column: taken(cells, kept) for column, cells in found.items()}
        if not keys.exact_ids:
            raw = with_whole_ends(raw, where)
    if not len(raw.sources):
        return raw
    if chosen.relation is not None:
        raw = replace(raw, relations=compacted(found[chosen.relation]))
    if chosen.time is not None:
        column = f"{where}, column {table.title(chosen.time)}"
        times, order = read_times(found[chosen.time], column, keys.date_order)
        raw = replace(raw, times=times, spec={**raw.spec, "date_order": order})
    if chosen.rating is not None:
        ratings = read_ratings(found[chosen.rating], table.title(chosen.rating), where)
        raw = replace(raw, ratings=ratings)
        if chosen.weight == chosen.rating:
            rated = ratings[ratings > 0]
            usual = float(np.median(rated)) if len(rated) else 1.0
            raw = replace(raw, weights=np.nan_to_num(ratings, nan=usual))
    if chosen.weight is not None and chosen.weight in found and chosen.weight != chosen.rating:
        raw = with_weights(raw, found[chosen.weight].to_pylist(), where)
    if chosen.direction is not None:
        raw = _with_directions(raw, compacted(found[chosen.direction]))
    return raw


def _rows_with_both_ends(raw: RawGraph, keys: DataKeys, where: str) -> np.ndarray:
    lacking = without_node(raw.sources, raw.targets, keys, where)
    lacking |= without_node(raw.targets, raw.sources, keys, where)
    if lacking.any():
        first = int(lacking.argmax())
        note(
            f"{where}: {counted(int(lacking.sum()), 'row')} without a source or a target gave no "
            f"edge, such as row {first + 1} ({raw.sources[first]}, {raw.targets[first]})."
        )
    return np.flatnonzero(~lacking)


def _with_directions(raw: RawGraph, cells: pa.Array) -> RawGraph:
    """If any edge is directed the graph is, and each of the others then leads both ways."""
    words = [str(cell).lower() for cell in cells.dictionary.to_pylist()]
    one_way = np.isin(words, ("directed", "true", "t", "yes", "1"))[to_numbers(cells.indices)]
    if one_way.all() or not one_way.any():
        return replace(raw, directed=bool(one_way.any()))
    _, sources, targets = raw.numbered_ends()
    back = raw.take(np.flatnonzero(~one_way & (sources != targets)))
    back = replace(back, sources=back.targets, targets=back.sources, nodes=[])
    return replace(concatenate([raw, back]), directed=True)

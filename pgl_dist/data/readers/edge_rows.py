"""Reads the chosen columns of a table that has an edge in each row."""

from dataclasses import replace

import numpy as np
import pyarrow as pa

from pgl_dist.config.data import DataKeys
from pgl_dist.data.notes import counted, note
from pgl_dist.data.raw import RawGraph, compacted
from pgl_dist.data.readers.edge_columns import EdgeColumns, holds_attributes
from pgl_dist.data.tabular import names
from pgl_dist.data.tabular.table import Table
from pgl_dist.data.tabular.times import parse_times
from pgl_dist.errors import UserError
from pgl_dist.graph.arrow import from_numbers, to_numbers


def read_edges(table: Table, chosen: EdgeColumns, keys: DataKeys) -> RawGraph:
    if (node := _node_column(table, chosen)) is not None:
        return _nodes_and_edges(table, chosen, node)
    source, target, weight = chosen.source, chosen.target, chosen.weight
    texts = sorted(column for column in (chosen.relation, chosen.time) if column is not None)
    roles = {source: "i", target: "i", **dict.fromkeys(texts, "t")}
    if weight is not None:
        roles[weight] = "a" if holds_attributes(table, weight) else "w"
    columns = table.read(roles)
    sources, targets = columns.ids if source < target else columns.ids[::-1]
    weights = None if weight is None else columns.numbers[:, 0]
    if weight is not None and weights is not None and roles[weight] == "a":
        weights = np.abs(weights) if keys.weighted or weights.max() >= 0 else None  # -1: not given
    found = dict(zip(texts, columns.texts, strict=True))
    return with_relations_and_times(RawGraph(sources, targets, weights), table, chosen, found)


def with_relations_and_times(
    raw: RawGraph, table: Table, chosen: EdgeColumns, found: dict[int, pa.Array]
) -> RawGraph:
    """`found` has the chosen columns of relations and times as dictionaries, a value an edge."""
    relations = None if chosen.relation is None else compacted(found[chosen.relation])
    times = None
    if chosen.time is not None:
        times = parse_times(found[chosen.time], f"{table.where}, column {table.title(chosen.time)}")
    return replace(raw, relations=relations, times=times)


def _node_column(table: Table, chosen: EdgeColumns) -> int | None:
    """The ids of rows that have no ends. Neo4j exports its nodes and edges as one table."""
    ends = (chosen.source, chosen.target)
    endless = [row for row in table.sample if not (row[ends[0]] or row[ends[1]])]
    named = [column for column in table.named(names.NODE_ID) if column not in ends]
    if named and len(endless) > 1 and endless == table.sample[: len(endless)]:
        return named[0] if all(row[named[0]] for row in endless) else None
    return None


def _nodes_and_edges(table: Table, chosen: EdgeColumns, node: int) -> RawGraph:
    from pgl_dist.data.tabular.columnar import ArrowTable

    wanted = sorted({node, *(column for column in vars(chosen).values() if column is not None)})
    found = dict(zip(wanted, table.read(dict.fromkeys(wanted, "t")).texts, strict=True))
    filled = {column: _is_filled(found[column]) for column in wanted}
    is_edge = filled[chosen.source] | filled[chosen.target]
    if len(half := np.flatnonzero(filled[chosen.source] != filled[chosen.target])):
        raise UserError(
            f"{table.where}, row {half[0] + 1}: it has only one end of an edge. Mend or remove it."
        )
    nodes = compacted(found[node].take(from_numbers(np.flatnonzero(filled[node] & ~is_edge))))
    note(f"{table.where}: {counted(len(nodes), 'row')} without ends are nodes.")
    edges = from_numbers(np.flatnonzero(is_edge))
    found = {column: compacted(values.take(edges)) for column, values in found.items()}
    weights = None
    if chosen.weight is not None:
        own = pa.table([found[chosen.weight]], names=[(table.names or [])[chosen.weight]])
        weights = ArrowTable(own, f"{table.where}, among the edges").read({0: "w"}).numbers[:, 0]
    raw = RawGraph(found[chosen.source], found[chosen.target], weights, nodes=[nodes])
    return with_relations_and_times(raw, table, chosen, found)


def _is_filled(column: pa.Array) -> np.ndarray:
    import pyarrow.compute as pc

    lengths = pc.binary_length(column.dictionary.cast(pa.large_string()))
    return (to_numbers(lengths) > 0)[to_numbers(column.indices)]

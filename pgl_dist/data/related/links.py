"""The keys, links and times of related tables: all that makes them a graph."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from pgl_dist.config.tables import TableSpec
from pgl_dist.data.notes import counted, warn
from pgl_dist.data.related.cells import NULLS, Cells, Frame
from pgl_dist.data.related.clock import Clock
from pgl_dist.graph.arrow import from_numbers
from pgl_dist.graph.ids import NodeIds, number_nodes
from pgl_dist.graph.sets import EdgeSet, NodeSet


def link_tables(
    specs: Mapping[str, TableSpec],
    frames: Mapping[str, Frame],
    clock: Clock,
    drop_broken: bool,
    earlier: Mapping[str, NodeSet],
) -> tuple[dict[str, NodeSet], tuple[EdgeSet, ...]]:
    """Node sets that have no columns yet. `earlier` are those of a stored run, or none."""
    nodes = {}
    for name, spec in specs.items():
        if name not in frames:
            nodes[name] = _named_by_links(name, specs, frames)
            continue
        frame = frames[name]
        keys = _keys(frame.cells(spec.key)) if spec.key else None
        nodes[name] = NodeSet(name, frame.size, keys)
        if spec.time:
            cells = frame.cells(spec.time)
            times, order = clock.read(cells, earlier[name].date_order if earlier else None)
            if blanks := int(np.isnan(times).sum()):
                warn(f"{cells.where}: no other row sees the {counted(blanks, 'row')} with no time.")
            times[np.isnan(times)] = np.inf
            nodes[name] = replace(nodes[name], times=times, date_order=order)
    edges = tuple(
        read_link(name, column, frames[name], nodes[other], drop_broken)
        for name, spec in specs.items()
        for column, other in spec.links.items()
    )
    return _with_inherited_times(nodes, edges), edges


def read_link(table: str, column: str, frame: Frame, other: NodeSet, drop_broken: bool) -> EdgeSet:
    cells = frame.cells(column)
    rows = rows_named(cells, other)
    broken = (rows < 0) & (cells.without(NULLS).codes >= 0)
    if other.listed and broken.any():
        if not drop_broken:
            advice = "Mend such rows, or set broken_links=drop to take them for no link"
            raise cells.refusal(broken, f"is no key of the table {other.name}. {advice}")
        warn(f"{cells.where}: dropped {counted(int(broken.sum()), 'link')} to no row.")
    linked = np.flatnonzero(rows >= 0).astype(np.int32)
    return EdgeSet(column, table, other.name, linked, rows[linked])


def rows_named(cells: Cells, nodes: NodeSet) -> np.ndarray:
    """int32, and -1 for a blank or an unknown key."""
    assert nodes.keys is not None
    return cells.by_row(nodes.keys.rows_of(cells.names()), -1)


def _keys(cells: Cells) -> NodeIds:
    if (blank := cells.codes < 0).any():
        raise cells.refusal(blank, "is no key. Give each row one")
    ids, (ranks,) = number_nodes([cells.names()])
    ranks = ranks[cells.codes]
    if np.bincount(ranks).max(initial=0) > 1:
        repeats = np.ones(len(ranks), bool)
        repeats[np.unique(ranks, return_index=True)[1]] = False
        first = int((ranks == ranks[repeats.argmax()]).argmax())
        advice = "Keep one row for each key, or name no key if nothing links to this table"
        raise cells.refusal(repeats, f"is repeated: it is the key of row {first + 1}. {advice}")
    return ids.take(ranks)


def _named_by_links(
    name: str, specs: Mapping[str, TableSpec], frames: Mapping[str, Frame]
) -> NodeSet:
    columns = [
        frames[table].cells(column).without(NULLS).names()
        for table, spec in specs.items()
        for column, other in spec.links.items()
        if other == name
    ]
    keys, _ = number_nodes(columns or [from_numbers(np.empty(0, np.int64))])
    return NodeSet(name, len(keys), keys, listed=False)


def _with_inherited_times(
    nodes: dict[str, NodeSet], edges: tuple[EdgeSet, ...]
) -> dict[str, NodeSet]:
    """A row of a table with no time is as late as the latest row that it links to.

    The items of a later order would otherwise be seen through their products.
    """
    times = {name: each.times for name, each in nodes.items() if each.times is not None}
    heirs = [each for each in edges if each.source not in times]
    changed = True
    while changed:
        changed = False
        for link in heirs:
            if link.target not in times:
                continue
            if link.source not in times:
                times[link.source], changed = np.full(nodes[link.source].size, -np.inf), True
            own, theirs = times[link.source], times[link.target][link.targets]
            if (later := theirs > own[link.sources]).any():
                own[link.sources[later]], changed = theirs[later], True
    return {name: replace(each, times=times.get(name)) for name, each in nodes.items()}

"""The keys, links and times of related tables: all that makes them a graph."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pyarrow as pa

from pgl_dist.config.tables import TableSpec
from pgl_dist.data.nodes.layout import MISSING
from pgl_dist.data.notes import counted, warn
from pgl_dist.data.related.cells import Cells, Frame
from pgl_dist.data.related.columns import in_microseconds
from pgl_dist.errors import UserError
from pgl_dist.graph.arrow import from_numbers
from pgl_dist.graph.ids import NodeIds, number_nodes
from pgl_dist.graph.sets import EdgeSet, NodeSet

NULLS = {text.lower() for text in MISSING} | {"na", "none", "nat"}
_UNIX_SECONDS = (3e8, 4e9)  # from 1979 to 2096
_WIDEST_GAP = 3  # between two groups of plain times, in lengths of the longer group


class Clock:
    """Reads columns of times into one unit, and refuses those that cannot be compared."""

    def __init__(self, date_order: str | None, dated: bool | None = None) -> None:
        """`dated` is what a stored run found."""
        self._date_order = date_order
        self._dates = "the run" if dated else None  # where each kind of time was seen
        self._counter = "the run" if dated is False else None
        self._unix = False

    @property
    def dated(self) -> bool:
        return not self._counter and bool(self._dates or self._unix)

    @property
    def has_counter(self) -> bool:
        return bool(self._counter)

    def read(self, cells: Cells, date_order: str | None = None) -> tuple[np.ndarray, str | None]:
        """float64 with NaN for a blank, and the order of day, month and year if one was needed."""
        cells = cells.without(NULLS)
        times, order = cells.times(self._date_order or date_order)
        known = times[cells.codes >= 0]
        if not len(known):
            return times, order
        usual = np.median(known)
        ticks = [t for t in (1, 1e3, 1e6, 1e9) if _UNIX_SECONDS[0] <= usual / t <= _UNIX_SECONDS[1]]
        if cells.is_date or _spells_dates(cells):
            self._dates, times = cells.where, in_microseconds(times)
        elif ticks:
            self._unix, times = True, in_microseconds(times / ticks[0])
        else:
            self._counter = cells.where
        if self._dates and self._counter:
            raise UserError(
                f"The times of {self._dates} are dates, and those of {self._counter} are plain "
                "numbers, so they cannot be compared. Write all as dates, such as 2024-03-01."
            )
        return times, order

    def refuse_other_units(self, columns: Mapping[str, np.ndarray]) -> None:
        """Plain numbers do not tell their unit. But beside targets in Unix time, a table that has
        20240301 would lie wholly in their past. `columns` are named as in a message."""
        if not self._counter:
            return
        known = {name: times[np.isfinite(times)] for name, times in columns.items()}
        spans = sorted((each.min(), each.max(), name) for name, each in known.items() if len(each))
        for cut in range(1, len(spans)):
            _, end, earlier = max(spans[:cut], key=lambda span: span[1])
            start, _, later = spans[cut]
            lengths = end - spans[0][0], max(span[1] for span in spans[cut:]) - start
            if start - end > (0 if self._unix else _WIDEST_GAP * max(lengths)):
                raise UserError(
                    f"The times of {earlier} end at {end:.15g}, and those of {later} begin at "
                    f"{start:.15g}, as if they had different units. Write all in one unit, or as "
                    "dates. If a table's rows have always been there, give it no time."
                )


def _spells_dates(cells: Cells) -> bool:
    try:
        cells.values.cast(pa.float64(), safe=False)
    except pa.ArrowException:
        return True
    return False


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

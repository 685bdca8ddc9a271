"""Reads related tables: for training, or as newer tables and rows for a finished run."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa

from pgl_dist.config.data import DataKeys
from pgl_dist.config.tables import PARTS, Database, Source, TableSpec
from pgl_dist.data.notes import note, warn
from pgl_dist.data.related.cells import Frame, read_frame
from pgl_dist.data.related.clock import Clock
from pgl_dist.data.related.columns import read_column, settle_column
from pgl_dist.data.related.links import link_tables, read_link, rows_named
from pgl_dist.data.related.propose import table_files
from pgl_dist.data.related.targets import Labelled, asked_rows, asked_times, read_labelled
from pgl_dist.data.tabular.names import ROW_INDEX
from pgl_dist.data.tabular.table import plain_name
from pgl_dist.errors import UserError
from pgl_dist.graph.graph import Graph
from pgl_dist.graph.sets import Column, NodeSet, Sets, Targets

_FEWEST_ROWS = 5  # that share a category
_LOOKUP_ROWS = 50  # in so small a table each name is a category, as in a table of order states


def load_database(database: Database, keys: DataKeys, drop_broken: bool) -> Graph:
    """A graph with no edges, whose nodes are the targets, and whose `sets` are the tables."""
    spec, clock = database.targets, Clock(keys.date_order)
    frames = _frames(database, {name: t.path for name, t in database.tables.items()}, keys)
    nodes, edges = link_tables(database.tables, frames, clock, drop_broken, {})
    timed = [name for name, each in nodes.items() if each.times is not None]
    if timed and not (spec.time or (not spec.has_files and spec.table in timed)):
        raise UserError(
            f"The table {timed[0]} has times, and the targets have none, so they would see the "
            "future. Set time in targets, to the column of the moment that each is asked about."
        )
    labelled = read_labelled(spec, nodes[spec.table], frames.get(spec.table), clock, keys)
    compared = _own_times(database, nodes)
    if compared and spec.has_files:
        split, times = labelled.split, labelled.targets.times
        for part, rows in zip(PARTS, (split.train, split.valid, split.test), strict=True):
            compared[f"the {part} targets"] = times[rows]
    clock.refuse_other_units(compared)
    for name in list(frames):
        nodes[name] = _with_columns(nodes[name], frames.pop(name), database, labelled, clock, keys)
    offsets = np.zeros(len(labelled.ids) + 1, np.int64)
    sets = Sets(nodes, edges, labelled.targets, clock.dated)
    graph = Graph(labelled.ids, offsets, np.empty(0, np.int32), None, False)
    return replace(graph, labels=labelled.labels, split=labelled.split, sets=sets)


def training_rows(nodes: NodeSet, targets: Targets, train: np.ndarray) -> np.ndarray:
    """The rows that a training target may see. All that is fitted is fitted on them."""
    if nodes.times is None:
        return np.arange(nodes.size)
    seen = nodes.times < targets.times[train].max()
    if nodes.name == targets.table:
        seen[targets.rows[train]] = True
    return np.flatnonzero(seen)


def load_newer(
    database: Database, stored: Sets, source: object, keys: DataKeys, drop_broken: bool
) -> Sets:
    """`source` is a folder, or a mapping of tables by name. They are read as the `stored` were."""
    frames = _frames(database, _newer_sources(database, source), keys)
    clock = Clock(keys.date_order, stored.dated)
    nodes, edges = link_tables(database.tables, frames, clock, drop_broken, stored.nodes)
    trained = {"the run's targets": stored.targets.times} if database.targets.time else {}
    clock.refuse_other_units(_own_times(database, nodes) | trained)
    for name, frame in frames.items():
        columns = stored.nodes[name].columns
        values = tuple(read_column(each, frame.cells(each.name), keys) for each in columns)
        nodes[name] = replace(nodes[name], columns=columns, values=values)
        for column, old, new in zip(columns, stored.nodes[name].values, values, strict=True):
            if column.kind == "category" and _known(column, new) < _known(column, old) / 10:
                warn(f"{frame.where}: nearly all values of '{column.name}' are new to the model.")
    return replace(stored, nodes=nodes, edges=edges)


def with_asked_rows(
    database: Database, sets: Sets, source: Source, keys: DataKeys, drop_broken: bool
) -> tuple[Sets, dict[str, pa.Array]]:
    """The sets with other targets, and the columns that name those, as they were given."""
    spec = database.targets
    nodes, links = sets.nodes[spec.table], database.tables[spec.table].links
    frame = read_frame(source, "The rows", keys, [n for n in (spec.key, spec.time, *links) if n])
    clock = Clock(keys.date_order, sets.dated)
    times, _ = asked_times(frame, spec.time, clock, sets.targets.date_order)
    if spec.time and (compared := _own_times(database, sets.nodes)):
        asked = {"the run's targets": sets.targets.times, "the rows": times}
        clock.refuse_other_units(compared | asked)
    named = [spec.key] if spec.key else list(links)
    if spec.has_files or (spec.key and not _has_whole_rows(frame, database)):
        rows = asked_rows(frame, named[0], nodes)
    elif spec.key:
        rows = rows_named(frame.cells(spec.key), nodes)
    else:
        rows = np.full(frame.size, -1, np.int32)
    if not spec.has_files and nodes.times is not None:
        # At a later time a stored row would find itself in its own history, with its label.
        own = np.append(nodes.times, np.inf)[rows]
        times = np.minimum(times, own) if spec.time else own
    if not spec.has_files and (rows < 0).any():
        if spec.time is None and nodes.times is not None:
            raise UserError(f"{frame.where}: rows of {spec.table} take their times from others.")
        rows = np.where(rows < 0, nodes.size + np.arange(frame.size, dtype=np.int32), rows)
        sets = _appended(sets, frame, [spec.label, *spec.hide], keys, drop_broken)
    given = {name: frame.as_given(name) for name in (*named, spec.time) if name}
    return replace(sets, targets=Targets(spec.table, rows, times)), given


def _own_times(database: Database, nodes: Mapping[str, NodeSet]) -> dict[str, np.ndarray]:
    """Without those that rows take from their links."""
    timed = {name: nodes[name].times for name, spec in database.tables.items() if spec.time}
    return {f"the table {name}": times for name, times in timed.items() if times is not None}


def _known(column: Column, codes: np.ndarray) -> float:
    """The share of the filled cells that have one of the column's categories."""
    filled = codes[codes >= 0]
    return float((filled < len(column.categories)).mean()) if len(filled) else 1.0


def _has_whole_rows(frame: Frame, database: Database) -> bool:
    """Of the labelled table. Such a file may hold rows that the table lacks."""
    spec = database.targets
    has_links = set(database.tables[spec.table].links) <= set(frame.columns)
    return has_links and bool(set(frame.columns) - {spec.key, spec.time})


def _appended(sets: Sets, frame: Frame, hidden: list[str], keys: DataKeys, drop: bool) -> Sets:
    """With more rows in the targets' table, which no other row sees."""
    nodes = sets.nodes[sets.targets.table]
    frame = replace(frame, columns=frame.columns | dict.fromkeys(hidden, pa.nulls(frame.size)))
    values = tuple(
        np.append(old, read_column(column, frame.cells(column.name), keys))
        for column, old in zip(nodes.columns, nodes.values, strict=True)
    )
    times = np.full(nodes.size, -np.inf) if nodes.times is None else nodes.times
    times = np.append(times, np.full(frame.size, np.inf))
    edges = list(sets.edges)
    for place, old in enumerate(edges):
        if old.source == nodes.name:
            new = read_link(old.source, old.relation, frame, sets.nodes[old.target], drop)
            sources = np.append(old.sources, new.sources + np.int32(nodes.size))
            edges[place] = replace(
                old, sources=sources, targets=np.append(old.targets, new.targets)
            )
    longer = replace(nodes, size=len(times), times=times, values=values)
    return replace(sets, nodes=sets.nodes | {nodes.name: longer}, edges=tuple(edges))


def _frames(database: Database, sources: Mapping[str, Source], keys: DataKeys) -> dict[str, Frame]:
    return {
        name: read_frame(sources[name], f"The table {name}", keys, _structure(spec))
        for name, spec in database.tables.items()
        if spec.path is not None
    }


def _structure(spec: TableSpec) -> list[str]:
    return [name for name in (spec.key, spec.time, *spec.links) if name]


def _newer_sources(database: Database, source: object) -> dict[str, Source]:
    paths = {name: str(t.path) for name, t in database.tables.items() if t.path is not None}
    if isinstance(source, Mapping):
        found = dict(source)
    elif isinstance(source, str | Path) and (folder := Path(source).expanduser()).is_dir():
        found = {name: file.absolute() for name, file in table_files(folder).items()}
        for name, path in paths.items():
            file = folder / (Path(path).name if Path(path).is_absolute() else path)
            found |= {name: file.absolute()} if file.is_file() else {}
    else:
        raise UserError(
            f"{source!s:.100} is no folder. Give the newer tables as a folder, or in Python as a "
            "dict by name."
        )
    if missing := [name for name in paths if name not in found]:
        raise UserError(
            f"The newer tables lack {', '.join(missing)}. Give all of the run's tables."
        )
    return found


def _with_columns(
    nodes: NodeSet, frame: Frame, database: Database, known: Labelled, clock: Clock, keys: DataKeys
) -> NodeSet:
    spec, targets = database.tables[nodes.name], database.targets
    is_labelled = nodes.name == targets.table
    for name in (*spec.drop, *spec.categories, *(targets.hide if is_labelled else ())):
        frame.cells(name)  # it must be there
    apart = [*_structure(spec), *spec.drop]
    categories = list(spec.categories)
    if is_labelled and (targets.has_files or nodes.times is None):
        # Nothing says when such a label was known, so no target may see any row's.
        apart += [targets.label, *targets.hide]
    elif is_labelled and not known.labels.numeric:
        categories.append(targets.label)
    rows = training_rows(nodes, known.targets, known.split.train)
    fewest = 1 if len(rows) <= _LOOKUP_ROWS and not is_labelled else _FEWEST_ROWS
    columns, values, idle = [], [], []
    for name in frame.columns:
        if name in apart or ROW_INDEX.fullmatch(plain_name(name)):
            continue
        cells = frame.cells(name)
        column = settle_column(name, cells, rows, fewest, name in categories, keys)
        if column is None:
            idle.append(name)
        elif column.kind == "date" and clock.has_counter:
            warn(f"{cells.where} is left out: its dates cannot be compared with the times.")
        else:
            columns.append(column)
            values.append(read_column(column, cells, keys))
    facts = [
        f"{plural} in {', '.join(names)}"
        for kind, plural in (("number", "numbers"), ("date", "dates"), ("category", "categories"))
        if (names := [column.name for column in columns if column.kind == kind])
    ]
    facts += [f"nothing to learn from in {', '.join(idle)}"] if idle else []
    note(f"The table {nodes.name}: {'; '.join([f'{nodes.size:,} rows', *facts])}.")
    return replace(nodes, columns=tuple(columns), values=tuple(values))

"""The labelled rows of related tables: their times, their labels and their split."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pgl_dist.config.data import DataKeys
from pgl_dist.config.tables import PARTS, TargetSpec
from pgl_dist.data.nodes.layout import DECIMAL_MARKS, is_value
from pgl_dist.data.notes import counted, note, warn
from pgl_dist.data.related.cells import NULLS, Cells, Frame, read_frame
from pgl_dist.data.related.clock import Clock
from pgl_dist.data.related.links import rows_named
from pgl_dist.data.tabular.numbers import common_unit, decimal_mark, split_unit
from pgl_dist.errors import UserError
from pgl_dist.graph.arrow import from_numbers, from_texts, to_numbers
from pgl_dist.graph.id_hashes import draws, id_hashes
from pgl_dist.graph.ids import NodeIds
from pgl_dist.graph.node_data import Labels, Split
from pgl_dist.graph.sets import NodeSet, Targets

MOST_PLAIN_CLASSES = 20  # more distinct whole numbers may as well be counts
_SHARES = [0.8, 0.1, 0.1]
_SHARES_WITHOUT_VALID_FILE = [0.9, 0.1, 0.0]
_TEXT = pa.large_string()


@dataclass(frozen=True)
class Labelled:
    targets: Targets
    ids: NodeIds
    labels: Labels
    split: Split


@dataclass(frozen=True)
class _Listed:
    """Targets before their labels are read."""

    targets: Targets
    ids: pa.Array
    roles: np.ndarray  # 0 to train, 1 to validate, 2 to test, or -1
    labels: list[Cells]  # one after another, they have a row for each target


def read_labelled(
    spec: TargetSpec, nodes: NodeSet, frame: Frame | None, clock: Clock, keys: DataKeys
) -> Labelled:
    """`nodes` and `frame` are of the targets' table."""
    if spec.has_files:
        listed = _from_files(spec, nodes, clock, keys)
    else:
        assert frame is not None
        listed = _own_rows(spec, nodes, frame, keys)
    if not (listed.roles == 0).any():
        raise UserError(f"{listed.labels[0].where}: no training row has a label and a time.")
    labels = _labels(listed, spec.label, keys)
    kept = np.intersect1d(labels.labelled_rows(), np.flatnonzero(listed.roles >= 0))
    given, roles = listed.targets, listed.roles[kept]
    targets = Targets(given.table, given.rows[kept], given.times[kept], given.date_order)
    split = Split(*(np.flatnonzero(roles == role).astype(np.int32) for role in range(3)))
    for name, rows in (("validation", split.valid), ("test", split.test)):
        if len(rows) and targets.times[rows].min() < targets.times[split.train].max():
            warn(f"Some training labels are later than some {name} targets.")
    ids = NodeIds(listed.ids.take(kept))
    return Labelled(targets, ids, Labels(labels.values[kept], labels.classes), split)


def asked_rows(frame: Frame, key: str, nodes: NodeSet) -> np.ndarray:
    """The row that each of a file's keys names."""
    cells = frame.cells(key)
    rows = rows_named(cells, nodes)
    # Without a table, a key that no link names is a row with no history. But one must be known.
    unknown = rows < 0 if nodes.listed else cells.codes < 0
    if unknown.any():
        raise cells.refusal(unknown, f"is no key of the table {nodes.name}. Add its row there")
    return rows


def asked_times(
    frame: Frame, time: str | None, clock: Clock, date_order: str | None
) -> tuple[np.ndarray, str | None]:
    if time is None:
        return np.zeros(frame.size), None
    cells = frame.cells(time)
    times, order = clock.read(cells, date_order)
    if np.isnan(times).any():
        raise cells.refusal(np.isnan(times), "is not a time. Give each target one")
    return times, order


def suited_task(cells: Cells) -> str | None:
    """None if the labels are whole numbers that could be classes or amounts."""
    texts = cells.names().unique().cast(_TEXT)
    sample = texts[:: max(1, len(texts) // 1000)].to_pylist()
    if len(texts) <= 2 or common_unit(sample) is None:
        return "classification"
    if not all(text.lstrip("-").isdecimal() for text in sample):
        return "regression" if len(texts) > 10 or all(map(is_value, sample)) else "classification"
    return "classification" if len(texts) <= MOST_PLAIN_CLASSES else None


def _from_files(spec: TargetSpec, nodes: NodeSet, clock: Clock, keys: DataKeys) -> _Listed:
    assert spec.key is not None
    rows, times, ids, roles, labels, order = [], [], [], [], [], None
    for role, part in enumerate(PARTS):
        if getattr(spec, part) is None:
            continue
        frame = read_frame(getattr(spec, part), f"The {part} targets", keys, [spec.key, spec.label])
        rows.append(asked_rows(frame, spec.key, nodes))
        own_times, order = asked_times(frame, spec.time, clock, order)
        times.append(own_times)
        names = [frame.cells(name).written() for name in (spec.key, spec.time) if name]
        ids.append(pc.binary_join_element_wise(*names, pa.scalar("@", _TEXT)))
        if part == "test" and spec.label not in frame.columns:  # as a contest's test file is
            frame.columns[spec.label] = pa.nulls(frame.size)
        labels.append(frame.cells(spec.label).without(NULLS - {"none"}))
        roles.append(np.where(labels[-1].codes < 0, -1, role))
        if blanks := int((labels[-1].codes < 0).sum()):
            note(f"{frame.where}: left out {counted(blanks, 'row')} with no label.")
    targets = Targets(spec.table, np.concatenate(rows), np.concatenate(times), order)
    if len(targets) and (targets.rows < 0).all():
        raise UserError(f"No link names any of the targets' keys, in their column '{spec.key}'.")
    listed = _Listed(targets, pa.concat_arrays(ids), np.concatenate(roles), labels)
    _refuse_repeats(listed, spec)
    if spec.valid is None:
        trains = np.flatnonzero(listed.roles == 0)
        held = _by_time(targets.times[trains], listed.ids.take(trains), _SHARES_WITHOUT_VALID_FILE)
        listed.roles[trains] = held
    return listed


def _refuse_repeats(listed: _Listed, spec: TargetSpec) -> None:
    """A target in two files would be tested on the label that it was trained on."""
    targets = listed.targets
    names = to_numbers(listed.ids.dictionary_encode().indices).astype(np.int64)
    rows = np.where(targets.rows < 0, -1 - names, targets.rows)
    order = np.lexsort((targets.times, rows))
    same = (np.diff(rows[order]) == 0) & (np.diff(targets.times[order]) == 0)
    if not same.any():
        return
    starts = np.cumsum([0, *(len(cells.codes) for cells in listed.labels)])

    def place(target: int) -> str:
        file = int(np.searchsorted(starts, target, "right")) - 1
        frame = listed.labels[file].where.rpartition(", column ")[0]
        return f"{frame}, column '{spec.key}', row {target - starts[file] + 1}"

    first, second = order[same.argmax() :][:2].tolist()
    raise UserError(
        f"{place(second)}: the target {listed.ids[second]} is repeated. {place(first)} has it "
        "too. Keep one label for each key and time."
    )


def _own_rows(spec: TargetSpec, nodes: NodeSet, frame: Frame, keys: DataKeys) -> _Listed:
    labels = frame.cells(spec.label).without(NULLS - {"none"})
    times = np.zeros(nodes.size) if nodes.times is None else nodes.times
    ids = nodes.keys.values if nodes.keys else from_numbers(np.arange(1, nodes.size + 1))
    usable = np.flatnonzero((labels.codes >= 0) & np.isfinite(times))
    roles = np.full(nodes.size, -1)
    shares = keys.split if isinstance(keys.split, list) else _SHARES
    roles[usable] = _by_time(times[usable], ids.take(usable), shares)
    rows = np.arange(nodes.size, dtype=np.int32)
    return _Listed(Targets(spec.table, rows, times, nodes.date_order), ids, roles, [labels])


def _by_time(times: np.ndarray, ids: pa.Array, shares: list[float]) -> np.ndarray:
    """Each target's role. Those of one time stay together, unless all have the same time."""
    moments, places, counts = np.unique(times, return_inverse=True, return_counts=True)
    ends = np.cumsum(shares)
    if len(moments) < 2:
        roles = np.searchsorted(ends, draws(id_hashes(NodeIds(ids)), 0), "right")
    else:
        cuts = np.searchsorted((np.cumsum(counts) - counts / 2) / len(times), ends + 1e-12)
        for role in (1, 0):  # few large moments must leave one for each later part
            cuts[role] = min(cuts[role], cuts[role + 1] - (shares[role + 1] > 0))
        roles = np.searchsorted(cuts.clip(min=1), places, "right")
    return np.where(roles > 2, -1, roles)


def _labels(listed: _Listed, name: str, keys: DataKeys) -> Labels:
    first = listed.labels[0]
    training = first.take(np.flatnonzero(listed.roles[: len(first.codes)] == 0))
    task = suited_task(training) if str(keys.task) == "auto" else keys.task
    if task is None:
        raise UserError(
            f"{first.where}: the labels are many distinct whole numbers. Set task=regression if "
            "they are amounts, or task=classification if they name classes."
        )
    texts = training.names().unique().cast(_TEXT)
    if task == "regression":
        sample = texts[:1000].to_pylist()
        decimal = DECIMAL_MARKS.get(keys.decimal) or decimal_mark(split_unit(t)[0] for t in sample)
        spelling = decimal, common_unit(sample) or "", "task=regression needs numbers"
        values = np.concatenate([cells.numbers(*spelling) for cells in listed.labels])
        return Labels(values.astype(np.float32)[:, None], (name,))
    classes = sorted(texts.to_pylist())
    if len(classes) < 2 or len(classes) > max(MOST_PLAIN_CLASSES, len(training.codes) / 2):
        raise UserError(
            f"{first.where}: the {counted(len(training.codes), 'training label')} have "
            f"{counted(len(classes), 'distinct value')}, such as '{classes[0]}'. Choose a column "
            "of classes as the label, or set task=regression."
        )
    known = from_texts(classes)
    places = [to_numbers(pc.index_in(cells.names().cast(_TEXT), known)) for cells in listed.labels]
    values = np.concatenate([c.by_row(p, -1) for c, p in zip(listed.labels, places, strict=True)])
    if new := int(((values < 0) & (listed.roles > 0)).sum()):
        warn(f"The scores leave out {counted(new, 'target')} whose class no training target has.")
    return Labels(values, tuple(classes))

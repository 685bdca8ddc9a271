"""Proposes the keys `tables` and `targets` for a folder, from its columns' names and values."""

import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from pgl_dist.config.data import DataKeys
from pgl_dist.config.keys import check_keys
from pgl_dist.config.tables import PARTS, READING_KEYS
from pgl_dist.data.nodes.layout import is_id_name, is_label_name
from pgl_dist.data.related.cells import NULLS, Cells, Frame, read_frame
from pgl_dist.data.related.targets import suited_task
from pgl_dist.data.tabular import names
from pgl_dist.data.tabular.patterns import Pattern
from pgl_dist.data.tabular.source import inner_suffix
from pgl_dist.data.tabular.table import plain_name
from pgl_dist.data.tabular.times import UNIX_TIME, are_dates
from pgl_dist.errors import UserError
from pgl_dist.graph.ids import NodeIds

_SUFFIXES = (".csv", ".tsv", ".parquet")
_PART = re.compile(r"(?<![a-z])(train|training|val|valid|validation|dev|test)(?![a-z])", re.I)
_TIME = Pattern("(.* )?(time|timestamp|datetime|date|ts|at|on|day|step|since)( .*)?|created|when")
_BEGINNING = Pattern("(.* )?(creat|sign|regist|join|start|open|plac|order|post|event|sent).*")
# Such a date says nothing of when its row came to be.
_OTHER_DATE = Pattern("(.* )?(dob|birth|born|end|expir|due|updat|modif|last|cancel|clos|delet).*")
_KEY = Pattern("(.* )?(key|code|no|number|sku|ref)")
_FEW_VALUES = 10
_FOUND = 0.9  # of a link's distinct values, so that a few broken rows do not hide it


def table_files(folder: Path) -> dict[str, Path]:
    """By their names, without the suffixes."""
    files = (path for path in sorted(folder.iterdir()) if _is_table(path))
    return {path.name[: path.name.lower().rindex(inner_suffix(path))]: path for path in files}


def proposed_text(folder: Path, given: Mapping[str, Any]) -> str:
    """The YAML of `pgl-dist tables`. `given` are keys that say how to read the files."""
    config, remarks = propose(folder, reading_keys(given, "tables"))
    lines = ["Proposed from the names and values. Check each key, time and link.", *remarks]
    text = yaml.safe_dump(
        {**config, **given}, sort_keys=False, allow_unicode=True, default_flow_style=None, width=100
    )
    return "".join(f"# {line}\n" for line in lines) + text


def reading_keys(given: Mapping[str, Any], command: str) -> DataKeys:
    if others := [name for name in given if name not in READING_KEYS]:
        raise UserError(f"{command} takes no key '{others[0]}', only {', '.join(READING_KEYS)}.")
    return check_keys(DataKeys, given, command)


def propose(folder: Path, keys: DataKeys) -> tuple[dict[str, Any], list[str]]:
    """The config, and remarks on what to check in it."""
    if not folder.is_dir():
        raise UserError(f"{folder} is not a folder. Give one that has a file for each table.")
    tasks = _task_files(folder)
    taken = {path for parts in tasks for path in parts.values()}
    files = {name: path for name, path in table_files(folder).items() if path not in taken}
    if not files:
        raise UserError(f"{folder} has no table: no {', '.join(_SUFFIXES)} file.")
    frames = {name: read_frame(path, f"The table {name}", keys) for name, path in files.items()}
    key_of = {name: key for name, frame in frames.items() if (key := _key(name, frame, frames))}
    ids = {name: NodeIds(frames[name].cells(key).names()) for name, key in key_of.items()}
    tables: dict[str, Any] = {}
    remarks = []
    for name, frame in frames.items():
        links = _links(name, frame, key_of, ids)
        time = _time(frame)
        entry = {"path": files[name].name, "key": key_of.get(name), "time": time, "links": links}
        tables[name] = {field: value for field, value in entry.items() if value}
        if not time:
            remarks.append(f"{name} has no time: its columns count as known from the start.")
    _add_unlisted_ends(tables, frames)
    config = {"trainer": "relational", "dataset": str(folder), "tables": tables}
    if len(tasks) > 1:
        others = ", ".join(str(parts["train"].relative_to(folder)) for parts in tasks[1:])
        remarks.append(f"Other targets are in {others}.")
    if tasks:
        config |= _file_targets(tasks[0], folder, key_of, ids, keys)
    for name, frame in frames.items():
        for label in filter(is_label_name, frame.columns):
            config.setdefault("targets", {"table": name, "label": label})
    if "targets" not in config:
        remarks.append("Add what to predict, as in  targets: {table: TABLE, label: COLUMN}")
    return config, remarks


def _is_table(path: Path) -> bool:
    return path.is_file() and not path.name.startswith(".") and inner_suffix(path) in _SUFFIXES


def _task_files(folder: Path) -> list[dict[str, Path]]:
    """Files that differ only by a word such as train or test, in the folder or two below it."""
    tasks: dict[tuple[Path, str], dict[str, Path]] = {}
    for path in sorted(path for depth in ("*", "*/*", "*/*/*") for path in folder.glob(depth)):
        if _is_table(path) and (word := _PART.search(path.name)):
            part = {"tr": "train", "te": "test"}.get(word[0][:2].lower(), "valid")
            tasks.setdefault((path.parent, _PART.sub("", path.name)), {})[part] = path
    return [parts for parts in tasks.values() if "train" in parts]


def _words(name: str) -> str:
    """Alike for customers, customer_id and CustomerID."""
    words = [re.sub("(ies|y)$", "i", word) for word in names.stem(name)]
    return "".join(re.sub("(?<=..)(e?s|e|id)$", "", word) for word in words)


def _names_table(column: str, table: str) -> bool:
    """As customer_id and referring_customer name customers, and qualifyId names qualifying."""
    ours, theirs = _words(column), _words(table).removeprefix("dim").removeprefix("tbl")
    is_cut_short = len(ours) > 3 and table.lower().removesuffix("ing") == "".join(
        names.stem(column)
    )
    return bool(ours) and (ours.endswith(theirs) or is_cut_short)


def _key(table: str, frame: Frame, frames: dict[str, Frame]) -> str | None:
    def fitness(column: str) -> int:
        is_id = is_id_name(column) or column.lower().endswith("id")
        if not (is_id or _KEY.fullmatch(plain_name(column))):
            is_shared = any(
                column in other.columns for other in frames.values() if other is not frame
            )
            is_first = column == next(iter(frame.columns))
            return int(is_first and (is_shared or _names_table(column, table)))
        if _names_table(column, table) or plain_name(column) == "id":
            return 3 + is_id
        is_end = any(end.fullmatch(plain_name(column)) for end in (names.SOURCE, names.TARGET))
        if is_end or any(_names_table(column, other) for other in frames):
            return 0  # it is a link, though no two rows share it
        return 1 + is_id

    for column in sorted(filter(fitness, frame.columns), key=fitness, reverse=True):
        cells = frame.cells(column)
        # A key that is plainly named stays one if it repeats, so that training says where.
        if fitness(column) > 3 or len(cells.values.unique()) == frame.size:
            return column
    return None


def _links(
    table: str, frame: Frame, key_of: dict[str, str], ids: dict[str, NodeIds]
) -> dict[str, str]:
    links = {}
    for column in frame.columns:
        if column != key_of.get(table) and (other := _linked(table, column, frame, key_of, ids)):
            links[column] = other
    return links


def _linked(
    table: str, column: str, frame: Frame, key_of: dict[str, str], ids: dict[str, NodeIds]
) -> str | None:
    """Small integers lie among any table's keys, so for those the name must fit too."""
    cells, words = frame.cells(column).without(NULLS), plain_name(column)
    is_role = names.names_nodes(column) or bool(re.search(r"\b(by|parent|referr\w+)\b", words))
    is_id = is_id_name(column) or bool(_KEY.fullmatch(words))
    named = [
        other
        for other, key in key_of.items()
        if (column == key and words != "id")
        or (_names_table(column, other) and (is_id or is_role or cells.is_text))
    ]
    named.sort(key=lambda other: (column != key_of[other], -len(other)))
    if named:
        return next((other for other in named if _share_found(cells, ids[other]) > 0.5), None)
    if not len(cells.values) or not (is_id or is_role or cells.is_text):
        return None
    holders = [other for other in key_of if _share_found(cells, ids[other]) >= _FOUND]
    if not all(text.isdecimal() for text in _sample(cells)):
        return holders[0] if len(holders) == 1 else None
    if not (is_role or re.search(r"(er|or|ee) id$", words)):
        return None
    if not is_id and len(cells.values.unique()) <= _FEW_VALUES:  # as 0 and 1 under `left`
        return None
    people = [other for other in holders if names.side_of(other) == "user" or "account" in other]
    if re.search("parent|manager|supervisor|previous", words) and table in holders:
        return table
    return min(people or holders, key=lambda other: (other == table, len(ids[other])), default=None)


def _share_found(cells: Cells, keys: NodeIds) -> float:
    with suppress(NotImplementedError):  # Arrow cannot compare lists and the like
        found = keys.rows_of(cells.names().unique()[:10_000]) >= 0
        return float(found.mean()) if len(found) else 1.0
    return 0.0


def _sample(cells: Cells) -> list[str]:
    places = np.arange(0, len(cells.values), max(1, len(cells.values) // 50))
    return list(map(str, cells.values.take(places).to_pylist()))


def _time(frame: Frame) -> str | None:
    found = []
    for column in frame.columns:
        cells, words = frame.cells(column).without(NULLS), plain_name(column)
        sample = _sample(cells)
        is_unix = all(UNIX_TIME.fullmatch(text.partition(".")[0]) for text in sample)
        is_named = words in ("time", "timestamp", "ts") and not cells.is_text
        is_time = cells.is_date or are_dates(sample) or (is_unix and _TIME.fullmatch(words))
        if sample and (is_time or is_named) and not _OTHER_DATE.fullmatch(words):
            found.append(((cells.codes < 0).mean() > 0.05, not _BEGINNING.fullmatch(words), column))
    return min(found, key=lambda each: each[:2])[2] if found else None


def _add_unlisted_ends(tables: dict[str, Any], frames: dict[str, Frame]) -> None:
    """An edge list's source and target, which have no table of their own."""
    for name, frame in frames.items():
        ends = [
            next((column for column in frame.columns if end.fullmatch(plain_name(column))), None)
            for end in (names.SOURCE, names.TARGET)
        ]
        if all(ends) and "links" not in tables[name] and "nodes" not in frames:
            tables[name]["links"], tables["nodes"] = dict.fromkeys(ends, "nodes"), {}


def _file_targets(
    parts: dict[str, Path],
    folder: Path,
    key_of: dict[str, str],
    ids: dict[str, NodeIds],
    keys: DataKeys,
) -> dict[str, Any]:
    frame = read_frame(parts["train"], "The train targets", keys)
    links, time = _links("", frame, key_of, ids), _time(frame)
    if not links and "id" in frame.columns:
        holders = [name for name in ids if _share_found(frame.cells("id"), ids[name]) == 1]
        links = {"id": min(holders, key=lambda name: len(ids[name]))} if holders else {}
    others = [column for column in frame.columns if column not in (*links, time)]
    if not (links and others):
        return {}
    key, label = next(iter(links)), next(filter(is_label_name, others), others[-1])
    targets = {"table": links[key], "key": key, "time": time, "label": label}
    targets |= {part: str(parts[part].relative_to(folder)) for part in PARTS if part in parts}
    task = suited_task(frame.cells(label).without(NULLS)) or "regression"
    return {"targets": {name: value for name, value in targets.items() if value}, "task": task}

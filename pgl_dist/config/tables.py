"""What the keys `tables` and `targets` say, once they are checked."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

from pgl_dist.errors import suggestion

IN_MEMORY = "(in memory)"  # what a stored config has in the place of a DataFrame
PARTS = ("train", "valid", "test")
READING_KEYS = ("encoding", "decimal", "date_order", "comment")  # they hold for every file

Source = Any  # the path of a file, a DataFrame or an Arrow table


@dataclass(frozen=True)
class TableSpec:
    path: Source = None  # without one, the rows are the keys that the links name
    key: str | None = None
    time: str | None = None
    links: dict[str, str] = field(default_factory=dict)  # the table that each column refers to
    drop: list[str] = field(default_factory=list)
    categories: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class TargetSpec:
    table: str
    label: str
    key: str | None = None
    time: str | None = None
    train: Source = None  # without files, the targets are the table's own rows
    valid: Source = None
    test: Source = None
    hide: list[str] = field(default_factory=list)

    @property
    def has_files(self) -> bool:
        return self.train is not None


@dataclass(frozen=True)
class Database:
    tables: dict[str, TableSpec]
    targets: TargetSpec

    @classmethod
    def parse(cls, tables: Mapping[str, Any], targets: Mapping[str, Any]) -> "Database":
        """Raises a ValueError with a whole sentence, as a validator does."""
        specs = {name: _table(name, entry) for name, entry in tables.items()}
        for name, spec in specs.items():
            for column, other in spec.links.items():
                if other not in specs:
                    raise ValueError(
                        f"tables: {name}.{column} links to '{other}', which is not a table."
                        f"{suggestion(other, specs)} If it has no file, add '{other}: {{}}'."
                    )
                if specs[other].path is not None and specs[other].key is None:
                    raise ValueError(f"tables: {name}.{column} links to {other}. Give it a key.")
        wanted = _entry(TargetSpec, targets, "targets")
        if missing := [name for name in ("table", "label") if name not in wanted]:
            raise ValueError(f"targets needs {' and '.join(missing)}.")
        if wanted["table"] not in specs:
            raise ValueError(
                f"targets: '{wanted['table']}' is not one of the tables: {', '.join(specs)}."
            )
        table = specs[wanted["table"]]
        wanted.setdefault("key", table.key)
        if "train" in wanted:
            _check_files(TargetSpec(**wanted), table)
            return cls(specs, TargetSpec(**wanted))
        wanted.setdefault("time", table.time)
        _check_own_rows(TargetSpec(**wanted), table)
        specs[wanted["table"]] = TableSpec(**{**vars(table), "time": wanted["time"]})
        return cls(specs, TargetSpec(**wanted))

    def sources(self) -> list[Source]:
        files = (getattr(self.targets, part) for part in PARTS)
        found = (*(spec.path for spec in self.tables.values()), *files)
        return [source for source in found if source is not None]


def is_frame(source: object) -> bool:
    return any(hasattr(source, name) for name in ("iloc", "column_names", "to_arrow"))


def located(path: str, folder: str | None) -> Path:
    """A file is looked for in the dataset's folder, and then as it is written."""
    inside = Path(folder or ".").expanduser() / Path(path).expanduser()
    return inside if inside.exists() or not Path(path).exists() else Path(path)


def stored_source(source: Source, folder: str | None) -> str | None:
    """As a run's config has it, so that it means the same from any working folder."""
    if source is None or not isinstance(source, str):
        return None if source is None else IN_MEMORY
    if source == IN_MEMORY or (folder and (Path(folder).expanduser() / source).exists()):
        return source
    return str(Path(source).expanduser().absolute())


def _table(name: str, entry: Any) -> TableSpec:
    if isinstance(entry, str) or is_frame(entry):
        entry = {"path": entry}
    given = _entry(TableSpec, {} if entry is None else entry, f"tables: {name}")
    if "path" not in given and (others := sorted(set(given) - {"key"})):
        raise ValueError(f"tables: {name} has {others[0]}, and so needs a path.")
    return TableSpec(**given)


def _entry(kind: type, entry: Any, where: str) -> dict[str, Any]:
    """The fields that are set. A column's name may be a number, which YAML has not kept as text."""
    names = [each.name for each in fields(kind)]
    if not isinstance(entry, Mapping):
        raise ValueError(f"{where} should be a mapping, of {', '.join(names)}.")
    given: dict[str, Any] = {}
    for name, value in entry.items():
        if name not in names:
            raise ValueError(
                f"{where} has no field '{name}'.{suggestion(str(name), names)} The fields are: "
                f"{', '.join(names)}."
            )
        if value is None or (isinstance(value, list | dict) and not value):
            continue
        if name in ("path", *PARTS):
            if not (isinstance(value, str) or is_frame(value)):
                raise ValueError(f"{where}: {name} should be a file, or in Python a DataFrame.")
            given[name] = value
        elif name == "links":
            if not isinstance(value, Mapping):
                raise ValueError(f"{where}: links should be like {{customerId: customers}}.")
            given[name] = {_name(k, where, name): _name(v, where, name) for k, v in value.items()}
        elif name in ("drop", "categories", "hide"):
            listed = value if isinstance(value, list) else [value]
            given[name] = [_name(each, where, name) for each in listed]
        else:
            given[name] = _name(value, where, name)
    return given


def _name(value: Any, where: str, name: str) -> str:
    if isinstance(value, bool) or not isinstance(value, str | int):
        raise ValueError(
            f"{where}: {name} takes one name, in quotes if need be, not {value!r:.60}."
        )
    return str(value)


def _check_files(targets: TargetSpec, table: TableSpec) -> None:
    if targets.key is None:
        raise ValueError("targets needs key, the column of its files that names a row.")
    if table.path is not None and table.key is None:
        raise ValueError(f"targets: its files name rows of {targets.table}. Give that table a key.")
    if targets.hide:
        raise ValueError(
            "targets: hide is for a table whose own rows are labelled. Use the table's drop."
        )


def _check_own_rows(targets: TargetSpec, table: TableSpec) -> None:
    if targets.valid is not None or targets.test is not None or table.path is None:
        raise ValueError("targets needs train, the file of the training labels.")
    for name in ("key", "time"):
        own = getattr(table, name)
        if getattr(targets, name) != own and (own or name == "key"):
            raise ValueError(
                f"targets: without files, {name} is that of the table {targets.table}. Remove it."
            )
    if targets.label in (table.key, targets.time, *table.links):
        raise ValueError(f"targets: '{targets.label}' is a key or a time, and cannot be the label.")

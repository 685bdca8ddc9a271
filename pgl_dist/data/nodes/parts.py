"""A node table that was written in several files, as Spark and Dask do."""

import glob
from collections.abc import Callable
from pathlib import Path
from urllib.parse import unquote

import numpy as np
import pyarrow as pa

from pgl_dist.data.notes import counted, note
from pgl_dist.data.tabular.source import is_content
from pgl_dist.data.tabular.table import Columns, Table
from pgl_dist.errors import UserError


def is_pattern(path: Path) -> bool:
    return bool(set(str(path)) & set("*?[")) and not path.exists()


def table_files(path: Path) -> list[Path]:
    """The data files in a folder and its key=value subfolders, or those that a pattern matches."""
    if is_pattern(path):
        found = map(Path, sorted(glob.glob(str(path), recursive=True)))  # noqa: PTH207
        return [file for file in found if file.is_file() and is_content(file.name)]
    if not path.is_dir():
        return [path]
    inner = (p for p in sorted(path.iterdir()) if is_content(p.name))
    return [file for p in inner if p.is_file() or "=" in p.name for file in table_files(p)]


class PartedTable(Table):
    """Columns are matched by name, or by place in a part that has no header.

    A folder called key=value gives its files one more column, as it does in Spark.
    """

    def __init__(self, path: Path, open_part: Callable[[Path], Table]) -> None:
        self.where, self._open = str(path), open_part
        self._files = [file for file in table_files(path) if file.stat().st_size]
        self._root = None if is_pattern(path) else path
        starts = []
        for file in self._files[:: max(1, len(self._files) // 20)]:
            if (part := open_part(file)).sample:
                starts.append((file, part))
        if not starts:
            raise UserError(f"{path}: there is no file with rows of data. Check the path.")
        self._first_file, self._first = starts[0]
        self._width, keys = len(self._first.sample[0]), list(self._keys(starts[0][0]))
        self.names = self._first.names and [*self._first.names, *keys]
        self.filled = [*self._first.filled, *range(self._width, self._width + len(keys))]
        self.sample = []
        for file, part in starts:
            places, values = self._places(file, part), list(self._keys(file).values())
            rows = part.sample[: max(20, 400 // len(starts))]
            self.sample += [[row[place] for place in places] + values for row in rows]
        note(f"{path}: {counted(len(self._files), 'part')} of one table.")

    def list_length(self, column: int) -> int | None:
        return self._first.list_length(column) if column < self._width else None

    def read(self, roles: dict[int, str]) -> Columns:
        parts = ((file, self._open(file)) for file in self._files)
        pieces = [self._read(file, part, roles) for file, part in parts if part.sample]
        ids, texts = ([c for c in sorted(roles) if roles[c] == role] for role in "it")
        numeric = [c for c in sorted(roles) if roles[c] not in "it"]
        return Columns(
            [_joined([piece[c] for piece in pieces]) for c in ids],
            [
                _joined([piece[c] for piece in pieces]).cast(pa.large_string()).dictionary_encode()
                for c in texts
            ],
            np.concatenate(
                [np.hstack([piece[-1], *(piece[c] for c in numeric)]) for piece in pieces]
            ),
        )

    def _read(self, file: Path, part: Table, roles: dict[int, str]) -> dict[int, pa.Array]:
        """Each asked column of one part, and at -1 an array with its rows and no columns."""
        places = self._places(file, part)
        own = sorted((places[c], c) for c in roles if c < self._width)
        part.free_text = self.free_text
        read = part.read({place: roles[column] for place, column in own})
        found, start = {-1: read.numbers[:, :0]}, 0
        ids, texts = iter(read.ids), iter(read.texts)
        for place, column in own:
            if roles[column] in "it":
                found[column] = next(ids if roles[column] == "i" else texts)
            else:
                stop = start + (part.list_length(place) or 1)
                found[column], start = read.numbers[:, start:stop], stop
        for column, value in enumerate(self._keys(file).values(), self._width):
            if roles.get(column) in ("i", "t"):
                found[column] = pa.repeat(value, len(read.numbers))
            elif column in roles:
                try:
                    number = float(value or "nan")
                except ValueError:
                    raise UserError(f"{file}: '{value}' in its path is not a number.") from None
                found[column] = np.full((len(read.numbers), 1), number, np.float32)
        return found

    def _keys(self, file: Path) -> dict[str, str]:
        folders = file.parent.relative_to(self._root).parts if self._root else ()
        pairs = (name.partition("=") for name in folders)
        return {k: unquote(v).replace("__HIVE_DEFAULT_PARTITION__", "") for k, _, v in pairs}

    def _places(self, file: Path, part: Table) -> list[int]:
        """Where this part has each of the first part's columns."""
        ours, theirs = self._first.names, part.names
        if list(self._keys(file)) == list(self._keys(self._first_file)):
            if theirs in (None, ours) and len(part.sample[0]) == self._width:
                return list(range(self._width))
            if ours and theirs and sorted(ours) == sorted(theirs):
                return [theirs.index(name) for name in ours]
        raise UserError(
            f"{file} has the columns {part.titles(part.filled)}, and {self._first_file} has "
            f"{self._first.titles(self._first.filled)}, so they are not parts of one table. Give "
            "one file, or a pattern that matches only the parts."
        )


def _joined(pieces: list[pa.Array]) -> pa.Array:
    plain = [p.dictionary_decode() if pa.types.is_dictionary(p.type) else p for p in pieces]
    if any(piece.type != pa.int64() for piece in plain):
        plain = [piece.cast(pa.large_string()) for piece in plain]
    return pa.concat_arrays(plain)

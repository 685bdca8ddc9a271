"""OpenKE's files: train2id.txt and its like hold a count and then `head tail relation` rows, whose
numbers entity2id.txt and relation2id.txt explain."""

import re
from dataclasses import replace
from functools import cache
from pathlib import Path

import pyarrow as pa

from pgl_dist.config.data import DataKeys
from pgl_dist.data.raw import coded, compacted
from pgl_dist.data.tabular.dialect import Hints
from pgl_dist.data.tabular.opening import open_table
from pgl_dist.data.tabular.source import first_bytes
from pgl_dist.data.triples.named import NamedTriples
from pgl_dist.data.triples.tables import read_triple_table, refuse_keys
from pgl_dist.errors import UserError
from pgl_dist.graph.arrow import decoded, to_numbers
from pgl_dist.graph.ids import NodeIds


def _stated_count(path: Path) -> int | None:
    found = re.match(rb"(?:\xef\xbb\xbf)?(\d+)[ \t]*[\r\n]", first_bytes(path))
    return int(found[1]) if found else None


def is_openke(path: Path) -> bool:
    return path.name.lower().partition(".")[0].endswith("2id") and _stated_count(path) is not None


class OpenKeReader:
    """It reads a folder's lists of names once."""

    def __init__(self, keys: DataKeys) -> None:
        refuse_keys(keys, ("header", "skip_lines"), "OpenKE's files begin with their count")
        self._keys = keys.changed(columns=keys.columns or [1, 3, 2], header=False, skip_lines=1)
        self._names_in = cache(self._read_names)

    def read(self, path: Path) -> NamedTriples:
        triples = read_triple_table(path, str(path), self._keys)
        if len(triples) != (count := _stated_count(path)):
            raise UserError(
                f"{path}: its first line says {count:,} triples, and it has {len(triples):,}. Copy "
                "or download it again, or mend that line."
            )
        return replace(
            triples,
            heads=self._named(triples.heads, path, "entity2id"),
            relations=self._named(triples.relations, path, "relation2id"),
            tails=self._named(triples.tails, path, "entity2id"),
            layout={},
        )

    def _named(self, numbers: pa.Array, path: Path, stem: str) -> pa.Array:
        """Without a list of names, the numbers are the names."""
        listed = min(path.parent.glob(f"{stem}.*"), default=None)
        if listed is None:
            return numbers
        names, known = self._names_in(listed)
        rows = known.rows_of(numbers.dictionary)
        if (rows < 0).any():
            missing = numbers.dictionary[int(rows.argmin())]
            raise UserError(f"{path}: it has the number {missing}, which {listed} lacks. Add it.")
        return compacted(coded(rows[to_numbers(numbers.indices)], names))

    def _read_names(self, path: Path) -> tuple[pa.Array, NodeIds]:
        skipped = int(_stated_count(path) is not None)
        hints = Hints(header=False, skip_lines=skipped, comment="", encoding=self._keys.encoding)
        table = open_table(path, hints)
        if len(table.filled) != 2:
            raise UserError(f"{path}: each row must be a name and its number, with a tab between.")
        names, numbers = map(decoded, table.read({0: "i", 1: "i"}).ids)
        if len(numbers.unique()) < len(numbers):
            raise UserError(f"{path}: two rows have the same number. Give each its own.")
        return names, NodeIds(numbers)

"""What the readers of edges and node data need from a table."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from pgl_dist.data.tabular.patterns import Pattern
from pgl_dist.errors import UserError, suggestion

SIGNED_ADVICE = ". To give a GNN amounts of any sign, use the recipe relational"


@dataclass(frozen=True)
class Columns:
    """The columns that were asked for, each kind from left to right."""

    ids: list[pa.Array]
    texts: list[pa.Array]  # dictionaries
    numbers: np.ndarray  # float32 [rows, columns]
    lone: pa.Array | None = None  # the ids of ragged rows that have nothing else


class Table(ABC):
    where: str
    names: list[str] | None  # None if there is no header
    sample: list[list[str]]  # the first rows, each as wide as the table
    filled: list[int]  # the columns that have a name or a value
    free_text = False  # if set, a text that no label could be is made to fit, and not refused
    blank_id = ""  # if set, an empty cell of the role i is read as this id, and not refused

    @abstractmethod
    def read(self, roles: dict[int, str]) -> Columns:
        """Roles are by column: i an id, t a text, n a number, w a weight, a NetworkX attributes.

        The role f is a number that may be missing, and is then NaN.
        """

    def cells(self, column: int) -> list[str]:
        return [row[column] for row in self.sample]

    def list_length(self, column: int) -> int | None:
        """How many numbers each cell holds, if the column's type is a list of numbers."""
        return None

    def title(self, column: int) -> str:
        return f"'{self.names[column]}'" if self.names and self.names[column] else str(column + 1)

    def titles(self, columns: list[int]) -> str:
        return ", ".join(map(self.title, columns[:12])) + (", ..." if len(columns) > 12 else "")

    def named(self, pattern: Pattern) -> list[int]:
        names = self.names
        return [c for c in self.filled if names and pattern.fullmatch(plain_name(names[c]))]

    def column(self, choice: str | int, key: str) -> int:
        """The column that the user chose by its name, or by its number from 1."""
        names = self.names or []
        if isinstance(choice, str):
            if choice in names:
                return names.index(choice)
            if plain_name(choice) in (spelled := list(map(plain_name, names))):
                return spelled.index(plain_name(choice))
        if str(choice).isdecimal() and int(choice) - 1 in self.filled:
            return int(choice) - 1
        if str(choice) in names:  # a name such as 2020, which YAML has made a number
            return names.index(str(choice))
        raise UserError(
            f"{self.where}: {key} asks for the column {choice!r}, but the columns are "
            f"{self.titles(self.filled)}.{suggestion(str(choice), names)} Numbers count from 1."
        )

    def counts_rows(self, column: int) -> bool:
        """Whether it goes 0, 1, 2 or 1, 2, 3, as the index that pandas or R writes."""
        cells = self.cells(column)
        return any(cells == [str(k + first) for k in range(len(cells))] for first in (0, 1))


class EdgeTable(Table):
    """A table that may hold edges: a single file, or a table in memory."""

    is_ragged = False  # many of its first rows have more or fewer cells than the others
    directed = False  # a comment above it says so

    def holds_integers(self, column: int) -> bool | None:
        """By the column's type. None if the table is text, which has no types."""
        return None

    @abstractmethod
    def first_codes(self, columns: list[int]) -> list[np.ndarray]:
        """Thousands of the first cells of each of these ascending columns, with a number for each
        distinct value. It does not use the table up."""

    @abstractmethod
    def all_rows(self) -> Iterator[Sequence[object]]:
        """A slow way to read it, which takes cells of any length and type."""


def plain_name(name: str) -> str:
    """'from node id' for FromNodeId, from_node_id and 'From node ID:'."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[a-zA-Z])(?=\d)", " ", name)
    return " ".join(re.findall(r"[^\W_]+", spaced.lower()))

"""The recipe that turns node data into a model's input."""

from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from pgl_dist.errors import UserError
from pgl_dist.graph.features import FeatureColumns, Matrix
from pgl_dist.runs.run import Run
from pgl_dist.storage.atomic import write_json

SCHEMA_FORMAT = 2
SCHEMA_FILE = "schema.json"


@dataclass(frozen=True, eq=False)
class NodeInputs:
    """What is known of some nodes, a row for each."""

    count: int
    matrix: Matrix | None
    columns: FeatureColumns | None
    degrees: np.ndarray | None = None  # [count, 2]: the number of arcs in, and out
    vectors: np.ndarray | None = None  # float32 [count, width], made for a graph with no features


@dataclass(frozen=True)
class TableSchema:
    """One table's share of the input: its numbers, then its flags, then its categories."""

    width: int
    names: list[str] | None = None
    listed: bool = False  # as in FeatureTable
    node_type: str | None = None  # if set, one more column marks the nodes of this type
    fills: list[float] | None = None  # what a blank becomes, before scaling; None for zeros
    shifts: list[float] | None = None  # a number becomes (number - shift) / scale
    scales: list[float] | None = None
    # Or it is interpolated: [column, ascending values, what each of them becomes].
    curves: list[tuple[int, list[float], list[float]]] = field(default_factory=list)
    flags: list[int] = field(default_factory=list)  # these columns get a 1 where they are blank
    # An input column for each category of each column of text. None stands for a blank.
    categories: dict[str, list[str | None]] = field(default_factory=dict)
    normalize: bool = False  # each row of numbers is first divided by its sum
    units: dict[str, str] = field(default_factory=dict)  # these three are as in FeatureTable
    left_out: list[int] = field(default_factory=list)
    from_run: bool = False

    @property
    def input_width(self) -> int:
        marks = sum(map(len, self.categories.values())) + (self.node_type is not None)
        return self.width + len(self.flags) + marks

    @property
    def keeps_zeros(self) -> bool:
        return self.shifts is None and not self.curves


@dataclass(frozen=True)
class FeatureSchema:
    """Fitted once and stored with the run, so that new data is read as the training data was."""

    tables: list[TableSchema]
    # The shift and scale of log(1 + degree): for arcs in, and in a directed graph for arcs out.
    degrees: list[tuple[float, float]] = field(default_factory=list)
    vectors: int = 0  # the columns of the vectors that the job made
    directed: bool = False  # of the training graph
    weighted: bool | None = False  # None if that is not known

    @property
    def width(self) -> int:
        """Of the model's input."""
        return sum(table.input_width for table in self.tables) + len(self.degrees) + self.vectors

    def write(self, folder: Path) -> None:
        write_json(folder / SCHEMA_FILE, {"format": SCHEMA_FORMAT, **asdict(self)})

    @classmethod
    def of_run(cls, run: Run) -> "FeatureSchema":
        return cls.parse(run.document(SCHEMA_FILE), run.path)

    @classmethod
    def parse(cls, content: dict[str, Any] | None, folder: Path) -> "FeatureSchema":
        """From the `content` of the file in `folder`."""
        try:
            facts = dict(content or {})
            del facts["format"]
            return cls([TableSchema(**table) for table in facts.pop("tables")], **facts)
        except (LookupError, TypeError) as error:
            raise UserError(
                f"{folder / SCHEMA_FILE} is missing or damaged ({error}). Restore it from a copy."
            ) from None

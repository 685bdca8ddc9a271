"""What a GNN says of some nodes."""

import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import pyarrow as pa

from pgl_dist.errors import UserError
from pgl_dist.graph.ids import NodeIds
from pgl_dist.runs.frame_ids import IdForm, Ids
from pgl_dist.storage.chunks import row_runs

if TYPE_CHECKING:
    import pandas as pd

Kind = Literal["class", "classes", "targets", "embedding"]


@dataclass(frozen=True, eq=False)
class Predictions:
    """What `Run.predict` returns, with a row for each node that was asked for.

    Attributes:
        ids: The nodes' original ids.
        values: float32 [nodes, outputs]: the probability of each class, the numeric targets in
            their own units, or an embedding.
        kind: `class` if a node has one class, `classes` if several, `targets` or `embedding`.
        names: The class or the target of each column of `values`. An embedding has none.
        rows: For related tables, the key and time columns that were asked about, in the types
            that they came in. A file or a DataFrame has them in the place of the ids.

    Example:
        >>> dict(zip(predictions.ids, predictions.labels))
    """

    ids: NodeIds
    values: np.ndarray
    kind: Kind
    names: tuple[str, ...]
    rows: dict[str, pa.Array] = field(default_factory=dict)
    id_form: IdForm = field(default_factory=IdForm, repr=False)

    def __len__(self) -> int:
        return len(self.ids)

    @property
    def labels(self) -> list[Any]:
        """Each node's likeliest class, or with several the list of those more likely than not."""
        if self.kind not in ("class", "classes"):
            raise UserError(f"This model gives {self.kind} and no classes. They are in .values.")
        return self._labels(slice(None))

    def to_pandas(self, ids: Ids = "auto") -> "pd.DataFrame":
        """The columns of `save`, indexed by id, as in `p.to_pandas().label`. It needs pandas.

        Args:
            ids: As in `Run.to_pandas`.
        """
        try:
            frame = pa.table(dict(self._piece(slice(0, len(self))))).to_pandas()
        except ModuleNotFoundError:
            raise UserError("to_pandas needs pandas: pip install pandas") from None
        if not self.rows and self.id_form.is_native(ids):
            kinds, frame["id"] = self.id_form.native(self.ids.text())
            if kinds is not None:
                frame.insert(0, "kind", kinds)
        return frame if self.rows else frame.set_index("id")

    def save(self, path: str | os.PathLike[str], *, raw_ids: bool = False) -> None:
        """Writes the table of `pgl-dist predict`, as in `predictions.save("scores.csv")`.

        Args:
            path: A new .csv, .tsv or .parquet file.
            raw_ids: Put no apostrophe before text that a spreadsheet would run, such as =1+1.
        """
        from pgl_dist.storage.table_writer import write_table  # slow to import

        runs = list(row_runs(len(self), 32 * self.values.shape[1])) or [slice(0, 0)]
        write_table(Path(path).expanduser(), map(self._piece, runs), raw_ids=raw_ids)

    def _labels(self, rows: slice) -> list[Any]:
        names, values = np.array(self.names, object), self.values[rows]
        if self.kind == "class":
            return list(names[values.argmax(axis=1)])
        return [list(names[row]) for row in values > 0.5]

    def _piece(self, rows: slice) -> dict[str, Any]:
        values = self.values[rows]
        piece: dict[str, Any] = {}
        titles = [f"p_{name}" for name in self.names]
        if self.kind == "class":
            piece |= {"label": self._labels(rows), "probability": values.max(axis=1)}
        elif self.kind == "classes":
            piece["labels"] = list(map("|".join, self._labels(rows)))
        elif self.kind == "targets":
            titles = list(self.names)
        else:
            titles = [f"v{number}" for number in range(values.shape[1])]
        piece |= dict(zip(titles, values.T.copy(), strict=True))
        asked = {name: column[rows] for name, column in self.rows.items()}
        asked = asked or {"id": self.ids.text(rows.start, rows.stop)}
        return asked | {f"predicted_{n}" if n in asked else n: piece[n] for n in piece}

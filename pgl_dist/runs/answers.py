"""The table that a question to a run gives."""

import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from pgl_dist.graph.ids import NodeIds
from pgl_dist.runs.frame_ids import IdForm, Ids

if TYPE_CHECKING:
    import pandas as pd

Piece = dict[str, pa.Array]

_MARK = "listed_by"
_KIND_COLUMNS = {"id": "kind", "source": "source_kind", "target": "target_kind"}


class Answers:
    """Rows of recommendations, neighbours or scores. They are computed each time they are read.

    Iterating gives a tuple for each row. That and `write` hold only one block of rows at a time.

    Attributes:
        recall: For an approximate search, the share of the exact lists that it found on a sample
            of nodes. Otherwise None.
        unknown: The ids that were asked for and that the run does not know. They come last, with
            what is popular lately. If there are any, tables and files mark each row in one more
            column, `listed_by`, as `model` or `popularity`. Tuples stay without it.

    Example:
        >>> for node, rank, target, score in run.recommend(["user:7"], top=3):
        ...     print(rank, target)
    """

    def __init__(
        self,
        pieces: Callable[[], Iterator[Piece]],
        recall: float | None = None,
        *,
        form: IdForm | None = None,
    ) -> None:
        self._pieces, self.recall, self._form = pieces, recall, form or IdForm()
        self.unknown: list[str] = []

    def __iter__(self) -> Iterator[tuple[Any, ...]]:
        for piece in self._pieces():
            columns = (column.to_pylist() for name, column in piece.items() if name != _MARK)
            yield from zip(*columns, strict=True)

    def write(self, path: str | os.PathLike[str], *, raw_ids: bool = False) -> Path:
        """Writes a new file, whole or not at all.

        Args:
            path: Its ending, .csv, .tsv or .parquet, gives the format.
            raw_ids: Put no apostrophe before an id that a spreadsheet would run, such as =1+1.

        Returns:
            The path.

        Example:
            >>> run.recommend(top=20).write("lists.parquet")
        """
        from pgl_dist.storage.table_writer import write_table

        path = Path(path).expanduser()
        write_table(path, self._pieces(), raw_ids=raw_ids)
        return path

    def to_arrow(self) -> pa.Table:
        """Returns all the rows as an Arrow table.

        Example:
            >>> run.score([("a", "b")]).to_arrow()["score"]
        """
        return pa.concat_tables(map(pa.table, self._pieces()))

    def to_pandas(self, ids: Ids = "auto") -> "pd.DataFrame":
        """Returns all the rows as a DataFrame. It needs pandas.

        Args:
            ids: As in `Run.to_pandas`. The nodes' types go to the last columns: `kind`, or
                `source_kind`, and `target_kind`.

        Example:
            >>> run.all_neighbors(top=5).to_pandas().groupby("id").first()
        """
        table = self.to_arrow()
        frame = table.to_pandas()
        for name, kind_name in _KIND_COLUMNS.items():
            if name in frame and self._form.is_native(ids):
                kinds, frame[name] = self._form.native(table[name])
                if kinds is not None:
                    frame[kind_name] = kinds
        return frame


def with_popular_lists(known: Answers | None, popular: Answers, unknown: list[str]) -> Answers:
    def pieces() -> Iterator[Piece]:
        for mark, answers in (("model", known), ("popularity", popular)):
            for piece in answers._pieces() if answers else ():
                yield piece | {_MARK: pa.repeat(mark, len(piece["id"]))}

    joined = Answers(pieces, known.recall if known else None, form=popular._form)
    joined.unknown = unknown
    return joined


def id_column(ids: NodeIds, rows: np.ndarray) -> pa.Array:
    return ids.take(rows).text().cast(pa.string())

"""The table that a question to a run gives."""

import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from pgl_dist.graph.ids import NodeIds

if TYPE_CHECKING:
    import pandas as pd

Piece = dict[str, pa.Array]


class Answers:
    """Rows of recommendations, neighbours or scores. They are computed each time they are read.

    Iterating gives a tuple for each row. That and `write` hold only one block of rows at a time.

    Attributes:
        recall: For an approximate search, the share of the exact lists that it found on a sample
            of nodes. Otherwise None.

    Example:
        >>> for node, rank, target, score in run.recommend(["user:7"], top=3):
        ...     print(rank, target)
    """

    def __init__(self, pieces: Callable[[], Iterator[Piece]], recall: float | None = None) -> None:
        self._pieces, self.recall = pieces, recall

    def __iter__(self) -> Iterator[tuple[Any, ...]]:
        for piece in self._pieces():
            yield from zip(*(column.to_pylist() for column in piece.values()), strict=True)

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

    def to_pandas(self) -> "pd.DataFrame":
        """Returns all the rows as a DataFrame. It needs pandas.

        Example:
            >>> run.all_neighbors(top=5).to_pandas().groupby("id").first()
        """
        return self.to_arrow().to_pandas()


def id_column(ids: NodeIds, rows: np.ndarray) -> pa.Array:
    return ids.take(rows).text().cast(pa.string())

"""Edge lists, and the lists of nodes and labels that go with them."""

from pathlib import Path

import numpy as np
import pyarrow.compute as pc

from pgl_dist.data.raw import ByNode, RawGraph
from pgl_dist.data.text_table import TextTable, is_number, read_table
from pgl_dist.errors import UserError


def read_edge_list(
    path: Path, header: bool | None = None, weighted: bool | None = None
) -> RawGraph:
    table = _read_pairs(path, header, "a source and a target")
    column = None if weighted is False else _weight_column(table, weighted)
    weights = None if column is None else _weights(table, column)
    return RawGraph(table.columns[0], table.columns[1], weights)


def read_labels(path: Path) -> ByNode:
    table = _read_pairs(path, None, "a node and a label")
    if len(table.columns) > 2:
        raise UserError(f"{path}: it has {len(table.columns)} columns. Keep the node and label.")
    return ByNode(table.columns[0], table.columns[1].to_numpy(zero_copy_only=False))


def _read_pairs(path: Path, header: bool | None, needed: str) -> TextTable:
    table = read_table(path, header)
    if len(table.columns) < 2:
        raise UserError(f"{path}: it has one column, but each row needs {needed}.")
    for column in table.columns[:2]:
        if (row := pc.index(column, "").as_py()) >= 0:
            raise table.error(row, f"a cell is empty, but each row needs {needed}.")
    return table


def _weight_column(table: TextTable, weighted: bool | None) -> int | None:
    names = [name.lower() for name in table.names or []]
    if "weight" in names[2:]:
        return names.index("weight", 2)
    if weighted and len(table.columns) < 3:
        raise UserError(f"{table.path}: weighted=true needs a third column, and there is none.")
    implied = not names and len(table.columns) == 3 and is_number(table.columns[2][0].as_py())
    return 2 if weighted or implied else None


def _weights(table: TextTable, column: int) -> np.ndarray:
    cells = table.columns[column]
    try:
        weights = np.asarray(cells.cast("float32"))
    except ValueError:
        weights = np.array([c if is_number(c) else "nan" for c in cells.to_pylist()], np.float32)
    if len(bad := np.flatnonzero(~np.isfinite(weights) | (weights < 0))):
        problem = "a weight must be a finite number, 0 or more. Set weighted=false to ignore them."
        raise table.error(int(bad[0]), problem)
    return weights

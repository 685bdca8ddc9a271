"""The two layouts of the citation graphs, such as Cora.

LINQS has NAME.cites and NAME.content.
Planetoid has ind.NAME.{x,y,tx,ty,allx,ally,graph,test.index}.
"""

import pickle
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from pgl_dist.config.data import DataKeys
from pgl_dist.data.by_node import ByNode
from pgl_dist.data.damage import reading
from pgl_dist.data.nodes.labels import named_labels
from pgl_dist.data.raw import RawGraph, coded
from pgl_dist.data.readers.edge_list import read_edge_list
from pgl_dist.data.tabular.dialect import Hints
from pgl_dist.data.tabular.text import TextTable
from pgl_dist.errors import UserError
from pgl_dist.graph.arrow import from_numbers, to_numbers

# LINQS has no split. This is PGL's, by row of the content file.
_LINQS_SPLIT = (range(140), range(200, 500), range(500, 1500))

_VALIDATION_NODES = 500


def is_linqs(folder: Path) -> bool:
    return len(list(folder.glob("*.cites"))) == len(list(folder.glob("*.content"))) == 1


def read_linqs(folder: Path) -> RawGraph:
    cites = read_edge_list(next(folder.glob("*.cites")), DataKeys(header=False))
    table = TextTable(next(folder.glob("*.content")), Hints(header=False, node_table=True))
    if table.width < 3:
        raise UserError(f"{table.where}: each row needs a node, its features and its class.")
    content = table.read({**dict.fromkeys(range(table.width), "n"), 0: "i", table.width - 1: "t"})
    ids = content.ids[0]
    rows, parts = np.array([(row, k) for k, part in enumerate(_LINQS_SPLIT) for row in part]).T
    present = rows < len(ids)
    return RawGraph(
        sources=cites.targets,  # a line is "cited citing"
        targets=cites.sources,
        features=ByNode(ids, content.numbers),
        labels=named_labels(ids, content.texts[0], "", DataKeys()),
        split=ByNode(coded(to_numbers(ids.indices)[rows[present]], ids.dictionary), parts[present]),
    )


class _PickledCsr:
    """Takes the attributes of a pickled SciPy matrix, so that none of SciPy's code is run."""

    data: np.ndarray
    indices: np.ndarray
    indptr: np.ndarray
    _shape: tuple[int, int]

    def dense(self) -> np.ndarray:
        dense = np.zeros(self._shape, np.float32)
        dense[np.repeat(np.arange(len(dense)), np.diff(self.indptr)), self.indices] = self.data
        return dense


class _DataUnpickler(pickle.Unpickler):
    """A pickle can name any function to call. This one knows only the containers of the format."""

    def find_class(self, module: str, name: str) -> Any:
        allowed = {
            ("numpy", "_reconstruct"): np.empty(0).__reduce__()[0],
            ("numpy", "ndarray"): np.ndarray,
            ("numpy", "dtype"): np.dtype,
            ("scipy", "csr_matrix"): _PickledCsr,
            ("collections", "defaultdict"): defaultdict,
            ("__builtin__", "list"): list,
            ("builtins", "list"): list,
        }
        if (found := allowed.get((module.partition(".")[0], name))) is None:
            raise pickle.UnpicklingError(f"it names {module}.{name}, which is not plain data")
        return found


def is_planetoid(folder: Path) -> bool:
    return len(list(folder.glob("ind.*.graph"))) == 1


def read_planetoid(folder: Path) -> RawGraph:
    with reading(folder, "a Planetoid folder", AttributeError):
        return _planetoid_graph(folder)


def _planetoid_graph(folder: Path) -> RawGraph:
    stem = next(folder.glob("ind.*.graph")).with_suffix("")
    y, tx, ty, allx, ally, adjacency = (
        _unpickle(Path(f"{stem}.{part}")) for part in ("y", "tx", "ty", "allx", "ally", "graph")
    )
    test = np.loadtxt(f"{stem}.test.index", dtype=np.int64, ndmin=1)
    described = np.concatenate([np.arange(len(ally)), test])
    classes = np.concatenate([ally, ty])
    labelled = classes.any(axis=1)
    known = np.arange(min(len(y) + _VALIDATION_NODES, len(ally)))
    return RawGraph(
        sources=_ids([node for node, row in adjacency.items() for _ in row]),
        targets=_ids([other for row in adjacency.values() for other in row]),
        nodes=[_ids(list(adjacency))],
        features=ByNode(_ids(described), np.concatenate([allx.dense(), tx.dense()])),
        labels=ByNode(_ids(described[labelled]), classes.argmax(axis=1)[labelled]),
        split=ByNode(
            _ids(np.concatenate([known, test])),
            np.concatenate([known >= len(y), np.full(len(test), 2)]),
        ),
    )


def _ids(values: Any) -> pa.Array:
    return from_numbers(np.asarray(values, np.int64))


def _unpickle(path: Path) -> Any:
    try:
        with path.open("rb") as file:
            return _DataUnpickler(file, encoding="latin1").load()
    except (OSError, EOFError, pickle.UnpicklingError) as error:
        raise UserError(f"{path}: refused as a Planetoid file: {error}. Fetch it again.") from None

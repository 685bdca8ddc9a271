"""LINQS folders: NAME.cites and NAME.content."""

from pathlib import Path

import numpy as np

from pgl_dist.config.data import DataKeys
from pgl_dist.data.by_node import ByNode
from pgl_dist.data.nodes.classes import named_labels
from pgl_dist.data.raw import RawGraph, coded
from pgl_dist.data.readers.edge_list import read_edge_list
from pgl_dist.data.tabular.dialect import Hints
from pgl_dist.data.tabular.text import TextTable
from pgl_dist.errors import UserError
from pgl_dist.graph.arrow import to_numbers

# LINQS has no split. This is PGL's, by row of the content file.
_SPLIT = (range(140), range(200, 500), range(500, 1500))


def is_linqs(folder: Path) -> bool:
    return len(list(folder.glob("*.cites"))) == len(list(folder.glob("*.content"))) == 1


def read_linqs(folder: Path) -> RawGraph:
    cites = read_edge_list(next(folder.glob("*.cites")), DataKeys(header=False))
    table = TextTable(next(folder.glob("*.content")), Hints(header=False, node_table=True))
    if table.width < 3:
        raise UserError(f"{table.where}: each row needs a node, its features and its class.")
    content = table.read({**dict.fromkeys(range(table.width), "n"), 0: "i", table.width - 1: "t"})
    ids = content.ids[0]
    rows, parts = np.array([(row, k) for k, part in enumerate(_SPLIT) for row in part]).T
    present = rows < len(ids)
    return RawGraph(
        sources=cites.targets,  # a line is "cited citing"
        targets=cites.sources,
        features=ByNode(ids, content.numbers),
        labels=named_labels(ids, content.texts[0], ""),
        split=ByNode(coded(to_numbers(ids.indices)[rows[present]], ids.dictionary), parts[present]),
    )

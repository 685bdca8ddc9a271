"""Reads the tables that a skip-gram run keeps in its model/ folder."""

from pathlib import Path

import numpy as np

from pgl_dist.ranking.scorers import Reader
from pgl_dist.storage.tensor_file import TensorFile


def table_readers(model: Path, blocks: int) -> tuple[Reader, Reader]:
    """Of the node table and the context table. A model with one table has it as both."""

    def reader(table: str) -> Reader:
        parts = [TensorFile(model / f"{table}_part{block}").mapped() for block in range(blocks)]
        return lambda rows: np.hstack([part[rows] for part in parts])

    nodes = reader("node_embedding")
    return nodes, reader("v_node_embedding") if any(model.glob("v_node_embedding_*")) else nodes

"""Reads rows of a run's vectors, and of the tables that a skip-gram run keeps in model/."""

from collections.abc import Callable
from pathlib import Path

import numpy as np

from pgl_dist.embedding.tables import CONTEXT_TABLE, NODE_TABLE, block_name
from pgl_dist.ranking.scorers import Reader
from pgl_dist.storage.tensor_file import TensorFile
from pgl_dist.storage.vector_file import VectorFile


def vector_reader(file: VectorFile) -> Reader:
    return _reader(lambda run: file.read(run.start, run.stop), file.mapped)


def table_readers(model: Path, blocks: int) -> tuple[Reader, Reader]:
    """Of the node table and the context table. A model with one table has it as both."""

    def of_table(table: str) -> Reader:
        files = [TensorFile(model / block_name(table, block)) for block in range(blocks)]
        readers = [_reader(file.read, file.mapped()) for file in files]
        return lambda rows: np.hstack([read(rows) for read in readers], dtype=np.float32)

    nodes = of_table(NODE_TABLE)
    return nodes, of_table(CONTEXT_TABLE) if any(model.glob(f"{CONTEXT_TABLE}_*")) else nodes


def _reader(read_run: Callable[[slice], np.ndarray], mapped: np.ndarray) -> Reader:
    """A pass over a map would leave the whole file resident, so runs of rows are read instead."""

    def read(rows: np.ndarray) -> np.ndarray:
        if len(rows) and (np.diff(rows) == 1).all():
            return read_run(slice(int(rows[0]), int(rows[-1]) + 1))
        return np.asarray(mapped[rows])

    return read

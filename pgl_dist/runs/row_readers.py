"""Reads rows of a run's vectors, or of any matrix in a file."""

from collections.abc import Callable

import numpy as np

from pgl_dist.ranking.scorers import Reader
from pgl_dist.storage.vector_file import VectorFile


def vector_reader(file: VectorFile) -> Reader:
    return row_reader(lambda run: file.read(run.start, run.stop), file.mapped)


def row_reader(read_run: Callable[[slice], np.ndarray], mapped: np.ndarray) -> Reader:
    """A pass over a map would leave the whole file resident, so runs of rows are read instead."""

    def read(rows: np.ndarray) -> np.ndarray:
        if len(rows) and (np.diff(rows) == 1).all():
            return read_run(slice(int(rows[0]), int(rows[-1]) + 1))
        return np.asarray(mapped[rows])

    return read

"""The vectors that a run gives out, put together from the columns that each rank owns."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from pgl_dist.devices.half import copy_rows
from pgl_dist.distributed.group import Group
from pgl_dist.storage.chunks import RowArray


def unit_rows(vectors: np.ndarray) -> np.ndarray:
    """Rows of length 1. A row of zeros stays as it is."""
    lengths = np.sqrt(np.einsum("ij,ij->i", vectors, vectors, dtype=np.float64))
    return vectors / np.where(lengths > 0, lengths, 1).astype(vectors.dtype)[:, None]


def unit_halves(vectors: np.ndarray) -> np.ndarray:
    """LINE's two orders differ in scale, and would not count alike if joined as they are."""
    return np.hstack([unit_rows(half) for half in np.hsplit(vectors, 2)])


def unchanged(vectors: np.ndarray) -> np.ndarray:
    return vectors


@dataclass(frozen=True)
class Vectors:
    own: Sequence[tuple[slice, RowArray]]  # this rank's columns: their place, and [nodes, columns]
    shape: tuple[int, int]
    group: Group
    finish: Callable[[np.ndarray], np.ndarray] = unchanged  # applied to whole rows

    def read(self, rows: np.ndarray | slice) -> np.ndarray:
        """Whole rows. All ranks must ask for the same ones."""
        pieces = [(place, columns[rows]) for place, columns in self.own]
        whole = np.zeros((len(pieces[0][1]), self.shape[1]), np.float32)
        for place, piece in pieces:
            copy_rows(piece, whole[:, place])
        self.group.wait()
        self.group.all_reduce(whole)
        return self.finish(whole)

"""Whole rows of a table whose columns lie apart: in blocks, in strips or on several ranks."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pgl_dist.devices.half import copy_rows
from pgl_dist.distributed.group import Group
from pgl_dist.storage.chunks import RowArray, read_rows


@dataclass(frozen=True)
class JoinedRows:
    own: Sequence[tuple[slice, RowArray]]  # this rank's columns: their place, and their values
    shape: tuple[int, int]
    group: Group

    dtype = np.dtype(np.float32)

    def read(self, rows: slice | np.ndarray) -> np.ndarray:
        """A new array. All ranks must ask for the same rows."""
        count = len(range(self.shape[0])[rows]) if isinstance(rows, slice) else len(rows)
        whole = np.zeros((count, self.shape[1]), self.dtype)
        for place, columns in self.own:
            copy_rows(read_rows(columns, rows), whole[:, place])
        self.group.wait()
        self.group.all_reduce(whole)
        return whole


def join_blocks(blocks: Sequence[RowArray], rows: int) -> JoinedRows:
    """Blocks that this rank has itself, from left to right. There may be none."""
    own, width = [], 0
    for block in blocks:
        own.append((slice(width, width + block.shape[1]), block))
        width += block.shape[1]
    return JoinedRows(own, (rows, width), Group("cpu"))

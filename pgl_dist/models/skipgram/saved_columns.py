"""Columns of the node table, read from a checkpoint in place of the memory."""

import numpy as np

from pgl_dist.devices.half import side_by_side
from pgl_dist.models.skipgram.tables import NODE_TABLE
from pgl_dist.runs.checkpoints import Checkpoint
from pgl_dist.tables.store import block_name


class SavedColumns:
    """Some column blocks, side by side, as a RowArray that gives runs of rows."""

    dtype = np.dtype(np.float32)

    def __init__(self, checkpoint: Checkpoint, blocks: range) -> None:
        self._files = [checkpoint.tensor(block_name(NODE_TABLE, block)) for block in blocks]
        nodes = checkpoint.tensor(block_name(NODE_TABLE, 0)).shape[0]
        self.shape = (nodes, sum(file.shape[1] for file in self._files))

    def __getitem__(self, rows: slice | np.ndarray) -> np.ndarray:
        if not isinstance(rows, slice):
            raise TypeError("a checkpoint is read by runs of rows")
        pieces = [file.read(rows) for file in self._files]
        return side_by_side(pieces, len(range(self.shape[0])[rows]))

    def __setitem__(self, rows: slice | np.ndarray, values: np.ndarray) -> None:
        raise TypeError("a checkpoint is never changed")

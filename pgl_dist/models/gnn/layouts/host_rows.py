"""Rows that the ranks of one host fill together, in a temporary file that they all map."""

import os
import tempfile
from contextlib import ExitStack

import numpy as np

from pgl_dist.distributed.group import Group
from pgl_dist.errors import JobError
from pgl_dist.models.gnn.node_rows import ArrayRows

_MOST_BYTES_IN_MEMORY = 1 << 27


class HostRows(ArrayRows):
    def __init__(self, rows: int, width: int, group: Group) -> None:
        self._group = group
        if group.size == 1 and 4 * rows * width <= _MOST_BYTES_IN_MEMORY:
            super().__init__(np.empty((rows, width), np.float32))
            return
        # The file is unlinked as soon as it is mapped, so a killed job does not leave it behind.
        with ExitStack() as stack:
            own = _new_file(4 * rows * width, stack) if group.local_rank == 0 else None
            path = group.gather_json(own)[group.rank - group.local_rank]
            super().__init__(np.memmap(path, np.float32, "r+", shape=(rows, width)))
            group.wait()

    def write(self, rows: np.ndarray, values: np.ndarray) -> None:
        self.array[rows] = values

    def seal(self) -> None:
        self._group.wait()


def _new_file(size: int, stack: ExitStack) -> str:
    try:
        file = stack.enter_context(tempfile.NamedTemporaryFile(prefix="pgl-dist-"))  # noqa: SIM115
        file.truncate(size)
        if hasattr(os, "posix_fallocate"):  # or a full disk would be a SIGBUS
            os.posix_fallocate(file.fileno(), 0, size)
    except OSError as error:
        raise JobError(
            f"A layer's output needs {size / 2**20:,.0f} MB in {tempfile.gettempdir()}: "
            f"{error.strerror}. Set TMPDIR to a folder with room."
        ) from None
    return file.name

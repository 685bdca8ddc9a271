"""Writes pieces of a file past the system's cache.

Through the cache, ext4 and XFS let one process at a time write to a file. Direct writes into room
that is set aside run side by side.
"""

import ctypes
import errno
import mmap
import os
import sys
from pathlib import Path

from pgl_dist.storage.piece_file import PieceFile

_ALIGNMENT = 1 << 16  # of a direct write's place and size: no page or disk block is larger
PIECE_BYTES = 1 << 22  # that go to the disk at once


def reserve(path: Path, size: int) -> bool:
    """Makes a file of that size, and says whether a DirectFile can write to it."""
    if sys.platform != "linux":
        return False
    try:
        file = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_DIRECT, 0o666)
    except OSError:
        return False
    try:
        # Where a file system cannot do this, os.posix_fallocate would write to every block.
        start, length = ctypes.c_int64(0), ctypes.c_int64(size)
        return bool(ctypes.CDLL(None).fallocate(file, 0, start, length) == 0)
    finally:
        os.close(file)


class DirectFile(PieceFile):
    """The ends of pieces that fill no whole block go through the cache, in `finish`."""

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self._aligned = memoryview(mmap.mmap(-1, PIECE_BYTES, mmap.MAP_PRIVATE))
        self._ends: list[tuple[bytes, int]] = []  # each with its position

    def finish(self) -> None:
        for data, position in self._ends:
            super()._put(memoryview(data), position)
        self._ends = []

    def _put(self, data: memoryview, position: int) -> None:
        start = min(len(data), -position % _ALIGNMENT)
        stop = len(data) - (len(data) - start) % _ALIGNMENT
        ends = [(bytes(data[:start]), position), (bytes(data[stop:]), position + stop)]
        self._ends += [end for end in ends if end[0]]
        file = os.open(self.path, os.O_WRONLY | os.O_DIRECT)
        try:
            while start < stop:
                size = min(stop - start, PIECE_BYTES)
                self._aligned[:size] = data[start : start + size]
                start += os.pwrite(file, self._aligned[:size], position + start)
        except OSError as error:
            if error.errno != errno.EINVAL:  # as from a file system that only pretends to allow it
                raise
            super()._put(data[start:stop], position + start)
        finally:
            os.close(file)

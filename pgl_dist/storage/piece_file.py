"""Writes a large file in pieces, and takes its checksum on the way."""

import os
from collections.abc import Iterable
from itertools import groupby
from pathlib import Path

import numpy as np
from zlib_ng.zlib_ng import crc32, crc32_combine

from pgl_dist.storage.checksums import BLOCK_BYTES, Checksum

Written = tuple[int, int, int]  # a start, a number of bytes and their CRC-32, within one block

_BYTES_BETWEEN_FLUSHES = 1 << 23


class PieceFile:
    """Several processes of one host may each write their own pieces. The caller syncs the file."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.written: list[Written] = []
        self.position = 0
        self._unflushed = 0

    def write(self, piece: bytes | np.ndarray) -> None:
        """At `position`, which then moves on. The file is open only meanwhile."""
        data = memoryview(piece if isinstance(piece, bytes) else _bytes_of(piece).data)
        self._put(data, self.position)
        while len(data):
            size = min(len(data), BLOCK_BYTES - self.position % BLOCK_BYTES)
            self.written.append((self.position, size, crc32(data[:size])))
            self.position += size
            data = data[size:]

    def finish(self) -> None:
        """Call it once no process has more pieces."""

    def _put(self, data: memoryview, position: int) -> None:
        with os.fdopen(os.open(self.path, os.O_WRONLY | os.O_CREAT, 0o666), "wb") as file:
            file.seek(position)
            for start in range(0, len(data), _BYTES_BETWEEN_FLUSHES):
                self._unflushed += file.write(data[start : start + _BYTES_BETWEEN_FLUSHES])
                if self._unflushed >= _BYTES_BETWEEN_FLUSHES and hasattr(os, "posix_fadvise"):
                    # The disk starts on the new pages now, and not at the sync. Those that it has
                    # taken leave the system's cache, where they would push out the graph.
                    os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
                    self._unflushed = 0


def joined_crc(written: Iterable[Written]) -> int:
    """Of pieces that follow each other."""
    checksum = 0
    for _, size, own in written:
        checksum = crc32_combine(checksum, own, size)
    return checksum


def checksum_of_pieces(written: list[Written]) -> Checksum:
    """What `checksum_of` gives for their file. They may come in any order."""
    by_block = groupby(sorted(written), lambda piece: piece[0] // BLOCK_BYTES)
    return [sum(size for _, size, _ in written), *(joined_crc(own) for _, own in by_block)]


def _bytes_of(array: np.ndarray) -> np.ndarray:
    """NumPy copies a few columns of many rows far faster if each row is one item."""
    if array.ndim == 2 and array.size and array.strides[1] == array.itemsize:
        array = array.view(f"V{array.itemsize * array.shape[1]}")
    return np.ascontiguousarray(array).reshape(-1).view(np.uint8)

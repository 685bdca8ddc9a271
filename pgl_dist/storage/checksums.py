"""Notices damage in files that are mapped or read in pieces, and so never parsed whole."""

from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from pgl_dist.errors import UserError
from pgl_dist.progress import phase
from pgl_dist.storage.crc import crc32, file_checksum

# A number of bytes, then the CRC-32 of each block of them. Stored files hold these, so the size of
# a block must never change.
Checksum = list[int]
BLOCK_BYTES = 32 << 20  # threads take a block each
_THREADS = 8  # more do not read a disk faster


class Damaged(UserError):
    """A stored file is not as it was written."""

    def __init__(self, path: Path, problem: str = "it does not match its checksum") -> None:
        super().__init__(f"{path} is damaged: {problem}. Restore it from a copy.")
        self.path = path
        self.problem = problem

    def __reduce__(self) -> tuple[type["Damaged"], tuple[Path, str]]:
        return Damaged, (self.path, self.problem)


def array_checksum(array: np.ndarray) -> Checksum:
    """Of a C-contiguous array's values."""
    data = array.reshape(-1).view(np.uint8)
    starts = range(0, len(data), BLOCK_BYTES)
    return [len(data), *(crc32(data[start : start + BLOCK_BYTES].data) for start in starts)]


def checksum_of(path: Path, skip: int = 0) -> Checksum:
    """Of a file's bytes after the first `skip`. It leaves none of them resident."""
    size = path.stat().st_size
    starts = range(skip, size, BLOCK_BYTES)
    if len(starts) <= 1:
        return [size - skip, *(file_checksum(path, start, BLOCK_BYTES) for start in starts)]
    with phase(f"Checking {path}", len(starts)) as checking, ThreadPoolExecutor(_THREADS) as pool:
        sums = pool.map(lambda start: file_checksum(path, start, BLOCK_BYTES), starts)
        return [size - skip, *checking.counting(sums)]


def verify(path: Path, checksum: Checksum | int, skip: int = 0) -> None:
    """An integer is the CRC-32 of the whole file, as a checkpoint has it for a tensor."""
    try:
        found = file_checksum(path) if isinstance(checksum, int) else checksum_of(path, skip)
    except OSError as error:
        raise Damaged(path, f"it cannot be read ({error.strerror})") from None
    if found != checksum:
        raise Damaged(path)


def verify_all(folder: Path, checksums: Mapping[str, Checksum | int | None]) -> None:
    """`checksums` are by the path inside `folder`. A file with None need only be there."""
    for name, checksum in checksums.items():
        if checksum is not None:
            verify(folder / name, checksum)
        elif not (folder / name).exists():
            raise Damaged(folder / name, "it is missing")

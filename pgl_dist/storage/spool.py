"""Arrays that grow piece by piece, and move to the disk when they are large."""

import mmap
import os
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import IO

import numpy as np
from numpy.typing import DTypeLike

MOST_HELD_BYTES = 1 << 27

_folder: ContextVar[Path | None] = ContextVar("spill folder", default=None)


class SpillFailed(Exception):
    """It is no OSError, so that no reader takes it for damage in the file that it reads."""

    def __init__(self, cause: OSError) -> None:
        super().__init__(cause.strerror)
        # The cause's frames would keep every spool alive, and so the disk full.
        self.cause = cause.with_traceback(None)


@contextmanager
def spilling_to(folder: Path | None) -> Iterator[None]:
    """Spools that are made inside it may write to `folder`. All others stay in memory."""
    token = _folder.set(folder)
    try:
        yield
    finally:
        _folder.reset(token)


def can_spill() -> bool:
    return _folder.get() is not None


class Spool:
    """Its file has no name, so the system removes it with the array, or if the process dies."""

    def __init__(self, dtype: DTypeLike) -> None:
        self._dtype, self._folder = np.dtype(dtype), _folder.get()
        self._room = np.empty(0, np.uint8)  # NumPy asks for huge pages, which fill faster
        self._held = 0  # the bytes of the room that are in use
        self._file: IO[bytes] | None = None

    def append(self, values: np.ndarray) -> None:
        data = np.ascontiguousarray(values, self._dtype).reshape(-1).view(np.uint8)
        held, size = self._room[: self._held], self._held + len(data)
        if not (self._file or (self._folder and size > MOST_HELD_BYTES)):
            if size > len(self._room):
                self._room = np.empty(_room_for(size), np.uint8)
                self._room[: self._held] = held
            self._room[self._held : size] = data
            self._held = size
            return
        try:
            self._file = self._file or tempfile.TemporaryFile(dir=self._folder)  # noqa: SIM115
            self._file.writelines([held.data, data.data])
            self._file.flush()
        except OSError as error:
            raise SpillFailed(error) from None
        self._room, self._held = np.empty(0, np.uint8), 0

    def array(self) -> np.ndarray:
        """All the values, flat, and a read-only map if they were spilled. It empties the spool."""
        held, file = self._room[: self._held], self._file
        self._room, self._held, self._file = np.empty(0, np.uint8), 0, None
        if file is None:
            return held.view(self._dtype)
        with file:
            return np.frombuffer(mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ), self._dtype)


def _room_for(size: int) -> int:
    """Far more than `size`, so that it is seldom copied. Pages take no memory until written to."""
    return min(32 * size, MOST_HELD_BYTES) if size <= MOST_HELD_BYTES else 2 * size


def scratch_array(count: int, dtype: DTypeLike) -> np.ndarray:
    """To be filled in any order. Like a spool, it is on the disk if it is large."""
    size, folder = count * np.dtype(dtype).itemsize, _folder.get()
    if folder is None or size <= MOST_HELD_BYTES:
        return np.empty(count, dtype)
    try:
        with tempfile.TemporaryFile(dir=folder) as file:
            # A full disk is an error here. At a write to the map, it would kill the process.
            os.posix_fallocate(file.fileno(), 0, size)
            return np.frombuffer(mmap.mmap(file.fileno(), size), dtype)
    except OSError as error:
        raise SpillFailed(error) from None


def spooled(pieces: Iterable[np.ndarray], dtype: DTypeLike) -> np.ndarray:
    """The pieces, end to end."""
    spool = Spool(dtype)
    for piece in pieces:
        spool.append(piece)
    return spool.array()

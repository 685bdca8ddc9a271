"""A .npy file for an array, with a checksum. An array that was opened here is stored by a link."""

import mmap
import weakref
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np

from pgl_dist.storage.atomic import link_or_copy
from pgl_dist.storage.checksums import Checksum, Damaged, array_checksum, verify
from pgl_dist.storage.chunks import chunks
from pgl_dist.storage.npy_writer import write_npy


class _Origin(NamedTuple):
    path: Path
    inode: int
    checksum: Checksum


_Identity = tuple[int, str, tuple[int, ...]]  # an array's address, type and shape
# The files behind the maps that are open. Only files of ours are here, since they are never
# changed in place: a link to a user's file would change with it.
_origins: dict[_Identity, _Origin] = {}


def map_array(path: Path, checksum: Checksum | None, *, trusted: bool = False) -> np.ndarray:
    """A read-only map, which processes share. Unless it is `trusted`, its checksum is verified."""
    try:
        inode = path.stat().st_ino
        mapped = np.load(path, mmap_mode="r")
    except Exception as error:  # NumPy lets the tokenizer's and the parser's errors through
        raise Damaged(path, f"it is missing or is no array ({error})") from None
    if checksum is not None:
        if not trusted:
            verify(path, checksum, mapped.offset)
        identity = _identity(mapped)
        _origins[identity] = _Origin(path.absolute(), inode, checksum)
        weakref.finalize(mapped, _origins.pop, identity, None)
    return np.asarray(mapped)  # a plain view: np.memmap makes each indexing slower


def is_mapped(array: np.ndarray) -> bool:
    """Whether its values are a file's, whose pages the system can take back."""
    owner: object = array
    while isinstance(owner, np.ndarray | memoryview):
        owner = owner.obj if isinstance(owner, memoryview) else owner.base
    return isinstance(owner, mmap.mmap)


def checksum_of_array(array: np.ndarray) -> Checksum:
    origin = _origins.get(_identity(array))
    return origin.checksum if origin else array_checksum(array)


def store_array(path: Path, array: np.ndarray) -> Checksum:
    """`array` must be C-contiguous."""
    origin = _origins.get(_identity(array))
    with suppress(FileNotFoundError):  # the cache has let go of it
        if origin and origin.path.stat().st_ino == origin.inode:
            link_or_copy(origin.path, path)
            return origin.checksum
    with path.open("wb") as file:
        write_npy(file, array.dtype, array.shape, chunks(array))
    return checksum_of_array(array)


def _identity(array: np.ndarray) -> _Identity:
    return array.ctypes.data, array.dtype.str, array.shape

"""Shared memory between the CPU ranks of one host, where gloo's sockets cost more than a step."""

import fcntl
import logging
import math
import mmap
import os

import numpy as np

from pgl_dist._native.host import Collectives
from pgl_dist.distributed.group import Group
from pgl_dist.errors import UserError

log = logging.getLogger(__name__)

SWITCH = "PGL_DIST_SHARED_MEMORY"


class HostLink:
    """Each rank locks its own byte of the file. The system drops the lock of a process that ends,
    which tells a rank that is late from one that is gone."""

    def __init__(self, file: int, rank: int, ranks: int) -> None:
        self._file, self._size = file, 0
        # Closing a map would drop the lock, so all are kept.
        self._maps: list[mmap.mmap] = []
        memory = self.allocate(Collectives.bytes_needed(ranks))
        self.all_have_joined = False  # until then, a rank that holds no lock may be starting
        self._collectives = Collectives(memory, rank, ranks, self._is_alive)
        self.barrier = self._collectives.barrier
        self.all_reduce = self._collectives.all_reduce
        self.all_to_all = self._collectives.all_to_all
        fcntl.lockf(file, fcntl.LOCK_EX, 1, rank)

    def allocate(self, nbytes: int) -> np.ndarray:
        """Zero bytes at the file's end. All ranks get the same, if they make the same calls."""
        start = self._size
        self._size += (nbytes // mmap.PAGESIZE + 1) * mmap.PAGESIZE
        os.posix_fallocate(self._file, start, self._size - start)  # which never shrinks the file
        self._maps.append(mmap.mmap(self._file, self._size - start, offset=start))
        return np.frombuffer(self._maps[-1], np.uint8, nbytes)

    def floats(self, *shape: int) -> np.ndarray:
        """One float32 array that all ranks map. `barrier` orders its use."""
        return self.allocate(4 * math.prod(shape)).view(np.float32).reshape(shape)

    def all_gather(self, array: np.ndarray) -> np.ndarray:
        parts = self._collectives.all_gather(array.reshape(-1).view(np.uint8))
        return parts.view(array.dtype).reshape(-1, *array.shape)

    def close(self) -> None:
        os.close(self._file)

    def _is_alive(self, rank: int) -> bool:
        try:
            fcntl.lockf(self._file, fcntl.LOCK_SH | fcntl.LOCK_NB, 1, rank)
        except (BlockingIOError, PermissionError):
            return True
        fcntl.lockf(self._file, fcntl.LOCK_UN, 1, rank)
        return not self.all_have_joined


def can_share_memory(device: str) -> bool:
    """Whether ranks of one host may pass arrays through a HostLink."""
    wanted = os.environ.get(SWITCH, "1")
    if wanted not in ("0", "1"):
        raise UserError(f"{SWITCH} is '{wanted}'. Set it to 0 or 1.")
    return wanted == "1" and device == "cpu" and hasattr(os, "memfd_create")


def link_host(group: Group) -> HostLink | None:
    """Call it on every rank. None unless all are CPU ranks of one launcher, on Linux."""
    if not all(group.gather_json(can_share_memory(group.device) and group.on_one_host)):
        return None
    # The file has no name, so nothing is left behind, and the size of /dev/shm does not matter.
    file = os.memfd_create("pgl-dist") if group.rank == 0 else -1
    link, error = None, None
    path = group.gather_json(f"/proc/{os.getpid()}/fd/{file}")[0]
    try:
        link = HostLink(os.open(path, os.O_RDWR) if group.rank else file, group.rank, group.size)
    except OSError as refusal:
        error = str(refusal)
    if error := next(filter(None, group.gather_json(error)), None):
        log.warning("The ranks cannot share memory, so they use gloo, which is slower: %s", error)
        if link:
            link.close()
        return None
    if link:
        link.all_have_joined = True
    return link

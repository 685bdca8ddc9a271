"""Memory for the kernels' results, which one training step can hand on to the next."""

import math
import weakref
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import numpy as np

from pgl_dist.devices.process import is_own_process

_FEWEST_POOLED = 1 << 15  # floats; malloc reuses smaller blocks by itself
_pool: ContextVar["BufferPool | None"] = ContextVar("buffer_pool", default=None)


class BufferPool:
    """malloc gives a large freed block back to the system, and every step would then fault its
    pages in again. A pool keeps such blocks. The command line tunes malloc to that end instead."""

    def __init__(self) -> None:
        self._free: defaultdict[int, list[np.ndarray]] = defaultdict(list)

    @contextmanager
    def lending(self) -> Iterator[None]:
        """Inside, `empty_floats` in this thread takes from the pool."""
        token = _pool.set(None if is_own_process() else self)
        try:
            yield
        finally:
            _pool.reset(token)

    def clear(self) -> None:
        self._free.clear()

    def take(self, size: int) -> np.ndarray:
        """At least `size` floats. They return when the array and all its views are gone."""
        unit = 1 << (size.bit_length() - 2)  # few lengths, since every batch has its own size
        length = -(-size // unit) * unit
        free = self._free[length]
        block = free.pop() if free else np.empty(length, np.float32)
        lent = np.frombuffer(block.data, np.float32)  # its views refer to it, and not to `block`
        weakref.finalize(lent, free.append, block)
        return lent


def empty_floats(*shape: int) -> np.ndarray:
    """Starts on a cache line, so that a vector load seldom spans two."""
    size, pool = math.prod(shape), _pool.get()
    if pool and size >= _FEWEST_POOLED:
        room = pool.take(int(size) + 16)
    else:
        room = np.empty(size + 16, np.float32)
    start = -room.ctypes.data % 64 // 4
    return room[start : start + size].reshape(shape)

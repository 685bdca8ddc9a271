"""The one lock between processes. The system lets go of it when its holder dies."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


class Busy(Exception):
    """Another process holds the lock."""


@contextmanager
def locked(path: Path, seconds: float | None = None) -> Iterator[None]:
    """Waits for the lock, or raises Busy after `seconds`. A link at `path` raises an OSError."""
    from filelock import FileLock, Timeout  # slow to import, and a cached load takes no lock

    lock = FileLock(path, timeout=-1 if seconds is None else seconds, thread_local=False)
    try:
        lock.acquire()
    except Timeout:
        raise Busy(str(path)) from None
    try:
        yield
    finally:
        lock.release()

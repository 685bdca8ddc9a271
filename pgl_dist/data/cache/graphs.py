"""Loaded graphs, kept as stores so that the next load, and every other rank, only maps them.

An entry is the folder graphs/SLOT-STAMP. The slot names what was asked for, and the stamp the
state of the files that it was read from. A slot keeps only its newest stamp.
"""

import ctypes
import fcntl
import hashlib
import json
import logging
import platform
import shutil
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

import pyarrow as pa

from pgl_dist._version import __version__
from pgl_dist.data.cache.checksums import CHECKSUMS, has_checksums, is_sound, write_checksums
from pgl_dist.data.cache.eviction import budget_bytes, evict, mark_used
from pgl_dist.data.cache.folder import cache_folder
from pgl_dist.data.notes import note, taking_notes
from pgl_dist.errors import UserError
from pgl_dist.graph.graph import Graph, open_graph
from pgl_dist.graph.store import write_store
from pgl_dist.progress import phase
from pgl_dist.storage.atomic import write_json
from pgl_dist.storage.spool import SpillFailed, spilling_to

log = logging.getLogger(__name__)

# Raise it when a reader comes to give another graph for the same files.
READERS_REVISION = 11
# A small file can be rewritten within one tick of the file system's clock, so it is hashed.
_HASHED_BYTES = 1 << 20
_NOTES = "notes.json"


def cached_graph(request: Any, inputs: Iterable[Path], read: Callable[[], Graph]) -> Graph:
    """What `read` gives, from the cache if neither the `request` nor the `inputs` have changed.

    `request` is anything that JSON can hold. An input is a file, or a folder of files.
    """
    if not budget_bytes():
        return read()
    inputs = list(inputs)
    slot, stamp = _digest(request), _stamp(inputs)
    entry = cache_folder() / "graphs" / f"{slot}-{stamp}"
    if graph := _open(entry):
        return graph
    with ExitStack() as held:
        try:
            entry.parent.mkdir(parents=True, exist_ok=True)
            lock = entry.parent / f".{slot}.lock"
            fcntl.flock(held.enter_context(lock.open("w")), fcntl.LOCK_EX)
            # Whoever still waits on the file, or comes after it is gone, finds the entry.
            held.callback(lock.unlink, missing_ok=True)
        except OSError as error:
            _warn_uncached(error)
            return read()
        if graph := _open(entry):
            return graph
        try:
            with taking_notes() as notes, phase("Reading the graph"), spilling_to(entry.parent):
                graph = read()
        except SpillFailed as error:
            _warn_uncached(error.with_traceback(None))  # which frees the files written so far
            return read()
        if _stamp(inputs) != stamp:  # it changed while it was read
            return graph
        try:
            for stale in (*entry.parent.glob(f"{slot}-*"), *entry.parent.glob(f".{slot}-*")):
                shutil.rmtree(stale, ignore_errors=True)
            write_store(graph, graph.num_edges, entry, durable=False)  # it has checksums
            write_json(entry / _NOTES, notes)
            write_checksums(entry)
            graph = open_graph(entry)
            mark_used(entry)
            evict()
        except (OSError, UserError) as error:
            _warn_uncached(error)
    _release_memory()
    return graph


def _open(entry: Path) -> Graph | None:
    if not has_checksums(entry):  # missing, or still being written
        return None
    if not is_sound(entry):
        with suppress(OSError):  # so that it is read and reported only once
            (entry / CHECKSUMS).unlink()
        return None
    try:
        notes = json.loads((entry / _NOTES).read_text(encoding="utf-8"))
        graph = open_graph(entry)
    except (OSError, ValueError):  # another process has just evicted it
        return None
    mark_used(entry)
    for level, text in notes:
        note(text, level)
    return graph


def _digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:20]


def _stamp(inputs: list[Path]) -> str:
    states: list[Any] = [__version__, READERS_REVISION]
    for file in (file for path in inputs for file in _files(path)):
        with suppress(OSError):  # the reader says what is wrong with it
            status = file.stat()
            states.append([str(file.resolve()), status.st_size])
            if status.st_size <= _HASHED_BYTES:
                states.append(hashlib.sha256(file.read_bytes()).hexdigest())
            else:
                states.append([status.st_mtime_ns, status.st_ctime_ns, status.st_ino])
    return _digest(states)


def _files(path: Path, depth: int = 4) -> Iterator[Path]:
    with suppress(OSError):
        if path.is_file():
            yield path
        elif depth and path.is_dir():
            for inner in sorted(path.glob("[!.]*")):
                # The runs that a job writes beside its data are not part of that data.
                if not (inner / "run.json").exists():
                    yield from _files(inner, depth - 1)


def _warn_uncached(error: Exception) -> None:
    log.warning(
        "The graph could not be cached in %s (%s), so each process holds its own copy. "
        "Set PGL_DIST_DATA to a folder that can be written and has room.",
        *(cache_folder(), getattr(error, "strerror", None) or error),
    )


def _release_memory() -> None:
    """Both allocators would keep what the readers freed."""
    pa.default_memory_pool().release_unused()
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)

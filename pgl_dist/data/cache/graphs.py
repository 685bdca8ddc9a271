"""Loaded graphs, kept as stores so that the next load, and every other rank, only maps them.

An entry is the folder graphs/SLOT-STAMP. The slot names what was asked for, and the stamp the
state of the files that it was read from. A slot keeps only its newest stamp.
"""

import ctypes
import hashlib
import json
import logging
import platform
import shutil
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path

import pyarrow as pa

from pgl_dist._version import __version__
from pgl_dist.data.cache.eviction import budget_bytes, evict, mark_used
from pgl_dist.data.cache.folder import cache_folder, cached
from pgl_dist.data.notes import Note, note, taking_notes
from pgl_dist.graph.graph import Graph, open_graph
from pgl_dist.graph.store import write_store
from pgl_dist.progress import phase
from pgl_dist.storage.atomic import write_json
from pgl_dist.storage.spool import SpillFailed, spilling_to

log = logging.getLogger(__name__)

# Raise it when a reader comes to give another graph for the same files.
READERS_REVISION = 13
# A small file can be rewritten within one tick of the file system's clock, so it is hashed.
_HASHED_BYTES = 1 << 20
_NOTES = "notes.json"


def cached_graph(request: object, inputs: Iterable[Path], read: Callable[[], Graph]) -> Graph:
    """What `read` gives, from the cache if neither the `request` nor the `inputs` have changed.

    `request` is anything that JSON can hold. An input is a file, or a folder of files.
    """
    if not budget_bytes():
        return read()
    inputs = list(inputs)
    slot, stamp = _digest(request), _stamp(inputs)
    entry = cache_folder() / "graphs" / f"{slot}-{stamp}"
    fresh: list[Graph] = []  # the graph in memory, if this process has read it

    def fill(draft: Path) -> None:
        with taking_notes() as notes, phase("Reading the graph"), spilling_to(entry.parent):
            fresh.append(read())
        if _stamp(inputs) != stamp:
            raise _ChangedWhileRead
        for stale in entry.parent.glob(f"{slot}-*"):
            shutil.rmtree(stale, ignore_errors=True)
        write_store(fresh[0], fresh[0].num_edges, draft, durable=False)  # it has checksums
        write_json(draft / _NOTES, notes)

    def open_entry(folder: Path) -> tuple[Graph, list[Note]]:
        graph = open_graph(folder, trusted=bool(fresh))  # this process has just written it
        return graph, json.loads((folder / _NOTES).read_bytes())

    graph = None
    try:
        graph, notes = cached(entry, fill, open_entry)
    except _ChangedWhileRead:
        return fresh[0]
    except (OSError, SpillFailed) as error:
        _warn_uncached(error.with_traceback(None))
    if graph is None:  # only here has the error let go of the files that were written so far
        return fresh[0] if fresh else read()
    mark_used(entry)
    if fresh:
        fresh.clear()
        _release_memory()
        evict()
    else:
        for level, text in notes:
            note(text, level)
    return graph


class _ChangedWhileRead(Exception):
    """No stamp describes what was read, so it is not kept."""


def _digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:20]


def _stamp(inputs: list[Path]) -> str:
    states: list[object] = [__version__, READERS_REVISION]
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
        cache_folder(),
        getattr(error, "strerror", None) or error,
    )


def _release_memory() -> None:
    """Both allocators would keep what the readers freed."""
    pa.default_memory_pool().release_unused()
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)

"""Keeps what the cache can make again, loaded graphs and their partitions, within a budget."""

import os
import re
import shutil
import time
from contextlib import suppress
from pathlib import Path

from pgl_dist.data.cache.folder import cache_folder
from pgl_dist.errors import UserError

MAX_ENTRIES = 64  # of each kind
DEFAULT_GB = 32.0
_ABANDONED_SECONDS = 24 * 3600  # the draft of a process that was killed
# PGL_DIST_DATA may be a folder that has a user's own graphs/ in it. Only these names are removed.
_ENTRY_NAMES = {
    "graphs": "[0-9a-f]{20}-[0-9a-f]{20}",
    "partitions": "[0-9a-f]{32}",
    "exports": "[0-9a-f]{32}",
}


def budget_bytes() -> float:
    text = os.environ.get("PGL_DIST_CACHE_GB") or DEFAULT_GB
    with suppress(ValueError):
        if float(text) >= 0:
            return float(text) * 2**30
    raise UserError(f"PGL_DIST_CACHE_GB is '{text}'. Set it to a number, or to 0 for no cache.")


def mark_used(entry: Path) -> None:
    now = time.time_ns()  # finer than the file system's own clock
    with suppress(OSError):
        os.utime(entry, ns=(now, now))


def evict() -> None:
    """Removes the least recently used. A process that has one mapped keeps its pages.

    The newest of each kind always stays, since one job needs both.
    """
    budget, older = budget_bytes(), []
    with suppress(FileNotFoundError):  # another process is evicting too
        for kind, name in _ENTRY_NAMES.items():
            folder = cache_folder() / kind
            for draft in _named(folder, rf"\.{name}\..*\.partial"):
                if time.time() - draft.stat().st_mtime > _ABANDONED_SECONDS:
                    shutil.rmtree(draft, ignore_errors=True)
            entries = sorted(_named(folder, name), key=_last_use, reverse=True)
            budget -= sum(map(_size, entries[:1]))
            older += entries[1:MAX_ENTRIES]
            for entry in entries[MAX_ENTRIES:]:
                _remove(entry)
        for entry in sorted(older, key=_last_use, reverse=True):
            if (size := _size(entry)) > budget:
                _remove(entry)
            else:
                budget -= size


def _named(folder: Path, pattern: str) -> list[Path]:
    return [path for path in folder.glob("*") if re.fullmatch(pattern, path.name)]


def _last_use(entry: Path) -> int:
    return entry.stat().st_mtime_ns


def _size(entry: Path) -> int:
    return sum(file.stat().st_size for file in entry.rglob("*") if file.is_file())


def _remove(entry: Path) -> None:
    # Renamed to a draft first, so that a kill half way leaves nothing that looks like an entry.
    with suppress(OSError):
        shutil.rmtree(entry.rename(entry.with_name(f".{entry.name}.{os.getpid()}.partial")))

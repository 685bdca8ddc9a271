"""Where downloaded and derived data is kept."""

import fcntl
import os
from collections.abc import Callable
from pathlib import Path

from pgl_dist.data.cache.checksums import has_checksums, is_sound, write_checksums
from pgl_dist.errors import UserError
from pgl_dist.storage.atomic import remove, replacing


def cache_folder() -> Path:
    default = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache", "pgl-dist")
    return Path(os.environ.get("PGL_DIST_DATA") or default).expanduser()


def lock_of(entry: Path) -> Path:
    return entry.with_name(f".{entry.name}.lock")


def cached_folder(name: str, fill: Callable[[Path], None]) -> Path:
    """The cache's folder `name`. If it is missing or damaged, one process fills a new one.

    A folder without checksums was copied in or made by an earlier release, and is taken as it is.
    """
    folder = cache_folder() / name
    seen = _identity(folder)
    if seen and (not has_checksums(folder) or is_sound(folder)):
        return folder
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        lock = lock_of(folder).open("w")
    except OSError as error:
        raise UserError(
            f"The data cache {cache_folder()} cannot be written: {error.strerror}. "
            "Set PGL_DIST_DATA to a folder that can."
        ) from None
    with lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if _identity(folder) in (None, seen):  # or another process has made it meanwhile
            with replacing(folder) as draft:
                draft.mkdir()
                fill(draft)
                write_checksums(draft)
                remove(folder)
    return folder


def _identity(folder: Path) -> int | None:
    return folder.stat().st_ino if folder.is_dir() else None

"""Where downloaded and derived data is kept."""

import fcntl
import os
from collections.abc import Callable
from pathlib import Path

from pgl_dist.errors import UserError
from pgl_dist.storage.atomic import replacing


def cache_folder() -> Path:
    default = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache", "pgl-dist")
    return Path(os.environ.get("PGL_DIST_DATA") or default).expanduser()


def cached_folder(name: str, fill: Callable[[Path], None]) -> Path:
    """The cache's folder `name`. If it is missing, one process calls `fill` on an empty folder."""
    folder = cache_folder() / name
    if folder.is_dir():
        return folder
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        lock = folder.with_name(f".{folder.name}.lock").open("w")
    except OSError as error:
        raise UserError(
            f"The data cache {cache_folder()} cannot be written: {error.strerror}. "
            "Set PGL_DIST_DATA to a folder that can."
        ) from None
    with lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not folder.is_dir():
            with replacing(folder) as draft:
                draft.mkdir()
                fill(draft)
    return folder

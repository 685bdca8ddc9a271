"""Where downloaded and derived data is kept. An entry is a folder, made once and never changed."""

import json
import logging
import os
import shutil
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

from pgl_dist.devices.host import cache_home
from pgl_dist.errors import UserError
from pgl_dist.graph.store import is_store
from pgl_dist.storage.atomic import remove, replacing, write_json
from pgl_dist.storage.checksums import checksum_of, verify_all
from pgl_dist.storage.lock import locked

log = logging.getLogger(__name__)

CHECKSUMS = ".checksums.json"
_PRIVATE = 0o700
_OWN_NAMES = ("graphs", "partitions", "exports", "datasets", "pgl-", ".pgl-")

Opened = TypeVar("Opened")


def cache_folder() -> Path:
    return Path(os.environ.get("PGL_DIST_DATA") or cache_home() / "pgl-dist").expanduser()


def cached_folder(name: str, fill: Callable[[Path], None]) -> Path:
    """The cache's folder `name`, for a job that cannot do without it."""
    try:
        return cached(cache_folder() / name, fill, lambda entry: entry)
    except OSError as error:
        raise UserError(
            f"{name} could not be stored in {cache_folder()}: {error.strerror}. "
            "Set PGL_DIST_DATA to a folder that can be written and has room."
        ) from None


def cached(
    entry: Path, fill: Callable[[Path], None], open_entry: Callable[[Path], Opened]
) -> Opened:
    """Opens the entry. If it is missing or damaged, one process fills a new one first.

    A folder without checksums was copied in, and is taken as it is.
    """
    seen = _identity(entry)
    if seen:
        try:
            if (entry / CHECKSUMS).exists():
                verify_all(entry, dict(json.loads((entry / CHECKSUMS).read_bytes())))
            return open_entry(entry)
        except (UserError, OSError, ValueError, TypeError) as error:
            if entry.is_dir():  # or another process has just evicted it
                damaged = getattr(error, "path", entry)
                log.warning("The cached %s is damaged, so it is made again.", damaged)
    _make_private(entry.parent)
    lock = entry.with_name(f".{entry.name}.lock")
    with locked(lock):
        try:
            if _identity(entry) in (None, seen):  # or another process has made it meanwhile
                _make(entry, fill)
            return open_entry(entry)
        finally:
            lock.unlink(missing_ok=True)


def _make(entry: Path, fill: Callable[[Path], None]) -> None:
    for killed in entry.parent.glob(f".{entry.name}.*.partial"):
        shutil.rmtree(killed, ignore_errors=True)
    with replacing(entry) as draft:
        draft.mkdir()
        fill(draft)
        draft.chmod(_PRIVATE)
        files = [file for file in sorted(draft.rglob("*")) if file.is_file()]
        if is_store(draft):  # it checks its arrays when it is opened
            files = [file for file in files if file.suffix != ".npy"]
        checksums = {str(file.relative_to(draft)): checksum_of(file) for file in files}
        write_json(draft / CHECKSUMS, checksums)
        remove(entry)


def _make_private(folder: Path) -> None:
    """PGL_DIST_DATA itself is left as it is if it holds other things, as a home folder does."""
    folder.mkdir(parents=True, exist_ok=True)
    root = cache_folder()
    with suppress(PermissionError):  # it is another user's, and each entry is private anyway
        if folder != root:
            folder.chmod(_PRIVATE)
        if all(path.name.startswith(_OWN_NAMES) for path in root.iterdir()):
            root.chmod(_PRIVATE)


def _identity(folder: Path) -> int | None:
    return folder.stat().st_ino if folder.is_dir() else None

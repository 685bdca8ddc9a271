"""Knows an exported file of vectors by its bytes, since no such format says what they have seen."""

import hashlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from pgl_dist.data.cache.eviction import budget_bytes, evict, mark_used
from pgl_dist.data.cache.folder import cache_folder, cached
from pgl_dist.graph.arrays import SourceRun
from pgl_dist.storage.checksums import checksum_of

_EXPORTS = "exports"
_LEARNED_LABELS = "learned_labels"  # an empty file


def record_export(file: Path, fill: Callable[[Path], None], learned_labels: bool) -> None:
    """`fill` writes what the file's run has seen into a folder."""

    def fill_entry(draft: Path) -> None:
        fill(draft)
        if learned_labels:
            (draft / _LEARNED_LABELS).touch()

    if budget_bytes():
        with suppress(OSError):  # the export is of use without the cache
            cached(_entry(file), fill_entry, mark_used)
            evict()


def exported_from(file: object) -> SourceRun | None:
    """If `file` is the path of an export, or of a copy of one. The path is then the record's."""
    if not (isinstance(file, Path) and file.is_file()):
        return None
    if not any((cache_folder() / _EXPORTS).glob(f"{_size_code(file)}*")):
        return None  # so other files are not read twice
    entry = _entry(file)
    if not entry.is_dir():
        return None
    mark_used(entry)
    return SourceRun(str(entry), entry.name, (entry / _LEARNED_LABELS).exists())


def is_export_record(path: Path) -> bool:
    return path.parent == cache_folder() / _EXPORTS and path.is_dir()


def _entry(file: Path) -> Path:
    content = hashlib.sha256(str(checksum_of(file)).encode()).hexdigest()[:16]
    return cache_folder() / _EXPORTS / (_size_code(file) + content)


def _size_code(file: Path) -> str:
    return f"{file.stat().st_size:016x}"

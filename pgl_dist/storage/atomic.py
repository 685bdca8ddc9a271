"""Writes that others see whole or not at all."""

import json
import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from pgl_dist.errors import UserError

DRAFT_SUFFIX = ".pgl-dist.partial"  # so that a sweep of drafts takes no file of the user's


def draft_of(target: Path) -> Path:
    """An unused, hidden name beside `target`."""
    return target.with_name(f".{target.name[:50]}.{uuid.uuid4().hex[:8]}{DRAFT_SUFFIX}")


@contextmanager
def replacing(target: Path) -> Iterator[Path]:
    """Yields an unused path beside `target`, to be made a file or a folder, then renames it.

    A file replaces what was there. A folder never replaces one that has content.
    """
    if target.name in ("", ".."):
        raise UserError(f"'{target}' cannot be replaced. Name a new file or folder inside it.")
    target.parent.mkdir(parents=True, exist_ok=True)
    draft = draft_of(target)
    try:
        yield draft
        sync(draft)
        draft.replace(target)
    finally:
        remove(draft)


@contextmanager
def creating(target: Path) -> Iterator[Path]:
    """As `replacing`, for a path that the user named: what is there, or appears, is kept."""
    refuse_existing(target)
    with replacing(target) as draft:
        yield draft
        sync(draft)
        refuse_existing(target)  # last of all, since the work and the sync may take long


def refuse_existing(path: Path) -> None:
    if path.exists() or path.is_symlink():
        raise UserError(f"{path} exists. Remove it, or choose another path.")


def write_text(target: Path, text: str) -> None:
    with replacing(target) as draft:
        draft.write_text(text, encoding="utf-8")


def write_json(target: Path, value: Any) -> None:
    write_text(target, json.dumps(value, indent=2) + "\n")


def sync(path: Path) -> None:
    """Waits until a file, or a folder's list of names, is on the disk."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def remove(path: Path) -> None:
    """Removes a file or a folder, if it is there."""
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def link_or_copy(source: str | Path, target: str | Path) -> None:
    """Gives a file a second name. That is safe only for files that are never changed in place."""
    try:
        os.link(source, target)
    except OSError:  # another file system, or one without hard links
        shutil.copyfile(source, target)

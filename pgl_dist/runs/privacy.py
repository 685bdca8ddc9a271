"""A run holds a copy of its data, so it is no more readable than the files that it was given."""

import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from pgl_dist.config.run import RunKeys
from pgl_dist.distributed.group import Group
from pgl_dist.runs.contents import CONTENTS, CURVES

_GROUP_AND_OTHERS = (stat.S_IRWXG, stat.S_IRWXO)
_READ, _ENTER = 0o444, 0o111


@contextmanager
def private_files(config: RunKeys, home: Path, group: Group) -> Iterator[None]:
    """Files that are made inside are closed to those who may not read some input."""
    withheld = group.on_first(lambda: _withheld_rights(config, home))
    if not withheld:
        yield
        return
    group.on_first(lambda: _close_folder(home, withheld))
    before = os.umask(withheld)
    os.umask(before | withheld)
    try:
        yield
    finally:
        os.umask(before)


def _close_folder(home: Path, withheld: int) -> None:
    """A folder that has other files of the user's keeps its own mode."""
    if {path.name for path in home.glob("[!.]*")} <= {*CONTENTS, CURVES}:
        with suppress(PermissionError):  # another user's folder, or a disk without modes
            home.chmod(stat.S_IMODE(home.stat().st_mode) & ~withheld)


def _withheld_rights(config: RunKeys, home: Path) -> int:
    withheld = 0
    for path in _input_paths(config):
        with suppress(OSError, ValueError):  # a dataset's name
            withheld |= _rights_without(_READ, path)
            # A closed folder guards the input, and the run too only if it is above both.
            for folder in set(path.resolve().parents) - {home, *home.parents}:
                withheld |= _rights_without(_ENTER, folder)
    return withheld


def _rights_without(needed: int, path: Path) -> int:
    """All rights of the group, and of others, where they lack the needed one."""
    mode = path.stat().st_mode
    return sum(rights for rights in _GROUP_AND_OTHERS if not mode & needed & rights)


def _input_paths(config: RunKeys) -> Iterator[Path]:
    for name in config.flagged("file") - {"output"}:
        value = getattr(config, name)
        for text in value.values() if isinstance(value, dict) else [value]:
            if not isinstance(text, str):
                continue
            path = Path(text).expanduser()
            yield path
            with suppress(OSError, ValueError):
                yield from path.iterdir() if path.is_dir() else path.parent.glob(path.name)

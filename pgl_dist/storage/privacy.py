"""A copy of data is no more readable than the files that it came from."""

import stat
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

WITHHELD = "withheld_rights"  # in the spec of a graph that `load_graph` read from private files
_GROUP_AND_OTHERS = (stat.S_IRWXG, stat.S_IRWXO)
_READ, _ENTER = 0o444, 0o111


def withheld_rights(inputs: Iterable[Path], copy: Path) -> int:
    """As a umask. Each input is a file, a folder, a pattern, or a name that is none of these."""
    withheld = 0
    for path in _with_their_files(inputs):
        with suppress(OSError, ValueError):
            withheld |= _rights_without(_READ, path)
            # A closed folder guards the input, and the copy too only if it is above both.
            for folder in set(path.resolve().parents) - {copy, *copy.parents}:
                withheld |= _rights_without(_ENTER, folder)
    return withheld


def withhold(path: Path, rights: int) -> None:
    with suppress(PermissionError):  # another user's folder, or a disk without modes
        if rights:
            path.chmod(stat.S_IMODE(path.stat().st_mode) & ~rights)


def _rights_without(needed: int, path: Path) -> int:
    """All rights of the group, and of others, where they lack the needed one."""
    mode = path.stat().st_mode
    return sum(rights for rights in _GROUP_AND_OTHERS if not mode & needed & rights)


def _with_their_files(inputs: Iterable[Path]) -> Iterator[Path]:
    for path in inputs:
        yield path
        with suppress(OSError, ValueError):
            yield from path.iterdir() if path.is_dir() else path.parent.glob(path.name)

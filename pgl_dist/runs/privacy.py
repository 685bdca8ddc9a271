"""A run holds a copy of its data, so it is no more readable than the files that it was given."""

import stat
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from pgl_dist.config.run import RunKeys
from pgl_dist.runs.contents import CONTENTS, CURVES
from pgl_dist.runs.folder import RunFolder

_RIGHTS_BY_READER = {stat.S_IRGRP: stat.S_IRWXG, stat.S_IROTH: stat.S_IRWXO}


def keep_private(folder: RunFolder, config: RunKeys) -> None:
    """Takes away the rights of those who may not read some input."""
    withheld = 0
    for path in _input_paths(config):
        with suppress(OSError, ValueError):  # a dataset's name
            mode = path.stat().st_mode
            for read, rights in _RIGHTS_BY_READER.items():
                if not mode & read:
                    withheld |= rights
    if not withheld:
        return
    for run in {folder.path, folder.home}:
        names = {path.name for path in run.glob("[!.]*")}
        # A folder that has other files of the user's keeps its own mode.
        is_shared = bool(names - {*CONTENTS, CURVES})
        for path in [run / name for name in names & set(CONTENTS)] if is_shared else [run]:
            with suppress(PermissionError):  # another user's folder, or a disk without modes
                path.chmod(stat.S_IMODE(path.stat().st_mode) & ~withheld)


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

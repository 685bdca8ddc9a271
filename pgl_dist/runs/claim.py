"""Takes a folder for a job. A run that is there stays whole until its successor is."""

import itertools
import logging
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from pgl_dist.config.run import RunKeys
from pgl_dist.distributed.group import Group
from pgl_dist.errors import UserError
from pgl_dist.graph.graph import Graph
from pgl_dist.runs.contents import CONTENTS, CURVES, MARKER, RESULT, curves_in, refuse_foreign_files
from pgl_dist.runs.folder import RunFolder
from pgl_dist.storage.atomic import draft_of, remove, sync
from pgl_dist.storage.lock import Busy, locked
from pgl_dist.storage.privacy import WITHHELD, withheld_rights, withhold

log = logging.getLogger(__name__)

SUCCESSOR = ".successor"  # inside a run, where the job that overwrites it trains
LOCK = ".pgl-dist.lock"
_SECONDS_TO_LET_GO = 3.0  # for a job that was just killed


@contextmanager
def claim_folder(config: RunKeys, group: Group) -> Iterator[RunFolder]:
    """Rank 0 holds a lock inside. A job that ends without an error replaces the earlier run."""
    with ExitStack() as stack:
        path, home = map(Path, group.on_first(lambda: _claim(config, stack)))
        _require_shared(home, group)
        yield RunFolder(path, home)
        group.on_first(lambda: _promote_successor(home))


def _claim(config: RunKeys, stack: ExitStack) -> tuple[str, str]:
    """The folder to train in, and the run's own."""
    try:
        home = Path(config.output).expanduser() if config.output else _default_path(config)
        _refuse_occupied(home, config)
        home.mkdir(parents=True, exist_ok=True)
        if (home / LOCK).is_symlink():
            raise UserError(f"{home / LOCK} is a link, which a job never follows. Remove it.")
        stack.enter_context(locked(home / LOCK, _SECONDS_TO_LET_GO))
        stack.callback(_remove_if_unused, home)
        _promote_successor(home)  # if a kill has cut that short
        _refuse_occupied(home, config)  # a job may have ended since the first look
        path = _training_folder(home.resolve(), config)
    except Busy:
        raise UserError(f"Another job is using {home}. Wait for it, or change output=.") from None
    except OSError as error:
        raise UserError(
            f"The run folder {config.output or './runs'} cannot be written: {error.strerror}. "
            "Set output= to a folder that can."
        ) from None
    return str(path), str(home.resolve())


def _refuse_occupied(home: Path, config: RunKeys) -> None:
    if RunFolder(home).finished and config.resume and not (home / SUCCESSOR).exists():
        return  # such a job writes nothing
    refuse_foreign_files(home)
    if (home / SUCCESSOR).is_symlink():
        raise UserError(f"{home / SUCCESSOR} is a link, which a job never follows. Remove it.")
    if RunFolder(home).holds_run and not config.resume and not config.overwrite:
        raise UserError(
            f"{home} already holds a run, or a job is using it. Set output= to another "
            "folder, resume=true to continue it, or overwrite=true to replace it."
        )


def _training_folder(home: Path, config: RunKeys) -> Path:
    successor = home / SUCCESSOR
    if config.overwrite and RunFolder(home).holds_run:
        successor.mkdir(exist_ok=True)
        return successor
    if config.resume and RunFolder(successor).holds_run:
        log.info(
            "Continuing the job that overwrites %s. To give it up, remove %s.", home, successor
        )
        return successor
    return home


def _require_shared(home: Path, group: Group) -> None:
    if group.size == 1:
        return

    def leave_token() -> str:
        token = draft_of(home / "token")
        token.touch()
        return str(token)

    token = Path(group.on_first(leave_token))
    sees = group.gather_json(token.exists())
    group.on_first(token.unlink)
    if not all(sees):
        group.all_are_leaving = True
        raise UserError(
            f"Rank {sees.index(False)} does not see rank 0's run folder {home}. Each rank writes "
            "its own shard, so set output= to a path that all hosts share."
        )


def _promote_successor(home: Path) -> None:
    """Puts a finished successor in the earlier run's place. After a kill, it goes on from there."""
    successor = home / SUCCESSOR
    if not (successor / RESULT).exists():
        return
    if (successor / MARKER).exists():  # the first file to move
        refuse_foreign_files(home)
        earlier = RunFolder(home)
        earlier.clear()
        earlier.remove_drafts()
    for curve in curves_in(successor):
        (home / CURVES).mkdir(exist_ok=True)
        curve.replace(home / CURVES / curve.name)
    for name in CONTENTS:
        if (successor / name).exists():
            (successor / name).replace(home / name)
    sync(home)
    remove(successor)


def _default_path(config: RunKeys) -> Path:
    """The first unused runs/MODEL-DATASET[-N], or the last used one to resume."""
    if config.resume and (last := last_default_path(config.model, config.dataset)):
        return last
    Path("runs").mkdir(exist_ok=True)
    for path in _default_paths(config.model, config.dataset):
        with suppress(FileExistsError):
            path.mkdir()
            break
    return path


def last_default_path(model: str, dataset: str | os.PathLike[str] | None) -> Path | None:
    used = list(itertools.takewhile(os.path.exists, _default_paths(model, dataset)))
    return used[-1] if used else None


def unused_default_path(model: str, dataset: str) -> Path:
    return next(path for path in _default_paths(model, dataset) if not path.exists())


def _default_paths(model: str, dataset: str | os.PathLike[str] | None) -> Iterator[Path]:
    name = Path(dataset or "graph").name
    stem = f"{model}-{re.split(r'[.:*?]', name)[0].lower() or 'graph'}"
    for number in itertools.count(1):
        yield Path("runs", stem if number == 1 else f"{stem}-{number}")


def _remove_if_unused(home: Path) -> None:
    """A job that was refused leaves nothing behind."""
    with suppress(OSError):
        (home / SUCCESSOR).rmdir()
    if not (home / MARKER).exists():
        with suppress(OSError):
            (home / LOCK).unlink()
            home.rmdir()


@contextmanager
def private_files(config: RunKeys, dataset: object, home: Path, group: Group) -> Iterator[None]:
    """Files that are made inside are closed to those who may not read some input.

    A run holds a copy of its data, so it may be no more readable than the files that it was given.
    `dataset` is what Python gave, which may be a Graph, or have files as its parts.
    """
    parts = dataset.values() if isinstance(dataset, Mapping) else ()
    paths = [Path(part).expanduser() for part in parts if isinstance(part, str | os.PathLike)]
    withheld = group.on_first(lambda: withheld_rights([*config.input_paths(), *paths], home))
    if isinstance(dataset, Graph):
        withheld |= dataset.spec.get(WITHHELD, 0)
    # A folder that has other files of the user's keeps its own mode.
    if group.rank == 0 and {path.name for path in home.glob("[!.]*")} <= {*CONTENTS, CURVES}:
        withhold(home, withheld)
    with withholding(withheld):
        yield


@contextmanager
def withholding(rights: int) -> Iterator[None]:
    """Files that are made inside lack those rights."""
    if not rights:
        yield
        return
    before = os.umask(rights)
    os.umask(before | rights)
    try:
        yield
    finally:
        os.umask(before)

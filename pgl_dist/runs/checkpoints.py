"""Checkpoints: all ranks write, rank 0 commits by a rename, and then the old ones go."""

import json
import logging
import zlib
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from pgl_dist.distributed.group import Group
from pgl_dist.errors import UserError
from pgl_dist.progress import phase
from pgl_dist.storage.atomic import link_or_copy, remove, sync, write_json
from pgl_dist.storage.chunks import RowArray
from pgl_dist.storage.crc import file_checksum
from pgl_dist.storage.tensor_file import TensorFile, write_tensors
from pgl_dist.storage.versions import CHECKPOINT_FORMAT, NewerFormat, read_versioned

log = logging.getLogger(__name__)

MANIFEST = "manifest.json"
MOST_AT_ONCE = 3  # the one that is being written, the newest, and one to fall back on


@dataclass(frozen=True)
class Checkpoint:
    path: Path
    checksums: dict[str, int]  # by tensor
    progress: dict[str, Any]

    def tensor(self, name: str) -> TensorFile:
        return TensorFile(self.path / name)

    def link(self, names: Mapping[str, str], folder: Path) -> None:
        """Gives the tensors in `names.values()` the names in its keys, inside `folder`."""
        for name, tensor in names.items():
            link_or_copy(self.path / tensor, folder / name)


def _checksum(manifest: dict[str, Any]) -> int:
    return zlib.crc32(json.dumps(manifest, sort_keys=True).encode())


def read_manifest(path: Path) -> dict[str, Any]:
    manifest = read_versioned(path / MANIFEST, CHECKPOINT_FORMAT)
    if manifest.pop("checksum", None) != _checksum(manifest):
        raise UserError(f"{path / MANIFEST} does not match its checksum.")
    return manifest


def write_manifest(path: Path, checksums: Mapping[str, int], progress: Mapping[str, Any]) -> None:
    manifest = {"format": CHECKPOINT_FORMAT, "tensors": checksums, "progress": progress}
    write_json(path / MANIFEST, {**manifest, "checksum": _checksum(manifest)})


def _verified(path: Path, checksum: int) -> Path:
    if file_checksum(path) != checksum:
        raise UserError(f"{path} does not match its checksum.")
    return path


def constant_tensors(folder: Path, suffix: str) -> dict[str, np.ndarray]:
    """The tensors whose names end so, which must be the same in all of a run's checkpoints."""
    for path in folder.glob("step-*"):
        with suppress(UserError, OSError):  # `newest` reports the damage
            return {
                name: TensorFile(_verified(path / name, checksum)).read()
                for name, checksum in read_manifest(path)["tensors"].items()
                if name.endswith(suffix)
            }
    return {}


class Checkpoints:
    def __init__(
        self, folder: Path, group: Group, threads: int = 1, most_at_once: int = MOST_AT_ONCE
    ) -> None:
        """Whatever `most_at_once` is, the newest checkpoint stays until the next is whole."""
        self._folder, self._group, self._threads = folder, group, threads
        self._kept = max(1, most_at_once - 1)

    def save(
        self, step: int, tensors: Mapping[str, RowArray], progress: dict[str, Any]
    ) -> Checkpoint:
        """`tensors` is this rank's share. No two ranks may give the same name."""
        draft, path = self._folder / "partial", self._folder / f"step-{step:012d}"
        earlier = path.with_suffix(".earlier")

        def prepare() -> None:
            remove(draft)
            self.keep_newest(self._kept)  # a resumed job may have less room than the last
            draft.mkdir(parents=True)

        def commit() -> None:
            write_manifest(draft, checksums, progress)
            sync(draft)
            if path.exists():  # from before this step's evaluation, and sound until it is replaced
                self._discard(earlier)
                path.rename(earlier)
            draft.rename(path)
            self._discard(earlier)
            sync(self._folder)
            self.keep_newest(self._kept)

        self._group.on_first(prepare)
        with phase("Writing the checkpoint", len(tensors)) as saving:
            own = dict(saving.counting(write_tensors(draft, tensors, self._threads)))
            for name in own:  # once all are written, since the disk then takes them together
                sync(draft / name)
        checksums = {
            name: crc for part in self._group.gather_json(own) for name, crc in part.items()
        }
        self._group.on_first(commit)
        return Checkpoint(path, checksums, progress)

    def newest(self) -> Checkpoint | None:
        """The newest sound checkpoint. Damaged ones that are newer are removed."""
        damaged: dict[Path, str] = {}
        for path in map(Path, self._group.on_first(lambda: list(map(str, self._paths())))):
            try:
                checkpoint, problem = self._verify(path), None
            except NewerFormat:
                raise
            except (UserError, OSError) as error:
                problem = str(error)
            problems = [found for found in self._group.gather_json(problem) if found]
            if problems:
                damaged[path] = problems[0]
                continue
            for bad, reason in damaged.items():
                log.warning("%s is damaged: %s Resuming from %s.", bad, reason, path.name)
                if self._group.rank == 0:
                    self._discard(bad)
            return checkpoint
        if damaged:
            raise UserError(
                f"No checkpoint in {self._folder} is sound: {' '.join(damaged.values())} "
                "Restore one from a copy, or start again with overwrite=true."
            )
        return None

    def keep_newest(self, count: int) -> None:
        for path in self._paths()[count:]:
            self._discard(path)

    def _paths(self) -> list[Path]:
        return sorted(self._folder.glob("step-*"), reverse=True)

    def _discard(self, path: Path) -> None:
        # Renamed first, so that a kill half way leaves nothing that looks like a checkpoint.
        remove(self._folder / "discarded")
        if path.exists():
            remove(path.rename(self._folder / "discarded"))

    def _verify(self, path: Path) -> Checkpoint:
        manifest = read_manifest(path)
        for name in sorted(manifest["tensors"])[self._group.rank :: self._group.size]:
            _verified(path / name, manifest["tensors"][name])
        return Checkpoint(path, manifest["tensors"], manifest["progress"])

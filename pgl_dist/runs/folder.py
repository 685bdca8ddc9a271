"""Writes a run folder. Rank 0 owns it, and holds a lock on it while the job runs."""

import fcntl
import glob
import itertools
import json
import os
import re
import shutil
import time
import uuid
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO, Any

import numpy as np

from pgl_dist._version import __version__
from pgl_dist.config.run import RunKeys
from pgl_dist.config.yaml_text import format_yaml, read_mapping
from pgl_dist.distributed.group import Group
from pgl_dist.errors import UserError
from pgl_dist.graph.graph import Graph
from pgl_dist.graph.ids import NodeIds
from pgl_dist.graph.node_data import Labels
from pgl_dist.progress import phase
from pgl_dist.runs.checkpoints import Checkpoint
from pgl_dist.storage.atomic import link_or_copy, remove, replacing, write_json, write_text
from pgl_dist.storage.npy_writer import write_npy
from pgl_dist.storage.versions import RUN_FORMAT, read_versioned

DATA = "data"  # the graph as it was loaded, as a graph store or a partition folder
SEEN = "seen"  # what the runs that this one builds on have learned from
# All that a run may hold, in the order of removal: result.json marks a finished run, and run.json
# marks a run at all.
CONTENTS = (
    *("result.json", "checkpoint", "model", "embeddings.npy", "nodes.txt", "labels.npz"),
    *("schema.json", "input_vectors.npy"),
    *(
        "scores.json",
        "report.html",
        "profile",
        "links",
        DATA,
        SEEN,
        "metrics.jsonl",
        "config.yaml",
        "run.json",
    ),
)
# Users keep event files of their own in such a folder, so ours end with the suffix.
CURVES, CURVES_SUFFIX = "tensorboard", ".pgl-dist"
_LOCK, _LOCK_TRIES = ".lock", 30


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.holds_run = (path / "run.json").exists()
        self.finished = self.holds_run and (path / "result.json").exists()

    def marker(self) -> dict[str, Any]:
        return read_versioned(self.path / "run.json", RUN_FORMAT)

    def stored_keys(self) -> dict[str, Any]:
        return read_mapping(self.path / "config.yaml")

    def begin(self, config: RunKeys, fingerprints: Mapping[str, str], *, keep: bool) -> None:
        """Clears the folder for a new run, unless the one in it is to be kept."""
        if not keep:
            for name in CONTENTS[:-2]:
                remove(self.path / name)
            self.remove_curves()
        for draft in self.path.glob(".*.partial"):
            remove(draft)
        values = {**config.model_dump(), "output": str(self.path), "overwrite": False}
        for name in config.flagged("file"):
            values[name] = _absolute(values[name])
        if isinstance(config.features, dict):
            values["features"] = {name: _absolute(file) for name, file in config.features.items()}
        if config.relations and not config.dataset:  # or they are looked for in the dataset
            values["relations"] = {name: _absolute(file) for name, file in config.relations.items()}
        write_text(self.path / "config.yaml", format_yaml(values))
        marker = self.marker() if keep else {}
        marker |= {"format": RUN_FORMAT, "pgl_dist": __version__, "fingerprints": fingerprints}
        write_json(self.path / "run.json", marker)

    def keep_data(self, data: Graph | Path) -> None:
        """`data` is the whole graph, or the partition folder that holds it."""
        if (self.path / DATA).exists():
            return
        if isinstance(data, Graph):
            data.save(self.path / DATA)
            return
        with replacing(self.path / DATA) as draft:
            shutil.copytree(data, draft, copy_function=link_or_copy)

    def log_metrics(self, record: dict[str, Any]) -> None:
        with (self.path / "metrics.jsonl").open("a", encoding="utf-8") as file:
            file.write(json.dumps(record) + "\n")

    def records(self) -> Iterator[dict[str, Any]]:
        return map(json.loads, (self.path / "metrics.jsonl").read_bytes().splitlines())

    def remove_curves(self) -> None:
        for path in self.path.glob(f"{CURVES}/*{CURVES_SUFFIX}"):
            path.unlink()

    def metrics_size(self) -> int:
        return (self.path / "metrics.jsonl").stat().st_size

    def cut_metrics(self, size: int) -> None:
        """Drops the records that follow a checkpoint, since their steps will be taken again."""
        (self.path / "metrics.jsonl").touch()
        os.truncate(self.path / "metrics.jsonl", min(size, self.metrics_size()))

    def write_model(self, last: Checkpoint, persistables: Mapping[str, str]) -> None:
        remove(self.path / "model")
        with replacing(self.path / "model") as draft:
            draft.mkdir()
            last.link(persistables, draft)

    def write_result(self, result: dict[str, Any]) -> None:
        """Marks the run as finished."""
        write_json(self.path / "result.json", result)

    def write_nodes(self, ids: NodeIds, labels: Labels | None) -> None:
        with replacing(self.path / "nodes.txt") as draft, draft.open("wb") as file:
            file.writelines(ids.lines())
        if labels is not None:
            with replacing(self.path / "labels.npz") as draft, draft.open("wb") as file:
                np.savez(file, values=labels.values, classes=np.array(labels.classes))

    def write_embeddings(self, shape: tuple[int, int], pieces: Iterable[np.ndarray]) -> None:
        """`pieces` are runs of whole rows, in order."""
        with (
            phase("Saving the vectors", shape[0]) as saving,
            replacing(self.path / "embeddings.npy") as draft,
            draft.open("wb") as file,
        ):
            write_npy(file, np.float32, shape, map(_finite, saving.counting(pieces, len)))


def _finite(vectors: np.ndarray) -> np.ndarray:
    if not np.isfinite(vectors).all():
        raise UserError("Some vectors are not finite. Lower learning_rate.")
    return vectors


def _absolute(value: Any) -> Any:
    """A value that names a file, made to mean the same from any folder."""
    if isinstance(value, str) and value:
        path = Path(value).expanduser()
        if os.path.isfile(path):  # noqa: PTH113
            return str(path.parent.resolve() / path.name)  # a link's own name gives the format
        if os.path.exists(path) or next(glob.iglob(str(path)), None):  # noqa: PTH110, PTH207
            return str(path.resolve())
    return value


@contextmanager
def claim_folder(config: RunKeys, group: Group) -> Iterator[RunFolder]:
    """Takes the folder for this job. What is in it stays untouched until `begin`."""
    with ExitStack() as stack:
        path, token = group.on_first(lambda: _lock(config, stack))
        folder = RunFolder(Path(path))
        lock = folder.path / _LOCK
        if not lock.exists() or lock.read_text() != token:
            raise UserError(
                f"Rank {group.rank} does not see rank 0's run folder {path}. Each rank writes its "
                "own shard, so set output= to a path that all hosts share."
            )
        yield folder


def _lock(config: RunKeys, stack: ExitStack) -> tuple[str, str]:
    try:
        path = Path(config.output).expanduser() if config.output else _default_path(config)
        _refuse_occupied(path, config)
        path.mkdir(parents=True, exist_ok=True)
        lock = stack.enter_context((path / _LOCK).open("a"))
        _take(lock)
        _refuse_occupied(path, config)  # a job may have ended since the first look
        stack.callback(_remove_if_unused, path)
        lock.truncate(0)
        lock.write(token := uuid.uuid4().hex)
        lock.flush()
    except BlockingIOError:
        raise UserError(f"Another job is using {path}. Wait for it, or change output=.") from None
    except OSError as error:
        raise UserError(
            f"The run folder {config.output or './runs'} cannot be written: {error.strerror}. "
            "Set output= to a folder that can."
        ) from None
    return str(path.resolve()), token


def _take(lock: IO[str]) -> None:
    """A job that was just killed may need a moment to let go."""
    for _ in range(_LOCK_TRIES):
        with suppress(BlockingIOError):
            return fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        time.sleep(0.1)
    raise BlockingIOError


def _refuse_occupied(path: Path, config: RunKeys) -> None:
    if (path / "run.json").exists():
        if not config.resume and not config.overwrite:
            raise UserError(
                f"{path} already holds a run, or a job is using it. Set output= to another "
                "folder, resume=true to continue it, or overwrite=true to replace it."
            )
        return
    taken = [name for name in CONTENTS if (path / name).exists()]
    # A job that was killed as it began leaves its token and its config, and nothing else.
    if taken and not (taken == ["config.yaml"] and _has_token(path / _LOCK)):
        raise UserError(
            f"{path} is not a run folder, and a run would replace its {', '.join(taken)}. "
            "Set output= to a new folder."
        )


def _has_token(lock: Path) -> bool:
    return lock.is_file() and bool(re.fullmatch(rb"[0-9a-f]{32}", lock.read_bytes()))


def _default_path(config: RunKeys) -> Path:
    """The first unused runs/MODEL-DATASET[-N], or the last used one to resume or overwrite."""
    dataset = Path(config.dataset or "graph").name
    stem = f"{config.model}-{re.split(r'[.:*?]', dataset)[0].lower() or 'graph'}"
    Path("runs").mkdir(exist_ok=True)
    last = None
    for number in itertools.count(1):
        path = Path("runs", stem if number == 1 else f"{stem}-{number}")
        if last and not path.exists() and (config.resume or config.overwrite):
            return last
        with suppress(FileExistsError):
            path.mkdir()
            break
        last = path
    return path


def _remove_if_unused(path: Path) -> None:
    """A job that was refused leaves nothing behind."""
    if not (path / "run.json").exists():
        with suppress(OSError):
            (path / _LOCK).unlink()
            path.rmdir()

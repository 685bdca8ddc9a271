"""Writes a run folder. Only rank 0 calls the methods that write, unless they take a group."""

import glob
import json
import os
import zlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from pgl_dist._version import __version__
from pgl_dist.config.run import RunKeys
from pgl_dist.config.yaml_text import format_yaml
from pgl_dist.distributed.group import Group
from pgl_dist.graph.ids import NodeIds
from pgl_dist.graph.node_data import Labels
from pgl_dist.graph.store import is_store
from pgl_dist.runs.checkpoints import Checkpoint
from pgl_dist.runs.contents import (
    AT_END,
    AT_START,
    CONFIG,
    CONTENTS,
    DATA,
    IN_TRAINING,
    MARKER,
    RESULT,
    SEEN,
    curves_in,
    files_in,
    is_own,
    refuse_foreign_files,
)
from pgl_dist.runs.joint_files import Share, write_ids, write_shares
from pgl_dist.storage.atomic import (
    DRAFT_SUFFIX,
    draft_of,
    remove,
    replacing,
    write_json,
    write_text,
)
from pgl_dist.storage.checksums import Checksum, checksum_of, verify_all
from pgl_dist.storage.versions import RUN_FORMAT, read_run_marker, write_sealed

# Their content may change, or they have checksums of their own.
_UNCHECKED = (MARKER, CONFIG, "profile", "checkpoint", DATA, SEEN)


class RunFolder:
    """`home` is where the run will be, if it is trained elsewhere to replace another."""

    def __init__(self, path: Path, home: Path | None = None) -> None:
        self.path = path
        self.home = home or path
        self.holds_run = (path / MARKER).exists() and (path / CONFIG).exists()
        self.finished = self.holds_run and (path / RESULT).exists()
        self._known: dict[str, Checksum] = {}  # by file, as taken while it was written

    def marker(self) -> dict[str, Any]:
        return read_run_marker(self.path)

    def stored_keys(self) -> dict[str, Any]:
        return dict(self.marker()["keys"])

    def begin(self, config: RunKeys, fingerprints: Mapping[str, str], *, keep: bool) -> None:
        """Clears the folder for a new run, unless the one in it is to be kept."""
        if not keep:
            self.clear()
        self.remove_drafts()
        values = {**config.model_dump(), "output": str(self.home), "overwrite": False}
        for name in config.flagged("file") - {"relations"}:
            values[name] = _absolute(values[name])
        if not config.dataset:  # or they are looked for in the dataset
            values["relations"] = _absolute(config.relations)
        marker = self.marker() if keep else {"files": {}, "writing": []}
        marker |= {"format": RUN_FORMAT, "pgl_dist": __version__, "fingerprints": fingerprints}
        marker |= {"keys": values, "writing": sorted({*marker["writing"], *AT_START, *IN_TRAINING})}
        write_sealed(self.path / MARKER, marker)
        write_text(self.path / CONFIG, format_yaml(values))

    def record_start(self) -> None:
        """Records what has been stored so far, and gives up the names that it did not need."""
        marker = self.marker()
        marker["files"] |= self._checksums(AT_START, {})
        marker["writing"] = [name for name in marker["writing"] if name not in AT_START]
        write_sealed(self.path / MARKER, marker)

    def verify_start(self) -> None:
        files = self.marker()["files"]
        verify_all(self.path, {n: files[n] for n in files if n.partition("/")[0] in AT_START})

    def begin_results(self) -> None:
        """Takes the names of the results, unless a file of the user's has appeared there."""
        refuse_foreign_files(self.path, (*AT_END, RESULT))
        marker = self.marker()
        marker["writing"] = sorted({*marker["writing"], *AT_END})
        write_sealed(self.path / MARKER, marker)

    def clear(self) -> None:
        """Leaves only the marker, so that a kill half way leaves a folder that is still ours."""
        for name in reversed(CONTENTS[1:]):
            remove(self.path / name)
        self.remove_curves()

    def remove_drafts(self) -> None:
        """Those that a killed job has left."""
        for draft in self.path.glob(f".*{DRAFT_SUFFIX}"):
            remove(draft)

    @contextmanager
    def scratch(self) -> Iterator[Path]:
        """An empty folder that every host sees. After a kill, the next start removes it."""
        path = draft_of(self.path / "scratch")
        path.mkdir()
        try:
            yield path
        finally:
            remove(path)

    def log_metrics(self, record: dict[str, Any]) -> None:
        with (self.path / "metrics.jsonl").open("a", encoding="utf-8") as file:
            file.write(json.dumps(record) + "\n")

    def records(self) -> Iterator[dict[str, Any]]:
        return map(json.loads, (self.path / "metrics.jsonl").read_bytes().splitlines())

    def remove_curves(self) -> None:
        for path in curves_in(self.path):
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

    def write_result(self, result: dict[str, Any], tensors: Mapping[str, int]) -> None:
        """Records the run's files with their checksums, and marks the run as finished.

        `tensors` has the CRC-32 of each file of model/, as its checkpoint recorded it.
        """
        text = json.dumps(result, indent=2) + "\n"
        files = self._checksums((*AT_START, *IN_TRAINING, *AT_END), tensors)
        files[RESULT] = zlib.crc32(text.encode())
        write_sealed(self.path / MARKER, {**self.marker(), "files": files, "writing": []})
        write_text(self.path / RESULT, text)

    def add_to_finished(self, name: str, content: Any, warnings: Iterable[str]) -> None:
        """One more JSON file, and more warnings, for a run that nobody else can see yet."""
        write_json(self.path / name, content)
        result = json.loads((self.path / RESULT).read_bytes())
        result["warnings"] = list(dict.fromkeys([*result["warnings"], *warnings]))
        write_json(self.path / RESULT, result)
        marker = self.marker()
        marker["files"] |= {one: checksum_of(self.path / one) for one in (name, RESULT)}
        write_sealed(self.path / MARKER, marker)

    def _checksums(
        self, names: Iterable[str], tensors: Mapping[str, int]
    ) -> dict[str, Checksum | int | None]:
        marker = self.marker()
        own = (name for name in files_in(self.path, names) if is_own(self.path, marker, name))
        return {name: self._checksum(name, tensors) for name in own}

    def _checksum(self, name: str, tensors: Mapping[str, int]) -> Checksum | int | None:
        top, _, inner = name.partition("/")
        if top == "model":
            return tensors[inner]
        if top in _UNCHECKED or is_store((self.path / name).parent):
            return None
        return self._known.get(name) or checksum_of(self.path / name)

    def write_nodes(self, ids: NodeIds, labels: Labels | None) -> None:
        self.write_ids(ids, Group("cpu"))
        self.write_labels(labels)

    def write_ids(self, ids: NodeIds, group: Group) -> None:
        """Call it on every rank."""
        name = "nodes.txt"
        self._known[name] = write_ids(self.path / name, ids, group)

    def write_labels(self, labels: Labels | None) -> None:
        if labels is not None:
            with replacing(self.path / "labels.npz") as draft, draft.open("wb") as file:
                np.savez(file, values=labels.values, classes=np.array(labels.classes))

    def write_embeddings(self, shape: tuple[int, int], pieces: Iterable[np.ndarray]) -> None:
        """`pieces` are runs of whole rows, in order."""
        self.write_shares(shape, _numbered(pieces), Group("cpu"))

    def write_shares(self, shape: tuple[int, int], shares: Iterable[Share], group: Group) -> None:
        """The embeddings, of which each rank has some rows. Call it on every rank."""
        name = "embeddings.npy"
        self._known[name] = write_shares(self.path / name, shape, shares, group)


def _numbered(pieces: Iterable[np.ndarray]) -> Iterator[Share]:
    first_row = 0
    for piece in pieces:
        yield first_row, piece
        first_row += len(piece)


def _absolute(value: Any) -> Any:
    """A value that names a file, made to mean the same from any folder."""
    if isinstance(value, dict):
        return {name: _absolute(file) for name, file in value.items()}
    if isinstance(value, str) and value:
        path = Path(value).expanduser()
        if os.path.isfile(path):  # noqa: PTH113
            return str(path.parent.resolve() / path.name)  # a link's own name gives the format
        if os.path.exists(path) or next(glob.iglob(str(path)), None):  # noqa: PTH110, PTH207
            return str(path.resolve())
    return value

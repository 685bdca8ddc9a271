"""The ids and vectors of a finished run, which another graph may take as its features."""

import hashlib
import json
import os
from pathlib import Path

import numpy as np

from pgl_dist.errors import UserError
from pgl_dist.graph.arrays import SourceRun
from pgl_dist.graph.ids import NodeIds
from pgl_dist.storage.checksums import Checksum, Damaged, verify_all
from pgl_dist.storage.vector_file import VectorFile
from pgl_dist.storage.versions import RUN_MARKER, read_run_marker

FRAME_SOURCE = "pgl_dist_run"  # among a DataFrame's `attrs`, which pandas hands on to its copies
FRAME_KIND = "kind"  # its column of node types, if its ids are without them


def finished_run(path: str | os.PathLike[str]) -> Path:
    """The full path of a run folder, once it is known to hold a finished run that we can read."""
    folder = Path(path).expanduser()
    if not (folder / RUN_MARKER).is_file():
        raise UserError(f"{folder} is not a run folder. Give the folder that `train` printed.")
    read_run_marker(folder)
    if not (folder / "result.json").is_file():
        raise UserError(f"The run in {folder} has not finished. Continue it with resume=true.")
    return folder.resolve()


def run_file(run: Path, name: str) -> Path:
    """A file or a folder of a finished run. Every byte that has a checksum is checked."""
    if not (run / name).exists():
        raise UserError(f"The run {run} has lost its {name}. Restore it from a copy.")
    verify_all(run, recorded_files(run, name))
    return run / name


def recorded_files(run: Path, name: str) -> dict[str, Checksum | int | None]:
    """The checksums that the run has of a file, or of the files in a folder."""
    files = read_run_marker(run).get("files", {})
    return {file: files[file] for file in files if f"{file}/".startswith(f"{name}/")}


def run_has(run: Path, name: str) -> bool:
    """Whether the run wrote that file or folder, though it may have lost it since."""
    if "files" in read_run_marker(run):
        return bool(recorded_files(run, name))
    return (run / name).exists()


def run_ids(run: Path, vectors: VectorFile) -> NodeIds:
    ids = NodeIds.read(run_file(run, "nodes.txt"))
    if len(ids) != vectors.rows:
        raise UserError(
            f"The run {run} has {len(ids):,} ids in nodes.txt but {vectors.rows:,} rows in "
            "embeddings.npy. Restore them from a copy."
        )
    return ids


def read_run_vectors(path: Path) -> tuple[NodeIds, np.ndarray]:
    run = finished_run(path)
    vectors = VectorFile(run_file(run, "embeddings.npy"))
    return run_ids(run, vectors), vectors.mapped


def source_run(path: Path) -> SourceRun:
    """result.json holds timings, so no two runs have the same."""
    run = finished_run(path)
    result = run_file(run, "result.json").read_bytes()
    try:
        stated = json.loads(result).get("learned_labels")
    except (ValueError, AttributeError):
        raise Damaged(run / "result.json", "it is not a JSON object") from None
    # A run that does not say may have learned whatever labels it had.
    learned = (run / "labels.npz").exists() if stated is None else bool(stated)
    return SourceRun(str(run), hashlib.sha256(result).hexdigest()[:32], learned)


def run_behind(vectors: object) -> SourceRun | None:
    """The run whose `to_pandas()` or `embeddings` this is, or is a view of."""
    stated = getattr(vectors, "attrs", {}).get(FRAME_SOURCE)
    if stated:
        return SourceRun(*stated)
    while isinstance(vectors, np.ndarray) and not isinstance(vectors, np.memmap):
        vectors = vectors.base
    if isinstance(vectors, np.memmap) and vectors.filename:
        file = Path(vectors.filename)
        if file.name == "embeddings.npy" and file.with_name("run.json").is_file():
            return source_run(file.parent)
    return None

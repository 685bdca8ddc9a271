"""Which files in a folder are a run's own. No other file is ever removed or replaced."""

import json
from collections.abc import Iterator
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from pgl_dist.errors import UserError
from pgl_dist.storage.versions import RUN_FORMAT, read_versioned

MARKER, RESULT, REPORT = "run.json", "result.json", "report.html"
DATA = "input-graph"  # as it was loaded: a graph store or a partition folder
SEEN = "seen-by-inputs"  # what the runs that this one builds on have learned from
# All that a run may hold. The first marks a run, and the last a finished one.
CONTENTS = (
    MARKER,
    "config.yaml",
    DATA,
    SEEN,
    "split.json",
    "schema.json",
    "input_vectors.npy",
    "metrics.jsonl",
    "profile",
    "checkpoint",
    "model",
    "embeddings.npy",
    "nodes.txt",
    "labels.npz",
    "links",
    "scores.json",
    REPORT,
    RESULT,
)
# Users keep event files of their own in such a folder, so ours end with the suffix.
CURVES, CURVES_SUFFIX = "tensorboard", ".pgl-dist"
# A report is written after its run has finished, so it is known by how it begins.
REPORT_START = '<!doctype html>\n<html lang="en">\n<meta name="generator" content="pgl-dist">\n'


def read_marker(folder: Path) -> dict[str, Any] | None:
    """The content of run.json, or None if it is missing or another tool's."""
    try:
        is_ours = "pgl_dist" in json.loads((folder / MARKER).read_bytes())
    except (OSError, ValueError, TypeError):
        return None
    return read_versioned(folder / MARKER, RUN_FORMAT) if is_ours else None


def files_in(folder: Path) -> Iterator[str]:
    """Every file under the names of CONTENTS, by its path inside `folder`. A link is a file."""
    for name in CONTENTS:
        entry = folder / name
        inner = entry.rglob("*") if entry.is_dir() and not entry.is_symlink() else ()
        for path in (entry, *inner):
            if path.is_symlink() or path.is_file():
                yield path.relative_to(folder).as_posix()


def curves_in(folder: Path) -> list[Path]:
    return list(folder.glob(f"{CURVES}/*{CURVES_SUFFIX}"))


def is_report(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(len(REPORT_START)) == REPORT_START.encode()


def refuse_foreign_files(folder: Path) -> None:
    """Stops a job whose run would take the place of a file that no run has recorded."""
    marker = read_marker(folder)
    foreign = [name for name in files_in(folder) if not _is_own(folder, marker, name)]
    if not foreign:
        return
    names = ", ".join(foreign[:5]) + (" and more" if len(foreign) > 5 else "")
    if marker is None:
        raise UserError(
            f"{folder} is not a run folder, and a run would replace its {names}. "
            "Set output= to a new folder."
        )
    raise UserError(
        f"The run in {folder} did not write {names}, and a job there could replace it. "
        "Move it out of the folder, or set output= to a new folder."
    )


def _is_own(folder: Path, marker: dict[str, Any] | None, name: str) -> bool:
    if marker is None or (folder / name).is_symlink():
        return False
    if name == REPORT:
        return is_report(folder / name)
    if marker["format"] < RUN_FORMAT:
        return bool(resolve_name("pgl_dist.upgrade.own_files:is_own")(folder, name))
    # A run begins only where all these names are free, and lists its files when it finishes.
    return not (folder / RESULT).exists() or name in marker.get("files", ())

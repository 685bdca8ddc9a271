"""Which files in a folder are a run's own. No other file is ever removed or replaced."""

import json
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from pgl_dist.errors import UserError
from pgl_dist.storage.tensor_file import TensorFile
from pgl_dist.storage.versions import RUN_MARKER, read_run_marker

MARKER, RESULT, REPORT = RUN_MARKER, "result.json", "report.html"
CONFIG = "config.yaml"  # the user's copy of the keys, to train from again
DATA = "input-graph"  # as it was loaded: a graph store or a partition folder
SEEN = "seen-by-inputs"  # what the runs that this one builds on have learned from
UPDATES, UPDATES_FORMAT = "updates.json", 1  # those that led here from the last full run
# All that a run may hold, by when it is written. The first marks a run, the last a finished one.
AT_START = (MARKER, CONFIG, DATA, SEEN, "split.json", "schema.json", "input_vectors.npy")
IN_TRAINING = ("metrics.jsonl", "profile", "checkpoint")
RULES, RELATION_SCORES = "rules.npz", "relation_scores.json"  # of a knowledge graph
_RESULTS = ("model", "embeddings.npy", "nodes.txt", "labels.npz", "links", "scores.json")
AT_END = (*_RESULTS, RULES, RELATION_SCORES)
CONTENTS = (*AT_START, *IN_TRAINING, *AT_END, UPDATES, REPORT, RESULT)
# The names that we give to files in those folders.
_INNER_NAMES = re.compile(
    r"checkpoint/(step-\d+(\.earlier)?|partial|discarded)/[^/]+"
    r"|profile/(trace-\d+\.json|calls-\d+\.html)"
    r"|links/(links\.json|test\.npz|train\.csv)"
    rf"|(links/graph|{DATA}|{SEEN}/\d+)/(graph\.json|\w+\.npy)"
    rf"|{DATA}/(partition\.json|part\d+/(nodes\.txt|\w+\.npy))"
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
    return read_run_marker(folder) if is_ours else None


def files_in(folder: Path, names: Iterable[str]) -> Iterator[str]:
    """Every file under those names, by its path inside `folder`. A link is a file."""
    for name in names:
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


def refuse_foreign_files(folder: Path, names: Iterable[str] = CONTENTS) -> None:
    """Stops a job whose run would take the place of a file that no run has recorded."""
    marker = read_marker(folder)
    foreign = [name for name in files_in(folder, names) if not is_own(folder, marker, name)]
    if not foreign:
        return
    listed = ", ".join(foreign[:5]) + (" and more" if len(foreign) > 5 else "")
    if marker is None:
        raise UserError(
            f"{folder} is not a run folder, and a run would replace its {listed}. "
            "Set output= to a new folder."
        )
    raise UserError(
        f"The run in {folder} did not write {listed}, and a job there could replace it. "
        "Move it out of the folder and set resume=true or overwrite=true, or use a new output=."
    )


def is_own(folder: Path, marker: dict[str, Any] | None, name: str) -> bool:
    """The marker lists the files that are whole, and the names that the job is `writing`."""
    if marker is None or (folder / name).is_symlink():
        return False
    if name == REPORT:
        return is_report(folder / name)
    if name == MARKER or name in marker.get("files", ()):
        return True
    top, _, inner = name.partition("/")
    if top not in marker.get("writing", CONTENTS):
        return False
    if top == "model":
        return _is_tensor(folder / name)
    if top == "links" and not (folder / "links" / "links.json").exists():
        return False
    return not inner or bool(_INNER_NAMES.fullmatch(name))


def _is_tensor(path: Path) -> bool:
    try:
        TensorFile(path)
    except UserError:
        return False
    return True

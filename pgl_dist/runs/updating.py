"""All of an update that does not depend on the model: its folder, its record and its advice."""

import errno
import glob
import logging
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from pgl_dist.devices.host import using_threads
from pgl_dist.errors import JobError, Stopped, UserError
from pgl_dist.graph.run_vectors import run_ids, source_run
from pgl_dist.runs.claim import unused_default_path, withholding
from pgl_dist.runs.contents import CONFIG, UPDATES, UPDATES_FORMAT
from pgl_dist.runs.folder import RunFolder
from pgl_dist.runs.search import thread_count
from pgl_dist.runs.update_job import Change, UpdateJob, drift_of
from pgl_dist.runs.warning_log import keeping_warnings
from pgl_dist.storage.atomic import DRAFT_SUFFIX, draft_of, remove, sync
from pgl_dist.storage.privacy import withheld_rights, withhold
from pgl_dist.storage.vector_file import VectorFile

if TYPE_CHECKING:
    from pgl_dist.runs.run import Run

log = logging.getLogger(__name__)

# Beyond any of these, summed over the updates since the last full run, another one is due.
MOST_NEW_EDGES = 1 / 3  # as a share of all edges
MOST_DETACHED_NODES = 0.05  # as a share of all nodes
MOST_DRIFT = 0.2


def update_run(
    run: "Run",
    rows: Any,
    output: str | os.PathLike[str] | None,
    threads: int | None,
    keys: Mapping[str, Any],
) -> Path:
    """Makes the new run, and returns its folder. See `Run.update`."""
    where = "the new edges"
    if isinstance(rows, str | os.PathLike):
        rows = Path(rows).expanduser()
        where = str(rows)
    home = Path(output).expanduser() if output else unused_default_path(run.config.model, "update")
    count = thread_count(threads)
    with (
        keeping_warnings() as warnings,
        using_threads(threads),
        _new_folder(home, run.path) as folder,
    ):
        withheld = withheld_rights([run.path, *_paths_in(rows), *_paths_in(keys)], folder.home)
        withhold(folder.path, withheld)
        job = UpdateJob(rows, where, keys, folder, count, run.updates, warnings)
        with withholding(withheld):
            change = run.fitted.update(job)
            assert job.digest, "a family must call take_rows"
            record = _record(run, job, change)
            content = {"format": UPDATES_FORMAT, "updates": [*job.earlier, record]}
            folder.add_to_finished(UPDATES, content, warnings)
    return folder.home


@contextmanager
def _new_folder(output: Path, old: Path) -> Iterator[RunFolder]:
    """The run is made in a hidden folder, and gets its name by one rename when it is whole."""
    home = output.resolve()
    if home == old or old in home.parents:
        raise UserError(f"An update leaves {old} as it is. Give an output outside that folder.")
    _refuse_occupied(home)
    draft = draft_of(home)
    try:
        home.parent.mkdir(parents=True, exist_ok=True)
        draft.mkdir()
    except OSError as error:
        raise UserError(
            f"The run folder {output} cannot be written: {error.strerror}. Give another output."
        ) from None
    unchanged = f"{old} is as it was, and {output} was not made."
    try:
        yield RunFolder(draft, home)
        sync(draft)
        draft.replace(home)
        sync(home.parent)
    except Stopped as stop:
        raise Stopped(stop.signal_number, f"The update was stopped. {unchanged}") from None
    except OSError as error:
        _refuse_occupied(home)  # another job was quicker
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise
        raise JobError(f"There is no room for the new run: {error.strerror}. {unchanged}") from None
    finally:
        remove(draft)
    # Other drafts of this name were left by a kill, or belong to a job that can no longer succeed.
    for other in home.parent.glob(f".{glob.escape(home.name)}.{'?' * 8}{DRAFT_SUFFIX}"):
        remove(other)


def _refuse_occupied(home: Path) -> None:
    is_empty = home.is_dir() and not any(home.iterdir()) and home != Path.cwd()
    if home.exists() and not is_empty:
        raise UserError(f"{home} exists. An update makes a new run, so give another output.")


def _paths_in(value: object) -> Iterator[Path]:
    """Whatever may name a file, among the arguments of an update."""
    if isinstance(value, str | os.PathLike):
        yield Path(value).expanduser()
    elif isinstance(value, Mapping):
        for item in value.values():
            yield from _paths_in(item)


def _record(run: "Run", job: UpdateJob, change: Change) -> dict[str, Any]:
    vectors = VectorFile(job.folder.path / "embeddings.npy")
    drift = _measured_drift(run, vectors) if change.drift is None else change.drift
    record = {
        "run": str(job.folder.home),
        "parent": str(run.path),
        "parent_identity": source_run(run.path).identity,
        "rows": str(job.rows.absolute()) if isinstance(job.rows, Path) else None,
        "digest": job.digest,
        **asdict(change),
        "nodes": vectors.rows,
        "drift": round(drift, 6),
    }
    reason = _why_a_full_run_is_due([*job.earlier, record])
    if reason:
        log.warning(
            "A full run is due, since %s. This trains one on all the rows: pgl-dist train %s "
            "output=FOLDER",
            reason,
            job.folder.home / CONFIG,
        )
    return record | {"full_run_due": reason is not None}


def _measured_drift(run: "Run", vectors: VectorFile) -> float:
    rows = run_ids(vectors.path.parent, vectors).rows_of(run.ids.values)
    sums = [drift_of(old, vectors.read(rows[at])).sum() for at, old in run.vector_file.pieces()]
    return float(np.sum(sums) / len(rows))


def _why_a_full_run_is_due(updates: list[Mapping[str, Any]]) -> str | None:
    def total(name: str) -> float:
        return float(sum(update[name] for update in updates))

    new_edges = total("new_edges") / (updates[0]["old_edges"] + total("new_edges"))
    detached = total("detached_nodes") / updates[-1]["nodes"]
    if new_edges > MOST_NEW_EDGES:
        return f"{new_edges:.0%} of the edges have come by updates"
    if detached > MOST_DETACHED_NODES:
        return f"{detached:.0%} of the nodes have come with no path to an older one"
    if total("drift") > MOST_DRIFT:
        return f"the updates' drift adds up to {total('drift'):.2f}"
    return None

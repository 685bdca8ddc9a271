"""Resumes a run that began in an earlier format. Other jobs import only what tells such a run."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from pgl_dist.config.recipes import recipes
from pgl_dist.config.run import RunKeys
from pgl_dist.config.yaml_text import format_yaml
from pgl_dist.distributed.group import Group
from pgl_dist.errors import UserError
from pgl_dist.runs.checkpoints import read_manifest, write_manifest
from pgl_dist.runs.claim import SUCCESSOR, last_default_path
from pgl_dist.runs.contents import CONFIG, CONTENTS, MARKER, RESULT, read_marker
from pgl_dist.runs.folder import RunFolder
from pgl_dist.runs.run import load_run
from pgl_dist.storage.atomic import sync, write_json, write_text
from pgl_dist.storage.tensor_file import write_tensor
from pgl_dist.storage.versions import RUN_FORMAT, read_run_marker, write_sealed
from pgl_dist.training.resuming import refuse_changed_keys
from pgl_dist.training.trainer import Inputs
from pgl_dist.upgrade.earlier import Earlier
from pgl_dist.upgrade.relations import with_shared_weights


def earlier_keys(
    source: str, given: Mapping[str, Any], overrides: Mapping[str, Any]
) -> dict[str, Any] | None:
    """What stands in for the keys that `source` has `given`, if they mean an earlier run.

    That is so for such a run's own config.yaml, and for whatever resumes it, since recipes and
    defaults have changed since it began.
    """
    path = Path(source).expanduser()
    job = {**given, **overrides}
    home = _home_to_resume(job) if job.get("resume") else None
    run = home / SUCCESSOR if home and RunFolder(home / SUCCESSOR).holds_run else home
    if run and _began_earlier(run):
        from pgl_dist.upgrade.keys import keys_that_resume

        recipe = source if source in recipes() else None
        return keys_that_resume(Earlier.open(run), recipe, given) | {"output": str(home)}
    if path.name == CONFIG and is_earlier(path.parent):
        from pgl_dist.upgrade.keys import keys_that_train

        return keys_that_train(Earlier.open(path.parent), given)
    return None


def _home_to_resume(job: Mapping[str, Any]) -> Path | None:
    """The keys have not been checked yet, so they may be of any type."""
    if job.get("output"):
        return Path(str(job["output"])).expanduser()
    return last_default_path(str(job.get("model")), str(job.get("dataset") or ""))


def is_finished_earlier(config: RunKeys, run: Path) -> bool:
    """Whether it is a finished run of format 1 or 2.

    Such a run is never rewritten, so only the keys that the user typed are compared with it.
    """
    if not (is_earlier(run) and (run / RESULT).exists()):
        return False
    earlier = Earlier.as_stored(run)
    if earlier.stands_alone:
        return False
    today = load_run(run).config
    changed = [n for n in config.typed_keys if getattr(config, n) != earlier.keys.get(n)]
    refuse_changed_keys(config, {name: today.get(name) for name in changed})
    return True


def upgrade_in_place(run: Path) -> None:
    """Rewrites an unfinished run's keys and documents. A kill half way loses nothing."""
    if not is_earlier(run) or (run / RESULT).exists():
        return
    from pgl_dist.upgrade.keys import todays_keys
    from pgl_dist.upgrade.node_data import todays_schema
    from pgl_dist.upgrade.recommender import upgrade_recommender

    upgrade_recommender(run / "checkpoint")
    earlier, stored = Earlier.open(run), Earlier.as_stored(run)
    marker = read_run_marker(run)
    keys = todays_keys(stored if stored.stands_alone else earlier)
    began = {"format": earlier.format, "keys": earlier.keys, "fingerprint": earlier.fingerprint}
    if stored.stands_alone:
        write_sealed(run / MARKER, {**marker, "format": RUN_FORMAT, "began": began, "keys": keys})
        return
    write_json(run / MARKER, {**marker, "began": began})
    write_text(run / CONFIG, format_yaml(keys))
    if schema := todays_schema(earlier, earlier.schema):
        write_json(run / "schema.json", schema)
    _upgrade_checkpoints(run / "checkpoint")
    marker |= {"format": RUN_FORMAT, "began": began, "keys": keys, "fingerprints": {}}
    write_sealed(run / MARKER, {**marker, "files": {}, "writing": CONTENTS})


def resume_as_begun(config: RunKeys, inputs: Inputs, group: Group) -> tuple[RunKeys, Inputs]:
    """Makes a job go on with the run's first data and splits. Each rank calls it at each resume."""
    config = with_shared_weights(config, inputs.folder.stored_keys())
    if not _began_earlier(inputs.folder.path):
        return config, inputs
    from pgl_dist.models.gnn.keys import GnnKeys
    from pgl_dist.upgrade.hold_outs import resumed_hold_out
    from pgl_dist.upgrade.node_data import resumed_gnn_keys

    earlier = Earlier.open(inputs.folder.path)
    if earlier.stands_alone:
        return config, inputs
    # A job that read the run it replaced kept that run here.
    replaced = earlier.path / "replaced-run"
    for name in ("features", "init_from"):
        value = getattr(config, name, None)
        if isinstance(value, str) and replaced.is_dir() and Path(value).resolve() == earlier.path:
            config = config.changed(**{name: str(replaced)})
    if isinstance(config, GnnKeys):
        config = resumed_gnn_keys(earlier, config, inputs, group)
    return resumed_hold_out(earlier, config, inputs, group)


def is_earlier(run: Path) -> bool:
    marker = read_marker(run)
    return marker is not None and marker["format"] < RUN_FORMAT


def _began_earlier(run: Path) -> bool:
    return is_earlier(run) or "began" in (read_marker(run) or ())


def _upgrade_checkpoints(folder: Path) -> None:
    """Brings those of format 1 up to date, where they lie."""
    for path in folder.glob("step-*"):
        try:
            manifest = read_manifest(path)
        except UserError:  # the job that resumes reports it
            continue
        if manifest["format"] > 1:
            continue
        tensors = manifest["tensors"]
        progress = manifest["progress"]
        progress["evaluated_step"] = progress["step"]  # it was saved after its step's evaluation
        if "best_score" in tensors:  # a GNN, which had no `patience`
            tensors["stalled"] = write_tensor(path / "stalled", np.zeros(1, np.int64))
            sync(path / "stalled")
        write_manifest(path, tensors, progress)

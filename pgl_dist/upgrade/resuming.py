"""Resumes a run that began in an earlier format. Other jobs never import the steps."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pgl_dist.config.recipes import recipes
from pgl_dist.config.run import RunKeys
from pgl_dist.config.yaml_text import format_yaml
from pgl_dist.distributed.group import Group
from pgl_dist.runs.contents import read_marker
from pgl_dist.storage.atomic import write_json, write_text
from pgl_dist.storage.versions import RUN_FORMAT, read_versioned
from pgl_dist.training.trainer import Inputs

_DOCUMENTS = ("schema.json",)  # that an unfinished run may have


def earlier_keys(source: str, overrides: Mapping[str, Any]) -> dict[str, Any] | None:
    """What stands in for the recipe or file `source`, if it means an earlier run.

    That is so for such a run's own config.yaml, and for the recipe that resumes it, which has
    changed since the run began.
    """
    path = Path(source).expanduser()
    output = Path(str(overrides.get("output"))).expanduser()
    if source not in recipes() and path.name == "config.yaml" and is_earlier(path.parent):
        run = path.parent
    elif source in recipes() and overrides.get("resume") and _began_earlier(output):
        run = output
    else:
        return None
    from pgl_dist.upgrade.steps import earlier_run, todays_keys

    return todays_keys(earlier_run(run))


def upgrade_in_place(run: Path) -> None:
    """Rewrites an unfinished run's keys and documents. A kill half way loses nothing."""
    if not _began_earlier(run):
        return
    from pgl_dist.upgrade.checkpoints import upgrade_checkpoints
    from pgl_dist.upgrade.steps import earlier_run, todays_document, todays_keys

    earlier = earlier_run(run)
    marker = read_versioned(run / "run.json", RUN_FORMAT)
    if marker["format"] == RUN_FORMAT:
        return
    began = {"format": earlier.format, "keys": earlier.keys, "fingerprint": earlier.fingerprint}
    write_json(run / "run.json", {**marker, "began": began})
    write_text(run / "config.yaml", format_yaml(todays_keys(earlier)))
    for name in _DOCUMENTS:
        stored = json.loads((run / name).read_bytes()) if (run / name).exists() else None
        content = todays_document(earlier, name, stored)
        if content is not None:
            write_json(run / name, content)
    upgrade_checkpoints(run / "checkpoint")
    write_json(
        run / "run.json", {**marker, "format": RUN_FORMAT, "began": began, "fingerprints": {}}
    )


def resume_as_begun(config: RunKeys, inputs: Inputs, group: Group) -> tuple[RunKeys, Inputs]:
    if not _began_earlier(inputs.folder.path):
        return config, inputs
    from pgl_dist.upgrade.steps import STEPS, earlier_run

    earlier = earlier_run(inputs.folder.path)
    # A job that read the run it replaced kept that run here.
    replaced = earlier.path / "replaced-run"
    for name in ("features", "init_from"):
        value = getattr(config, name, None)
        if isinstance(value, str) and replaced.is_dir() and Path(value).resolve() == earlier.path:
            config = config.changed(**{name: str(replaced)})
    for step in STEPS:
        config, inputs = step.resume(earlier, config, inputs, group)
    return config, inputs


def is_earlier(run: Path) -> bool:
    marker = read_marker(run)
    return marker is not None and marker["format"] < RUN_FORMAT


def _began_earlier(run: Path) -> bool:
    return is_earlier(run) or "began" in (read_marker(run) or ())

"""Resumes a run that began in an earlier format. Other jobs never import the steps."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pgl_dist.config.recipes import recipes
from pgl_dist.config.run import RunKeys
from pgl_dist.config.yaml_text import format_yaml
from pgl_dist.distributed.group import Group
from pgl_dist.storage.atomic import write_json, write_text
from pgl_dist.storage.versions import RUN_FORMAT, read_versioned
from pgl_dist.training.trainer import Inputs

_DOCUMENTS = ("schema.json",)  # that an unfinished run may have


def keys_to_resume(
    source: str, values: dict[str, Any], overrides: Mapping[str, Any]
) -> dict[str, Any]:
    """`values` are those of the recipe or file `source`.

    An earlier run's own config.yaml is read as it was meant. So is the recipe that such a run
    began with, which has changed since.
    """
    path = Path(source).expanduser()
    output = Path(str(overrides.get("output"))).expanduser()
    if source not in recipes() and path.name == "config.yaml" and _is_earlier(path.parent):
        run = path.parent
    elif source in recipes() and overrides.get("resume") and _began_earlier(output):
        run = output
    else:
        return values
    from pgl_dist.upgrade.steps import earlier_run, todays_keys

    return todays_keys(earlier_run(run))


def upgrade_in_place(run: Path) -> None:
    """Rewrites an unfinished run's keys and documents. A kill half way loses nothing."""
    if not _began_earlier(run):
        return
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
    write_json(run / "run.json", {"format": RUN_FORMAT, "began": began, "fingerprints": {}})


def resume_as_begun(config: RunKeys, inputs: Inputs, group: Group) -> tuple[RunKeys, Inputs]:
    if not _began_earlier(inputs.folder.path):
        return config, inputs
    from pgl_dist.upgrade.steps import STEPS, earlier_run

    earlier = earlier_run(inputs.folder.path)
    for step in STEPS:
        config, inputs = step.resume(earlier, config, inputs, group)
    return config, inputs


def _is_earlier(run: Path) -> bool:
    marker = run / "run.json"
    return marker.is_file() and read_versioned(marker, RUN_FORMAT)["format"] < RUN_FORMAT


def _began_earlier(run: Path) -> bool:
    marker = run / "run.json"
    return _is_earlier(run) or (marker.is_file() and "began" in read_versioned(marker, RUN_FORMAT))

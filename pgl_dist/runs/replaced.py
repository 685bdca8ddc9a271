"""A job may read the run that it replaces, as with `init_from=R output=R overwrite=true`.

That run is then kept in the folder `replaced-run` until the new one is finished.
"""

import shutil
from pathlib import Path

from pgl_dist.config.run import RunKeys
from pgl_dist.runs.folder import CONTENTS, RunFolder
from pgl_dist.storage.atomic import link_or_copy, remove, replacing

REPLACED = "replaced-run"
_KEYS_THAT_NAME_A_RUN = ("init_from", "features")


def redirected_inputs(config: RunKeys, folder: RunFolder) -> dict[str, str]:
    """New values for the keys whose files an earlier start of this job has set aside."""
    kept = folder.path / REPLACED
    if folder.finished or not kept.is_dir():
        return {}
    return {name: str(kept / place) for name, place in _inputs_inside(config, folder).items()}


def set_aside(config: RunKeys, folder: RunFolder) -> None:
    """Call it before the folder is cleared for a new run."""
    kept, inputs = folder.path / REPLACED, _inputs_inside(config, folder)
    if folder.finished or not inputs:
        drop_replaced(folder)
    if inputs and not kept.exists():
        others = {path.name for path in folder.path.iterdir()} - set(CONTENTS)
        with replacing(kept) as draft:
            shutil.copytree(
                folder.path,
                draft,
                ignore=lambda parent, _: (
                    {*others, draft.name} if Path(parent) == folder.path else ()
                ),
                copy_function=link_or_copy,
            )


def drop_replaced(folder: RunFolder) -> None:
    if (folder.path / REPLACED / "run.json").exists():
        remove(folder.path / REPLACED)


def _inputs_inside(config: RunKeys, folder: RunFolder) -> dict[str, Path]:
    """The keys that name the run in `folder` or one of its files, with the path inside that run."""
    found = {}
    for name in config.flagged("file") - {"output"}:
        value = getattr(config, name)
        path = Path(value).expanduser().resolve() if isinstance(value, str) else None
        for run in (folder.path / REPLACED, folder.path):
            if path and path.is_relative_to(run):
                place = path.relative_to(run)
                if place.parts[0] in CONTENTS if place.parts else name in _KEYS_THAT_NAME_A_RUN:
                    found[name] = place
                break
    return found if folder.holds_run else {}

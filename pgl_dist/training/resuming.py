"""Which keys make a run the run that it is, for a job that resumes it and for its other ranks."""

import hashlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pgl_dist.config.run import RunKeys
from pgl_dist.distributed.agreement import require_agreement
from pgl_dist.distributed.group import Group
from pgl_dist.errors import UserError
from pgl_dist.graph.store import fingerprint
from pgl_dist.training.trainer import Trainer

_MEETING_KEYS = {"log_every", "eval_every", "profile", "resume"}  # they decide when ranks meet
_CHANGED = {
    "data": "the graph or its node data has changed",
    "test_edges": "the test edges have changed",
}


def _defining_keys(config: RunKeys) -> set[str]:
    return set(type(config).model_fields) - config.flagged("free") - config.flagged("reads_data")


def inherited_keys(config: RunKeys, stored: dict[str, Any]) -> dict[str, Any]:
    """An unset key stays as the first start settled it, such as the number of blocks."""
    names = (_defining_keys(config) | {"init_from"}) & set(stored) & set(type(config).model_fields)
    return {name: stored[name] for name in names if getattr(config, name) is None}


def resumes_from_checkpoint(config: RunKeys) -> bool:
    """If so, the job needs no `init_from`, whose folder may be gone."""
    return config.resume and any(Path(str(config.output), "checkpoint").glob("step-*"))


def require_same_keys(config: RunKeys, group: Group) -> None:
    names = (_defining_keys(config) | _MEETING_KEYS) - config.flagged("file")
    keys = {f"key {name}": value for name, value in config.model_dump(include=names).items()}
    require_agreement(group, keys, "Start every host with the same config and keys.")


def fingerprints(trainer: Trainer) -> dict[str, str]:
    """Of what a job trains on and is tested on, by the names in `_CHANGED`."""
    if isinstance(trainer.data, Path):
        from pgl_dist.partition.folder import PartitionFolder

        data = PartitionFolder.open(trainer.data).marker["graph"]
    else:
        data = fingerprint(trainer.data)
    edges = b"" if trainer.test_edges is None else trainer.test_edges.astype("<i4").tobytes()
    return {"data": data, "test_edges": hashlib.sha256(edges).hexdigest()[:32]}


def refuse_changed_keys(config: RunKeys, stored: Mapping[str, Any]) -> None:
    now, names = config.model_dump(), _defining_keys(config)
    if stored.get("init_from") is None:  # `init_from` may name a moved folder, but cannot be added
        names |= {"init_from"} & set(now)
    changed = [name for name in stored if name in names and now[name] != stored[name]]
    _refuse([f"{name} was {stored[name]} and is now {now[name]}" for name in changed])


def refuse_changed_data(present: Mapping[str, str], before: Mapping[str, str]) -> None:
    """Both are `fingerprints`."""
    _refuse([_CHANGED[name] for name in before if present[name] != before[name]])


def _refuse(changes: list[str]) -> None:
    if changes:
        raise UserError(
            f"This job cannot resume the stored run: {'; '.join(changes)}. "
            "Put that back, or set output= to a new folder."
        )

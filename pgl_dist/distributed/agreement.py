"""Each host reads its own copy of a job's files. Ranks that differ must not train together."""

from collections.abc import Mapping
from typing import Any

from pgl_dist.distributed.group import Group
from pgl_dist.errors import UserError


def require_same_data(group: Group, fingerprint: object, what: str = "graph and node data") -> None:
    advice = "Give every host the same files, and the same keys for reading them."
    require_agreement(group, {f"{what} (by fingerprint)": fingerprint}, advice)


def require_agreement(group: Group, facts: Mapping[str, Any], advice: str) -> None:
    """Call it on every rank, with JSON values by what they describe. All raise, or none does."""
    first, *others = group.gather_json(dict(facts))
    for rank, other in enumerate(others, 1):
        for name, value in first.items():
            if other.get(name) != value:
                group.all_are_leaving = True
                raise UserError(
                    f"The ranks do not have the same {name}: rank 0 has {value}, and rank {rank} "
                    f"has {other.get(name)}. {advice}"
                )

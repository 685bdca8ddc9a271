"""Refuses a job that cannot fit in memory before the system kills it."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from pgl_dist.devices import cgroups
from pgl_dist.devices.host import placement
from pgl_dist.errors import UserError

_limits: list[int] = []  # of this process, by `limited_to`


def host_memory() -> int:
    """The bytes of RAM, or the limit of a container, a scheduler or the job if that is lower."""
    installed = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    return min([installed, *cgroups.memory_limits(), *_limits])


@contextmanager
def limited_to(rank_bytes: int | None) -> Iterator[None]:
    """Inside it, whatever sizes itself by the host's memory takes the job's limit for that."""
    before = len(_limits)
    if rank_bytes:
        _limits.append(rank_bytes * placement().local_size)
    try:
        yield
    finally:
        del _limits[before:]


def require_memory(
    needs: Mapping[str, int], advice: str, device_bytes: int | None = None, *, alone: bool = False
) -> None:
    """`needs` is this rank's bytes by purpose. Count only what is certain to be needed.

    They are held to the host's memory, or to `device_bytes` if it is given. A host's ranks each
    need as much, unless this one does the work `alone`.
    """
    ranks = placement().local_size if device_bytes is None and not alone else 1
    room, total = device_bytes or host_memory(), sum(needs.values())
    if total * ranks > room:
        parts = ", ".join(f"{size_text(size)} for {use}" for use, size in needs.items() if size)
        each = f" on each of this host's {ranks} ranks" if ranks > 1 else ""
        raise UserError(
            f"This job needs about {size_text(total)}{each} ({parts}), but the "
            f"{'host' if device_bytes is None else 'GPU'} has {size_text(room)}. {advice}"
        )


def size_text(nbytes: int) -> str:
    return f"{nbytes / 2**30:,.1f} GB" if nbytes >= 2**30 else f"{nbytes / 2**20:,.0f} MB"

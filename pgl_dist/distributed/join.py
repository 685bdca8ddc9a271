"""Makes the group of a job."""

from collections.abc import Iterator
from contextlib import contextmanager

from pgl_dist.devices.choose import choose_device
from pgl_dist.devices.host import placement
from pgl_dist.distributed.group import Group


@contextmanager
def join_group(device: str, engine: str = "program") -> Iterator[Group]:
    """Joins the ranks that fleetrun started, or makes a group of one."""
    place, device = placement(), choose_device(device, engine)
    if place.size == 1:
        group = Group(device)
    else:
        from pgl_dist.distributed.fleet_group import FleetGroup

        group = FleetGroup(device, place)
    try:
        yield group
    except BaseException as failure:
        # Paddle turns an error inside a backward pass into one of its own.
        if (lost := group._loss_of_contact) and lost is not failure:
            group.leave(lost)
            raise lost from None
        group.leave(failure)
        raise
    group.leave(None)

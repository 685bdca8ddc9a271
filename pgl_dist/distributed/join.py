"""Makes the group of a job."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

from pgl_dist.devices.choose import choose_device
from pgl_dist.devices.host import placement
from pgl_dist.distributed.group import Group
from pgl_dist.distributed.lifeline import own_launcher
from pgl_dist.errors import UserError

SEPARATE_JOBS = "PGL_DIST_SEPARATE_JOBS"


@contextmanager
def join_group(device: str, engine: str = "program") -> Iterator[Group]:
    """Joins the ranks that fleetrun or `--ranks` started, or makes a group of one."""
    place = placement()
    if place.local_size == place.size:
        _refuse_copies()
    device = choose_device(device, engine)
    launcher = own_launcher()
    if place.size == 1:
        group = Group(device)
    elif launcher and launcher.memory >= 0 and engine != "program":
        from pgl_dist.distributed.host_group import HostGroup

        group = HostGroup(place, launcher.memory)
    else:
        from pgl_dist.distributed.fleet_group import FleetGroup

        group = FleetGroup(device, place)
    try:
        yield group
    except BaseException as failure:
        # Paddle turns an error inside a backward pass into one of its own.
        lost = group._loss_of_contact
        if lost and lost is not failure:
            group.leave(lost)
            raise lost from None
        group.leave(failure)
        raise
    group.leave(None)


def _refuse_copies() -> None:
    """A scheduler's tasks that know nothing of each other would each train the whole job."""
    if os.environ.get(SEPARATE_JOBS) == "1":
        return
    for name in _task_counts():
        count = os.environ.get(name, "").partition(":")[0]  # Paddle's may be a range
        if count.isdecimal() and int(count) > 1:
            raise UserError(
                f"{name} says that {count} copies of this command were started, and each would "
                "train the whole job. Start one task a host. On one host, run "
                f"`pgl-dist train ... --ranks {count}`. On N hosts, run `fleetrun --master "
                f"HOST:PORT --nnodes N pgl-dist train ...` on each. Set {SEPARATE_JOBS}=1 if the "
                "copies are meant as separate jobs, each with its own output."
            )


def _task_counts() -> list[str]:
    """The variables that count this process and its siblings."""
    names = ["SLURM_STEP_NUM_TASKS", "OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "PADDLE_NNODES"]
    if "RANK" in os.environ:  # torchrun
        names.append("WORLD_SIZE")
    # A batch script runs once, though it is told how many tasks it may start.
    if os.environ.get("SLURM_PROCID", "0") != "0":
        names.append("SLURM_NTASKS")
    return names

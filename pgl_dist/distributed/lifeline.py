"""A rank's tie to its launcher: it reports there, and ends when the launcher is gone.

Left alone, it would outlive a SIGKILL to the launcher.
"""

import ctypes
import json
import os
import signal
import sys
import threading
import time
from functools import cache
from pathlib import Path
from typing import NamedTuple

LAUNCHER = "PGL_DIST_LAUNCHER"  # `--ranks` sets it to a Launcher's numbers
_PR_SET_PDEATHSIG = 1


class Launcher(NamedTuple):
    process: int
    reports: int  # an inherited file, which the launcher reads when the rank has ended
    memory: int  # an inherited file that the ranks may share, or -1


@cache
def own_launcher() -> Launcher | None:
    """None unless `--ranks` started this very process. Its own children are not told."""
    numbers = os.environ.pop(LAUNCHER, "").split()
    return Launcher(*map(int, numbers)) if numbers else None


def report_run_folder(path: Path) -> None:
    """In a rank of `launch`, says that a run has begun, so that a restart can resume it."""
    tell_launcher(run_folder=str(path))


def tell_launcher(**facts: object) -> bool:
    """False if there is none, or if it could not be told."""
    launcher = own_launcher()
    if launcher is None:
        return False
    line = f"{json.dumps(facts)}\n".encode()
    try:
        return os.write(launcher.reports, line) == len(line)
    except OSError:  # a full disk
        return False


def end_with_parent() -> None:
    """On Linux. The kernel's signal also reaches a process that is blocked in native code."""
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)


@cache
def end_with_launcher() -> None:
    launcher = own_launcher()
    if launcher is None and "PADDLE_LOG_DIR" not in os.environ:  # which fleetrun sets
        return
    end_with_parent()
    parent = launcher.process if launcher else os.getppid()
    if os.getppid() != parent or (not launcher and _is_init(parent)):
        _end()
    if sys.platform != "linux":
        threading.Thread(target=_watch_parent, args=[parent], daemon=True).start()


def _is_init(process: int) -> bool:
    """Process 1 adopts orphans, but in a container it may be fleetrun itself."""
    if process != 1 or sys.platform != "linux":
        return process == 1
    command = Path("/proc/1/cmdline").read_bytes()
    return b"fleetrun" not in command and b"paddle.distributed" not in command


def _watch_parent(parent: int) -> None:
    while os.getppid() == parent:
        time.sleep(1)
    _end()


def _end() -> None:
    os.write(2, b"error: the launcher is gone, so this rank stops.\n")
    os._exit(1)

"""Ends a rank when its launcher is gone. Left alone, fleetrun's ranks outlive a SIGKILL to it."""

import ctypes
import fcntl
import os
import signal
import sys
import threading
import time
from functools import cache
from pathlib import Path

# Set by `pgl-dist train --ranks N`: a private folder for the ranks' logs and errors.
JOB_FOLDER = "PGL_DIST_JOB_FOLDER"
# That command holds a lock on this file of the folder for as long as it lives.
LIFELINE = "lifeline"
_PR_SET_PDEATHSIG = 1


def end_with_parent() -> None:
    """On Linux. The kernel's signal also reaches a process that is blocked in native code."""
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)


@cache
def end_with_launcher() -> None:
    if "PADDLE_LOG_DIR" not in os.environ:  # a scheduler started this rank, not fleetrun
        return
    if sys.platform == "linux":
        end_with_parent()
        if os.getppid() == 1 and not _is_launcher(1):
            _end()
    else:
        threading.Thread(target=_watch_parent, args=[os.getppid()], daemon=True).start()
    if folder := os.environ.get(JOB_FOLDER):
        threading.Thread(target=_watch_lock, args=[Path(folder, LIFELINE)], daemon=True).start()


def _is_launcher(process: int) -> bool:
    """In a container, fleetrun itself may be process 1."""
    command = Path(f"/proc/{process}/cmdline").read_bytes()
    return b"fleetrun" in command or b"paddle.distributed" in command


def _watch_parent(parent: int) -> None:
    while os.getppid() == parent:
        time.sleep(1)
    _end()


def _watch_lock(path: Path) -> None:
    try:
        with path.open() as file:
            fcntl.flock(file, fcntl.LOCK_SH)
    finally:
        _end()


def _end() -> None:
    os.write(2, b"error: the launcher is gone, so this rank stops.\n")
    os._exit(1)
